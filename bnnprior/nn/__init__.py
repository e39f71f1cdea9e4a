"""Layers and networks, as ordinary NumPyro models."""
