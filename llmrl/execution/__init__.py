"""Where trials run: executors, supervised processes, and snapshots of the project."""
