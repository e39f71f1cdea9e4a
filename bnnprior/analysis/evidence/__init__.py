"""The evidence, the chance that a prior gives to the data, and the scales that raise it."""
