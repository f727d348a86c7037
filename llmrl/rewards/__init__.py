"""What an agent trains on. Never what it is scored on."""
