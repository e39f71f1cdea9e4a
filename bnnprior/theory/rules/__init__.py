"""The rules for operations that are not elementwise functions of a single array."""
