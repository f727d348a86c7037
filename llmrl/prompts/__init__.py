"""The Jinja templates of every prompt."""
