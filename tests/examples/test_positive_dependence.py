import numpy as np
import positive_dependence as example
import pytest
from helpers import FALSE_ALARM


@pytest.fixture(scope="module")
def cases():
    return example.cases(200_000)


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("count", [2, 3, 5])
def test_independent_symmetric_terms(count, side):
    terms = np.random.default_rng(0).laplace(size=(200_000, count))
    _, low, high = example.constant(terms, side, 1 - FALSE_ALARM)
    assert 2.0**-count < low < 2.0 ** -(count - 1) < high < 1.2 * 2.0 ** -(count - 1)


@pytest.mark.parametrize("side", ["right", "left"])
def test_networks_meet_the_lemmas_bound_and_the_counter_examples_fail(cases, side):
    found = {name: example.constant(terms, side, 1 - FALSE_ALARM) for name, terms in cases.items()}
    assert found["4 terms of a ReLU unit"][1] > 1 / 8
    assert found["4 terms of a tanh unit"][1] < 1 / 8 < found["4 terms of a tanh unit"][2]
    for name in ("Y = −X", "Y = X within 1, else −X"):
        assert found[name][:2] == (0, 0)
        assert found[name][2] < 0.001
