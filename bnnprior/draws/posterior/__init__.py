"""A fit as a source of latent values: stored draws, or a guide."""
