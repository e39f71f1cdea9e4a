"""Weight priors and their tails."""
