"""The published methods. Each folder holds all that only its method needs."""
