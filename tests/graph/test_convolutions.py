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
