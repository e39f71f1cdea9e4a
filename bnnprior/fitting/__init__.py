"""Helping NUTS and SVI with heavy priors."""
