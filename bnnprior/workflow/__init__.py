"""`check`, `tune` and `compare`, and what they return."""
