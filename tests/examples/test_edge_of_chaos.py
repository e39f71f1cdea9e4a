import edge_of_chaos as example
import jax
import numpy as np
import pytest
from helpers import Z, z_score


def test_the_critical_variance_of_relu_is_2_over_fan_in():
    assert example.critical_variances(jax.nn.relu) == pytest.approx((2, 0), abs=1e-9)
    leaky = example.critical_variances(lambda u: jax.nn.leaky_relu(u, 0.5), variance=7)
    assert leaky == pytest.approx((2 / 1.25, 0), abs=1e-9)


def test_erf_has_its_closed_form():
    weights = np.pi / 4 * np.sqrt(5)
    biases = 1 - weights * 2 / np.pi * np.arcsin(2 / 3)
    assert example.critical_variances(jax.scipy.special.erf) == pytest.approx((weights, biases))
    with pytest.raises(ValueError, match="no edge of chaos"):
        example.critical_variances(jax.nn.sigmoid)


def test_the_recursion_is_the_arc_cosine_kernel_and_the_mean_of_finite_networks():
    angle = np.arccos(example.START)
    second = (np.sin(angle) + (np.pi - angle) * np.cos(angle)) / np.pi
    assert example.infinite_width(jax.nn.relu, 2) == pytest.approx([0.5, second], rel=1e-4)
    gram = example.finite_width(jax.nn.relu, depth=2, width=8, draws=20_000)
    assert z_score(gram[:, 1].reshape(-1, 4), [1, second, second, 1]).max() < Z


def test_the_figure(tmp_path):
    example.draw(tmp_path / "figure.png", depth=2, widths=(8,), draws=200)
    assert (tmp_path / "figure.png").read_bytes().startswith(b"\x89PNG")
