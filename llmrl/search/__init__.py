"""The study loop, the gates and the journal."""
