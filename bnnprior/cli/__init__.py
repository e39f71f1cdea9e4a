"""The command line. Nothing here imports JAX until a command runs."""

from bnnprior.cli.app import main

__all__ = ["main"]
