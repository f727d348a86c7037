"""Patching a reward between segments of one training run."""
