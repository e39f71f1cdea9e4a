import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bnnprior.graph.rewrites.convolutions import without_convolutions

PAIRS = st.tuples(st.integers(1, 2), st.integers(1, 2))


@pytest.mark.slow
@settings(max_examples=15)
@given(PAIRS, PAIRS, PAIRS, st.integers(-1, 2), st.integers(1, 2), st.permutations("NHWC"))
def test_a_product_gives_xlas_convolution(strides, spread, dilation, pad, groups, layout):
    rng, sizes = np.random.default_rng(0), {"N": 3, "H": 7, "W": 6, "C": 4}
    image = rng.normal(size=[sizes[axis] for axis in layout])
    kernel = rng.normal(size=(6, 3, 4 // groups, 2))
    numbers = "".join(layout), "OHIW", "".join(layout[::-1])

    @jax.jit
    def convolve(image, kernel):
        padding = [(pad, 1), (0, pad)]
        return jax.lax.conv_general_dilated(
            image, kernel, strides, padding, spread, dilation, numbers, groups
        )

    with jax.enable_x64(True):
        rewritten = without_convolutions(jax.make_jaxpr(convolve)(image, kernel).jaxpr)
        (got,) = jax.core.eval_jaxpr(rewritten, [], image, kernel)
        np.testing.assert_allclose(got, convolve(image, kernel), atol=1e-12)
    assert "conv_general_dilated" not in str(rewritten)


@pytest.mark.parametrize(
    ("window", "inputs", "outputs"), [((3,), 4, 2), ((3,), 1, 5), ((2, 3), 1, 8), ((2, 3, 2), 2, 3)]
)
def test_whole_patches_and_shifted_rows_agree_with_xla(window, inputs, outputs, x64, rng):
    image = rng.normal(size=(2, inputs, *(size + 3 for size in window)))
    kernel = rng.normal(size=(outputs, inputs, *window))

    def convolve(image, kernel):
        return jax.lax.conv(image, kernel, [1] * len(window), "SAME")

    rewritten = without_convolutions(jax.make_jaxpr(convolve)(image, kernel).jaxpr)
    (got,) = jax.core.eval_jaxpr(rewritten, [], image, kernel)
    np.testing.assert_allclose(got, convolve(image, kernel), atol=1e-12)
