"""Flax and Equinox modules as layers of a NumPyro model."""
