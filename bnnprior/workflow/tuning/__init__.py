"""`tune`: from the evidence, or from wishes, back to a prior."""
