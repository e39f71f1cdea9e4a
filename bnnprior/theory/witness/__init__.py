"""Lower bounds: a path through the latent values along which a unit provably grows."""
