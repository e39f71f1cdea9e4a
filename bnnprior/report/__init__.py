"""`check`: theory and draws side by side."""
