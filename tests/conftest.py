import jax
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from hypothesis import settings

import bnnprior as bp

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def rng():
    """Its own for each test, so that the order of the tests changes no data."""
    return np.random.default_rng(2026)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def paper_report():
    x = np.random.default_rng(0).standard_normal(10_000)
    return bp.check(bp.MLP([4, 4, 4, 4]), x, progress=False)
