"""Where and how trials run."""
