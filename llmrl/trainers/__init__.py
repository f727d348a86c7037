"""The ways in which one trial is trained."""
