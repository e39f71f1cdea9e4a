"""A posterior's β, caught between two limits.

Chains cannot follow the narrow valleys that data cut into the far tail, and would settle on too
light a path. So no chain is believed here. Each straight line through the posterior's density shows
how heavy the tail is at least. It is no heavier than the prior's, nor than Gaussian where the data
pin the unit down. There is a number only if the two limits meet.
"""

import math
from collections import Counter
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from bnnprior.devices import jit
from bnnprior.graph.cautions import NOTHING_OBSERVED, why_unbounded
from bnnprior.graph.model import Graph, Target
from bnnprior.graph.nodes import KEY, RESHAPING, Node, ancestors, evaluate, sources_behind
from bnnprior.graph.rewrites import exactly
from bnnprior.graph.rewrites.loops import rolled
from bnnprior.priors.anatomy import class_of, is_masked, parameters_of, replace_parameters, unwrap
from bnnprior.priors.tail import reciprocal
from bnnprior.probe.placement import CannotProbe, Placement, Values, latent_sites
from bnnprior.probe.rays import Rays, growth_along
from bnnprior.probe.tail import TailProbe
from bnnprior.probe.unit import Unit, closure_free


class PosteriorPlacement(Placement):
    """Coordinates for every latent site of a fit, with the likelihood in their energy.

    Attributes:
        means: The nodes, as written, of the means around which the noise is Gaussian.
    """

    def __init__(self, target: Target, fitted: Graph) -> None:
        self.site, self.as_written, observed = target.site.name, target.alone, fitted.observed
        if not observed:
            raise CannotProbe(NOTHING_OBSERVED)
        if doubt := why_unbounded(fitted, observed):
            raise CannotProbe(
                f"The probe needs a bounded likelihood, but {doubt}. Fix the noise, or leave that "
                "term out."
            )
        for name, law in observed.items():
            if type(unwrap(law)).__name__.endswith("Probs"):
                raise CannotProbe(
                    f"The probabilities of {name!r} round to 0 or 1 far out. Give it logits."
                )
        terms = {n: [law, fitted.values[n], fitted.scales[n]] for n, law in observed.items()}
        sources = sources_behind([target.site.node, *parameters_of(terms, Node)])
        latent = latent_sites(fitted, self.site, sources)
        for name in sorted(target.site.node.sources - {KEY}):
            if name not in latent or latent[name].node.shape != target.graph.sites[name].node.shape:
                raise CannotProbe(
                    f"Site {name!r} is missing from the fit or has another shape there. Check that "
                    "both inputs have the same features."
                )
        self.means = [
            unwrap(law).loc
            for name, law in observed.items()
            if class_of(unwrap(law)) is dist.Normal and not is_masked(law)
            if isinstance(unwrap(law).loc, Node) and name not in fitted.random_values
        ]
        for name, site in latent.items():
            if fitted.scales[name] is not None:
                terms[name] = [site.distribution, site.node, fitted.scales[name]]
        needed = [*parameters_of(terms, Node), *(site.node for site in latent.values())]
        self.graph = rolled(fitted.only({str(i): node for i, node in enumerate(needed)}))
        now = dict(zip(needed, self.graph.outputs.values(), strict=True))
        self._terms = replace_parameters(terms, Node, now.__getitem__)
        self._means = [now[mean] for mean in self.means]
        self.node = exactly(self.as_written, {self.site: target.window}).outputs[self.site]
        self.nodes = [self.node, *now.values()]
        self._lay_out(self.graph.latent)

    def run(self, z: jax.Array) -> tuple[jax.Array, jax.Array]:
        values = self.values(self.graph, z)
        energy = values.energy
        for name, (law, value, scale) in values.filled(self._terms).items():
            # A prior is counted once already.
            power = (1 if scale is None else scale) - (name in values.parts)
            energy -= jnp.sum(power * law.log_prob(value))
        return self._unit(values), energy

    def unit_and_means(self, z: jax.Array) -> jax.Array:
        values = self.values(self.graph, z)
        parts = self._unit(values), *values.filled(self._means)
        return jnp.concatenate([jnp.ravel(part) for part in parts])[None]

    def _unit(self, values: Values) -> jax.Array:
        samples = {name: values[site.node] for name, site in self.graph.latent.items()}
        return evaluate([self.node], samples)[0]


_GAUSSIAN, _AGREEMENT = 0.5, 0.02  # θ, and a share of it
_RADII = np.tile([[3, 30, 1e4], [12, 1e3, 1e8]], 8)  # each ray is scored between one pair
_WORK, _FEWEST_ROUNDS, _MOST_ROUNDS = 2e6, 8, 400
_MOST_MEANS, _BATCH = 400, 32
_POLYNOMIAL = RESHAPING | set(
    "add concatenate conv_general_dilated convert_element_type copy div dot_general gather "
    "integer_pow mul name neg reduce_sum sample slice sub".split()
)


