"""Leading terms against the model's own arithmetic, far along the same path."""

from contextlib import suppress

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from random_graphs import STEPS, Graph

from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.trace import trace_model
from bnnprior.theory.fact import Unknown
from bnnprior.theory.interpreter import Interpreter
from bnnprior.theory.witness import paths as module
from bnnprior.theory.witness.growth import LeadingPower
from bnnprior.theory.witness.paths import Paths

FAR, MATRIX = 1e9, np.random.default_rng(0).normal(size=(4, 4))
norm = jnp.linalg.norm


def slab(g, h, w):
    scale, width = (w(*shape, prior=dist.HalfCauchy()) for shape in [(4,), ()])
    return g * scale * width / jnp.sqrt(width**2 + scale**2) / (1 + width)


def mixture(g, h, w):
    parts = [dist.Normal(0, 1 + h**2), dist.Laplace().expand([4])]
    return w(4, prior=dist.MixtureGeneral(dist.Categorical(logits=jnp.tanh(g[:2])), parts))


MORE_STEPS = {
    "segments": lambda g, h, w: jax.ops.segment_sum(g, np.array([0, 0, 3, 0]), 4),
    "added in place": lambda g, h, w: h.at[np.array([0, 1, 0, 2])].add(-g),
    "kept if smaller": lambda g, h, w: h.at[np.array([0, 1, 0, 2])].min(g),
    "logsumexp": lambda g, h, w: jax.nn.logsumexp(jnp.stack([g, h[::-1]]), 0),
    "cumprod": lambda g, h, w: jax.lax.cumprod(jnp.tanh(g).at[2:].set(h[2:]), reverse=True),
    "prod": lambda g, h, w: jnp.stack([g, h, w(4)]).prod(0),
    "cosine": lambda g, h, w: w(4) * (g @ h / (norm(g) * norm(h) + 1e-6)),
    "solve": lambda g, h, w: jnp.linalg.solve(MATRIX, g),
    "median": lambda g, h, w: h - jnp.median(g),
    "truth": lambda g, h, w: h * jax.nn.relu(g).astype(bool),
    "the best": lambda g, h, w: h[jnp.argmax(g)] * w(4),
    "a share": lambda g, h, w: g * h**2 / (1 + h**2 + g**2),
    "slab": slab,
    "a range": lambda g, h, w: w(4, prior=dist.Uniform(g, g + 1 + h**2)),
    "a rate": lambda g, h, w: w(4, prior=dist.Exponential(1 + g**2)),
    "mixture": mixture,
}


@pytest.fixture(autouse=True)
def with_more_steps(monkeypatch):
    for name, step in MORE_STEPS.items():
        monkeypatch.setitem(STEPS, name, step)


def random_paths(seed):
    """For odd seeds, with one of the steps above."""
    rng = np.random.default_rng(seed)
    steps = rng.choice([name for name in STEPS if name not in MORE_STEPS], 3).tolist()
    if seed % 2:
        steps.insert(rng.integers(len(steps) + 1), [*MORE_STEPS][seed // 2 % len(MORE_STEPS)])
    graph = trace_model(ModelCall.of(Graph(seed, tuple(steps)).model, [], None))
    return Paths(graph.sites["unit"].node, Interpreter(graph)), rng


def far_out(make):
    def value(*arguments):
        if not isinstance(found := make(*arguments), LeadingPower):
            return found
        return (found.low + found.high) / 2 * FAR**found.degree

    return value


def compared(seed, monkeypatch):
    """The unit's value over its leading term, for each of a few paths that give it one."""
    paths, rng = random_paths(seed)
    for attempt in range(4):
        degrees = {draw: float(rng.choice([-1, 0, 1, 1])) for draw in paths.free}
        try:
            term = paths.follow(degrees, attempt)
        except Unknown:
            continue
        if term.is_zero or (abs(term.degree) < 30 and term.high - term.low < 1e-6 * abs(term.low)):
            with monkeypatch.context() as patch:
                patch.setattr(module, "_placed", far_out(module._placed))
                patch.setattr(module, "_drawn", far_out(module._drawn))
                value = paths.follow(degrees, attempt)
            if value.degree == np.inf:  # the model's own arithmetic has overflowed
                continue
            if term.is_zero:
                yield 1.0 if abs(value.low) < 1e-100 else np.inf
            elif term.degree >= 0:  # the model's own rounding swamps some small differences
                yield float(value.low / (term.low * FAR**term.degree))


@pytest.mark.slow
def test_leading_terms_are_those_of_random_graphs(monkeypatch):
    with jax.enable_x64(True), np.errstate(all="ignore"):
        ratios = [ratio for seed in range(32) for ratio in compared(seed, monkeypatch)]
    assert len(ratios) > 60, "too few were compared for this to be a check"
    assert ratios == pytest.approx([1] * len(ratios), rel=1e-3)


def excesses(seed):
    """By how much some paths outgrow the rules' bound on their side, or pass its limit."""
    paths, rng = random_paths(seed)
    with suppress(Unknown):
        (fact,) = paths.read(paths.unit).elements.kinds
        for attempt in range(4):
            degrees = {
                draw: rng.choice([0, *[min(prior.at_least, 9)] * 3, -1 * prior.fills_line])
                for draw, prior in paths.free.items()
            }
            term = paths.follow(degrees, attempt)
            if term.sign and np.isfinite(term.degree):
                half, size = fact.right if term.sign > 0 else fact.left, abs(term).over(0).low
                yield max(term.degree - half.at_most, size - half.limit if size > half.limit else 0)


@pytest.mark.slow
def test_no_path_passes_the_rules_bound():
    with jax.enable_x64(True), np.errstate(all="ignore"):
        found = [excess for seed in range(32) for excess in excesses(seed)]
    assert len(found) > 60, "too few were compared for this to be a check"
    assert max(found) < 1e-9


def test_degrees_that_differ_by_rounding_alone_may_cancel():
    with np.errstate(all="ignore"):
        x = LeadingPower.of(2.0, 2.0, 1 / 3)
        assert ((x ** (1 / 7)) ** 7.0 - x).sign == 0
        assert (x**1.01 - x).sign == 1
