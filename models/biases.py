"""A bias counts only where it is heavier than the rest of its layer: β is 1, 2/3 and 1/2.

bnnprior check --model models/biases.py:model
"""

import numpyro.distributions as dist

import bnnprior as bp

model = bp.MLP([8, 8, 8], bias=dist.Laplace(), scaling="he")
