"""Plain data, pure functions and the file primitives that every layer shares."""
