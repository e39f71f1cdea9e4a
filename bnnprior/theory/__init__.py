"""Tails read off the computation graph of a model."""
