"""Tabular learning and fixed policies, compiled with numba."""