def probe_posterior(
    target: Target,
    fitted: Graph,
    rng: np.random.Generator,
    effort: float,
    probe_prior: Callable[[], TailProbe],
) -> TailProbe:
    """`fitted` is the graph of the target's model with the training data."""
    placement = PosteriorPlacement(target, fitted)
    unit = Unit(placement, target.side)
    growth = growth_along(unit, _steepest_rays(unit, rng, effort), most_at_start=unit.size)
    least = math.inf if growth.explodes else growth.theta
    most = _GAUSSIAN if _is_pinned(unit, placement, rng) else math.inf
    if most < math.inf and _meet(least, most):
        return _resolved(least, most, "the Gaussian noise that ties the unit to the data")
    prior = probe_prior()
    if not prior.resolved:
        return TailProbe.unresolved(f"It takes the prior's β, which is unresolved. {prior.reason}")
    if _meet(least, prior.theta) and prior.theta <= most * (1 + _AGREEMENT):
        return _resolved(least, prior.theta, "the prior's own tail")
    low, high = sorted(map(reciprocal, [least, min(most, prior.theta)]))
    return TailProbe.unresolved(
        f"β lies between {low:.3g} and {high:.3g}. The heavier value needs weights that make the "
        "unit large and still fit the data, and none were found. probe_tail with "
        "effort=10 looks longer."
    )


def _meet(least: float, most: float) -> bool:
    return most == 0 or math.isclose(least, most, rel_tol=_AGREEMENT)


def _resolved(least: float, most: float, limit: str) -> TailProbe:
    beta = reciprocal(least) if most else math.inf
    return TailProbe(
        beta=beta,
        se=abs(beta - 1 / most) if 0 < most < math.inf else 0.0,
        resolved=True,
        reason=f"The posterior's density shows this β along a line, and {limit} allows no heavier.",
    )


def _steepest_rays(unit: Unit, rng: np.random.Generator, effort: float) -> Rays:
    """Most hold some weights at 0, which can keep the output still while a unit grows."""
    count = _RADII.shape[1]
    rounds = round(effort * np.clip(_WORK / unit.work, _FEWEST_ROUNDS, _MOST_ROUNDS))
    best, steepest = unit.draw(rng, count), np.full(count, -np.inf)
    own = unit.placement.coordinates_behind(unit.placement.node)
    for attempt in range(rounds):
        start = unit.draw(rng, count) * (own | (attempt % 3 == 0))
        if attempt % 4 == 3:
            for block in unit.blocks:
                start[:, block] *= rng.random((count, 1)) < 0.7
        if attempt % 2:
            start *= rng.random(start.shape) < rng.choice([1, 0.5, 0.25, 0.1], (count, 1))
        near, far = (unit.at(start * radii[:, None]) for radii in _RADII)
        with np.errstate(all="ignore"):
            slope = (far.height - near.height) / np.log(far.energy / near.energy)
            steeper = np.isfinite(slope) & (slope > steepest) & (far.energy > 2 * near.energy)
        best[steeper], steepest[steeper] = start[steeper], slope[steeper]
    return Rays(best, np.ones(best.shape, bool))


def _is_pinned(unit: Unit, placement: PosteriorPlacement, rng: np.random.Generator) -> bool:
    """Whether the unit is the mean of a Gaussian observation, or a fixed combination of such."""
    means, written = placement.means, placement.as_written.outputs[placement.site]
    # A branch of its own could set it apart from the means just where no point falls.
    if not means or _nonlinear([written]) - _nonlinear(means):
        return False
    run, constants = closure_free(placement.unit_and_means, unit.size)
    compiled = jit(jax.vmap(run, (None, 0)))

    def sample(batches: int, columns: slice) -> np.ndarray:
        points = (unit.draw(rng, _BATCH) * rng.uniform(0.5, 2, (_BATCH, 1)) for _ in range(batches))
        with jax.enable_x64(True):
            rows = np.concatenate([compiled(constants, z)[0][:, 0, columns] for z in points])
        return rows[np.isfinite(rows).all(axis=1)]

    rows = sample(8, slice(None))
    equal = np.isclose(rows[:, 1:], rows[:, :1], rtol=1e-9, atol=0).all(axis=0)
    if equal.any() and np.count_nonzero(rows[:, 0]) >= _BATCH // 4:
        return True
    # Only for polynomials does a relation at random points hold everywhere.
    if _nonlinear([written, *means]):
        return False
    rows = sample(2 + 2 * min(rows.shape[1], _MOST_MEANS) // _BATCH, slice(_MOST_MEANS + 1))
    rows = np.c_[rows, np.ones(len(rows))]
    rows /= np.abs(rows).max(axis=1, keepdims=True)
    target, basis = rows[:, 0], rows[:, 1:]
    residual = target - basis @ np.linalg.lstsq(basis, target, rcond=1e-9)[0]
    return (
        len(rows) > 1.5 * basis.shape[1] and np.abs(residual).max() < 1e-11 * np.abs(target).max()
    )


def _nonlinear(nodes: list[Node]) -> Counter[str]:
    return Counter(n.op for n in ancestors(nodes) if n.is_random and n.op not in _POLYNOMIAL)
