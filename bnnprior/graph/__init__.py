"""Tracing a model: its sites, and what depends on what."""
