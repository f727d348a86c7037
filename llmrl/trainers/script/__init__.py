"""A user's command as the training, and a reader for each kind of log."""
