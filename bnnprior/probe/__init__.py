"""Measuring the far tail by tilting the prior towards it. It takes nothing from the theory."""
