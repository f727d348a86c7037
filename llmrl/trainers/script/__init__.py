"""A user's training script: a reader for each kind of log, and the results that they give."""
