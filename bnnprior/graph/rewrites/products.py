"""Drawing a layer's units without drawing its weights."""

from functools import lru_cache

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from bnnprior.graph.flatten import expression
from bnnprior.graph.model import Graph
from bnnprior.graph.nodes import Node, as_node, key_node, opaque
from bnnprior.graph.rewrites.sites import NORMAL, redrawn
from bnnprior.graph.rewrites.weights import StandardProduct, with_layers_replaced
from bnnprior.precision import float64
from bnnprior.priors.anatomy import class_of
from bnnprior.priors.family import gaussian_deviation, shared_if_standard
from bnnprior.priors.generator import exponential_sums
from bnnprior.priors.weighted_sum import WeightedSum

_FEWEST_WEIGHTS, _FEWEST_TERMS = 256, 16  # fewer are drawn sooner than a table is made
_FEW_ROWS = 16
_MOST_MIXED = 1e10  # one draw of more could not be interrupted; as weights, memory refuses them
_WORK_OF_STEP, _WORK_OF_TERM, _WORK_OF_TABLE = 0.02, 0.08, 0.3  # in normal draws


def with_gaussian_products(graph: Graph) -> Graph:
    """Each Gaussian weight shrunk to one row for each input, where that is cheaper.

    With hᵀ = QR, h W = Rᵀ (Qᵀ W), and Qᵀ W is again a matrix of independent Gaussians, whatever
    h is. So the layer may use Rᵀ for h and draw that smaller matrix: the joint law of all units,
    layers and inputs is unchanged.
    """
    return with_layers_replaced(
        graph, lambda law: bool(gaussian_deviation(law)), _gaussian_units, "gaussian_shortcut"
    )


def _gaussian_units(layer: StandardProduct) -> Node | None:
    h, scale = layer.inputs, layer.weight_scale
    batch, rows, fan_in = h.shape
    # A root that differs from draw to draw takes rows² × fan_in steps, in a loop over the rows.
    is_quick = rows**2 <= 16 * layer.width and rows <= max(_FEW_ROWS, min(fan_in, layer.width) / 8)
    is_cheaper = 2 * rows <= fan_in and (is_quick or not h.is_random)
    if not is_cheaper or (scale and rows > 1):
        return None
    if scale:
        work = _WORK_OF_STEP * scale.size
        root = opaque("root", _scaled_norm, (batch, 1, layer.width), h, scale, work=work)
    elif h.is_random:
        work = _WORK_OF_STEP * (rows + 1) * h.size
        root = opaque("root", jax.vmap(_gram_root), (batch, rows, rows), h, work=work)
    elif np.isfinite(h.constant).all():
        root = as_node(np.swapaxes(np.linalg.qr(h.constant.swapaxes(1, 2), "r"), 1, 2))
    else:
        return None
    z, deviation = (
        redrawn(layer.site, NORMAL, (batch, rows, layer.width)),
        gaussian_deviation(layer.law),
    )
    return expression(lambda root, z: deviation * (root @ z if rows > 1 else root * z), root, z)


@jax.jit
def _gram_root(h: jax.Array) -> jax.Array:
    """A square L with L Lᵀ = h hᵀ, singular or not, by modified Gram-Schmidt.

    `jnp.linalg.qr` would do, but batched LAPACK calls can deadlock XLA's thread pool.
    """

    def project_out(rows: jax.Array, i: jax.Array) -> tuple[jax.Array, jax.Array]:
        direction = rows[i] / _largest(rows[i])
        direction /= jnp.maximum(jnp.linalg.norm(direction), 1)  # it is 0, or at least 1
        along = rows @ direction
        return rows - jnp.outer(along, direction), along

    if len(h) > 1:
        return jax.lax.scan(project_out, h, jnp.arange(len(h)))[1].T
    return _largest(h) * jnp.linalg.norm(h / _largest(h), keepdims=True)


def _scaled_norm(h: jax.Array, scale: jax.Array) -> jax.Array:
    a, b = _largest(h), _largest(scale)
    return a * b * jnp.sqrt((h / a) ** 2 @ (scale / b) ** 2)


def _largest(values: jax.Array) -> jax.Array:
    """What to divide by: squares overflow long before the units do."""
    largest = jax.lax.stop_gradient(jnp.max(jnp.abs(values)))
    return jnp.where(largest > 0, largest, 1)


def with_tabulated_sums(graph: Graph) -> Graph:
    """At one fixed input a layer's units are i.i.d., so each is drawn from their tabulated law."""
    return with_layers_replaced(
        graph, lambda law: not law.is_discrete, _tabulated_units, "sum_shortcut"
    )


def _tabulated_units(layer: StandardProduct) -> Node | None:
    h, shape = layer.inputs, (1, 1, layer.width)
    if h.is_random or not _is_one_large_sum(layer):
        return None
    if (table := _table(shared_if_standard(layer.law), h.constant.tobytes())) is None:
        return None
    work = _WORK_OF_TABLE * layer.width
    return opaque("sum", table, shape, redrawn(layer.site, NORMAL, shape), work=work)


@lru_cache(maxsize=8)
def _table(law: dist.Distribution, x: bytes) -> WeightedSum | None:
    with jax.core.eval_context(), float64():
        return WeightedSum.of(law, np.frombuffer(x))


def with_laplace_mixtures(graph: Graph) -> Graph:
    """A Laplace weight is a Gaussian of exponential variance, so at one input a unit is too."""

    def is_centred_laplace(law: dist.Distribution) -> bool:
        return class_of(law) is dist.Laplace and not np.any(law.loc)

    return with_layers_replaced(graph, is_centred_laplace, _mixed_units, "mixture_shortcut")


def _mixed_units(layer: StandardProduct) -> Node | None:
    if not _is_one_large_sum(layer) or layer.inputs.size * layer.width > _MOST_MIXED:
        return None

    def units(h: jax.Array, z: jax.Array, words: jax.Array) -> jax.Array:
        squares = (h.ravel() / _largest(h)) ** 2
        variances = 2 * exponential_sums(layer.site.key(words), squares, layer.width)
        return layer.law.scale * _largest(h) * jnp.sqrt(variances) * z

    z, work = (
        redrawn(layer.site, NORMAL, (1, 1, layer.width)),
        _WORK_OF_TERM * layer.inputs.size * layer.width,
    )
    return opaque("mixture", units, z.shape, layer.inputs, z, key_node(), work=work)


def _is_one_large_sum(layer: StandardProduct) -> bool:
    h = layer.inputs
    is_large = h.size >= _FEWEST_TERMS and h.size * layer.width >= _FEWEST_WEIGHTS
    return is_large and h.shape[:2] == (1, 1) and not layer.weight_scale
