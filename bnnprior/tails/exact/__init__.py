"""Closed forms for a chain of layers."""
