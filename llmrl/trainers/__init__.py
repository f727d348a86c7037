"""Training and scoring one candidate on one seed."""
