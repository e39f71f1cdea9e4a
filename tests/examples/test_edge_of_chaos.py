import edge_of_chaos as example
import jax
import matplotlib.pyplot as plt
import numpy as np
import pytest
from helpers import Z, z_score
from scipy import stats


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


def test_the_figure_starts_from_a_chi_square_and_shows_the_recursion(tmp_path):
    example.draw(tmp_path / "figure.png", depth=2, widths=(8,), draws=2000)
    *variances, relu, _ = plt.gcf().axes
    for ax in variances:
        level = stats.chi2.cdf(8 * ax.lines[0].get_ydata()[0], 8)
        assert abs(level - 0.5) < Z * 0.5 / np.sqrt(2000)
    assert relu.lines[1].get_ydata() == pytest.approx([0.5, 3**0.5 / 2 / np.pi + 1 / 3], rel=1e-4)
    assert (tmp_path / "figure.png").read_bytes().startswith(b"\x89PNG")
