"""Reading users' files, and writing llmrl's own."""
