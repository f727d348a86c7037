"""Recognising keys, and keeping them out of all that is saved or shown."""
