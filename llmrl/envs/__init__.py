"""Gymnasium environments and the signals that they declare."""
