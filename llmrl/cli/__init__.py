"""The `llmrl` command."""
