"""Exact laws and moments of the units of plain MLPs, without sampling."""
