"""`gate=race`: explore on one seed, stop clear losers, race the leaders, test one finalist."""
