"""A tail measured by chains that are tempered ever further out."""
