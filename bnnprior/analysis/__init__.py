"""All that is computed of one model, its data and a source of latent values."""
