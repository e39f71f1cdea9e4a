"""`fit`, and the fits on training rows that `compare` scores."""
