import inspect

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import special, stats

import bnnprior as bp
from bnnprior.priors.coordinates import gaussian_coordinates
from bnnprior.priors.family import FAMILIES, standard_member

pytestmark = pytest.mark.usefixtures("x64")

PRIORS = {
    "Laplace": (dist.Laplace(1.0, 2.0), stats.laplace(1, 2)),
    "generalized normal": (bp.GeneralizedNormal(0.5), stats.gennorm(0.5)),
    "a hole at 0": (bp.DoubleWeibull(4.0), stats.dweibull(4)),
    "Student-t": (dist.StudentT(3.0), stats.t(3)),
    "gamma": (dist.Gamma(0.5, 2.0), stats.gamma(0.5, scale=0.5)),
    "transformed": (dist.LogNormal(0.0, 0.5), stats.lognorm(0.5)),
    "from the density alone": (dist.Weibull(2.0, 1.5), stats.weibull_min(1.5, scale=2)),
}


@pytest.mark.parametrize(("prior", "oracle"), PRIORS.values(), ids=PRIORS)
def test_a_coordinate_maps_to_the_same_quantile(prior, oracle):
    z = np.array([-8, -3, -1, 0.5, 2, 5, 8.0])
    expected = np.where(z < 0, oracle.ppf(special.ndtr(z)), oracle.isf(special.ndtr(-z)))
    values = gaussian_coordinates(prior, z.shape).value(prior, z)
    np.testing.assert_allclose(values, expected, rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("beta", [0.5, 4.0])
def test_far_beyond_any_float_probability(beta):
    prior, z = bp.DoubleWeibull(beta), np.array([1e2, 1e5, 1e20])
    value = gaussian_coordinates(prior, z.shape).value
    expected = (-special.log_ndtr(-z) - np.log(2)) ** (1 / beta)
    np.testing.assert_allclose(value(prior, z), expected, rtol=1e-3)
    slopes = jax.grad(lambda z: value(prior, z).sum())(z)
    np.testing.assert_allclose(slopes, 2 / beta * expected / z, rtol=0.02)


@pytest.mark.parametrize(
    "kind", [kind for kind, row in FAMILIES.items() if row.place and not row.from_normals]
)
def test_each_family_that_is_placed_has_a_standard_member(kind):
    needed = [n for n, p in inspect.signature(kind).parameters.items() if p.default is p.empty]
    prior = kind(**dict.fromkeys(needed, 2.0))
    member = standard_member(prior)
    assert type(member) is kind
    assert FAMILIES[kind].place(member, 0.7) == pytest.approx(0.7)


def test_one_table_serves_both_precisions():
    prior, z = dist.Laplace(), np.array([-2, 0.3])
    value = gaussian_coordinates(prior, z.shape).value
    # Both programs stay alive, as those of two fits would.
    programs = {x64: jax.jit(lambda z: value(dist.Laplace(), z)) for x64 in (True, False)}
    for x64, program in programs.items():
        with jax.enable_x64(x64):
            values = program(z.copy())
        assert values.dtype == (np.float64 if x64 else np.float32)
        np.testing.assert_allclose(values, stats.laplace.ppf(special.ndtr(z)), rtol=1e-3)
