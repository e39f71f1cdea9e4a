"""The tail parameter, estimated from draws."""
