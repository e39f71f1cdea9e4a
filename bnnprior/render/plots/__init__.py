"""Figures from computed results. Nothing here samples, and nothing calls `show`."""
