"""Searching a fixed policy's numbers: ProPS, and the samplers that it is compared with."""
