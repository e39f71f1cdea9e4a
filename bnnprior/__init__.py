"""See what a Bayesian neural network's prior does to the tails of its hidden units."""

import lazy_loader

# The public names are listed in __init__.pyi and load on first use, so that importing the package
# changes no global state and `bnnprior --help` does not wait for JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
