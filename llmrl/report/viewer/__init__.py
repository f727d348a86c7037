"""Watching policies play."""
