"""A tail caught between a ray, which the unit does reach, and a ceiling."""
