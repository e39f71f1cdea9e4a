"""Drawing the units of a model."""
