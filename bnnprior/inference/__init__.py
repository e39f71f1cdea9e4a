"""Running NumPyro's inference on a model's call: NUTS, or for a large one a guide."""
