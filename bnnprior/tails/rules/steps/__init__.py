"""The rules themselves, by the kind of step."""
