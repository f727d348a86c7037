"""A task in words: a learned reward, skills and curricula."""
