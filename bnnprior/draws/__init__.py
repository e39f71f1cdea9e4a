"""Draws of a model's sites from any source, into ArviZ's container."""
