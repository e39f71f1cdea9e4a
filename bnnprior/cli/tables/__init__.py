"""From a data file to the x and y of a model."""
