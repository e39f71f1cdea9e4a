"""The network of Vladimirova, Arbel and Girard: β is 2, 1, 2/3 and 1/2.

bnnprior check --model models/paper_mlp.py:model
"""

import bnnprior as bp

model = bp.MLP([4, 4, 4, 4])
