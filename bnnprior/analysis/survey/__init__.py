"""The tables over all units and inputs."""
