"""Functions from evidence to patches."""
