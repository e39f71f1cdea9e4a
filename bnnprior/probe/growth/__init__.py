"""θ from how fast a unit can grow with the radius of its weights: a ray under a ceiling."""
