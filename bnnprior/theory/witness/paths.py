"""A path: each latent value is an ordinary one of its prior, times a power of t."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.errors import UnexpectedTracerError

from bnnprior.devices import jit
from bnnprior.graph.nodes import Node, applying_once, is_key
from bnnprior.priors.anatomy import replace_parameters
from bnnprior.theory.fact import Fact, Unknown
from bnnprior.theory.interpreter import Interpreter
from bnnprior.theory.rules.priors import has_plain_density
from bnnprior.theory.witness.growth import LeadingPower
from bnnprior.theory.witness.operations import PRODUCTS, as_growth, result_of, settled, terms_of

# Work is counted in elements, of which a second holds about 2e7.
_MOST_WORK, _LARGEST_ARRAY, _PER_OPERATION, _PRODUCTS_PER_ELEMENT = 1.5e8, 5e6, 5e3, 100
_MARGIN = 256  # around a draw, in its own rounding errors


class Paths:
    """Follows a unit along one path after another, until a fixed amount of work is spent.

    Attributes:
        steps: All that the unit is computed from, inputs first.
        free: The draws that a path may put anywhere on a line or half-line, and their facts.
        left: How many more paths it will follow.
    """

    def __init__(self, unit: Node, read: Interpreter) -> None:
        self.unit, self.read, self.steps = unit, read, read.steps(unit)
        self.free: dict[Node, Fact] = {
            node: read.derivation(node).elements.kinds[0]
            for node in self.steps
            if node.op == "draw" and has_plain_density(node)
        }
        self._samplers = {n: jit(partial(_sampled, n)) for n in self.steps if n.op == "draw"}
        computed = [node for node in self.steps if node.is_random and not read.meaning(node)]
        work = sum(map(_work, computed)) + sum(n.size for n in self.steps if not n.is_random)
        fits = max(node.size for node in self.steps) <= _LARGEST_ARRAY
        self.left = int(_MOST_WORK // work) if fits else 0

    def follow(
        self, degrees: Mapping[Node, Any], seed: int, one_sign: bool = False
    ) -> LeadingPower:
        """The unit when these free draws have these degrees, and the others none.

        Args:
            one_sign: All elements of a draw share theirs, so that long sums do not nearly cancel.
        """
        if self.left <= 0:
            raise Unknown("the work is spent")
        self.left -= 1
        values: dict[Node, Any] = {}
        rng, apply = np.random.default_rng(seed), applying_once()
        uses = Counter(operand for node in self.steps for operand in self.read.operands(node))
        for node in self.steps:
            operands = [values[operand] for operand in self.read.operands(node)]
            if self.read.meaning(node):
                (value,) = operands
                values[node] = (
                    settled(node, value)
                    if isinstance(value, LeadingPower)
                    else value.astype(node.dtype)
                )
            elif node in self.free:
                _require_ordinary(operands)
                values[node] = _placed(node, self.free[node], degrees.get(node, 0.0), rng, one_sign)
            elif node.op == "draw":
                values[node] = _drawn(node, self._samplers[node], operands, rng)
            elif node.op in _SOURCES:
                values[node] = _SOURCES[node.op](node, operands, rng)
            elif not node.is_random and not is_key(node.dtype):
                values[node] = node.constant
            elif any(isinstance(operand, LeadingPower) for operand in operands):
                values[node] = result_of(node, operands)
            else:
                values[node] = apply(node, operands)
            for operand in self.read.operands(node):
                uses[operand] -= 1
                if not uses[operand]:
                    del values[operand]
        return as_growth(values[self.unit])


def _work(node: Node) -> float:
    products = terms_of(node) / _PRODUCTS_PER_ELEMENT if node.op in PRODUCTS else 0
    return _PER_OPERATION + node.size * (1 + products)


def _placed(
    draw: Node, fact: Fact, degree: Any, rng: np.random.Generator, one_sign: bool
) -> LeadingPower:
    value = rng.uniform(0.25, 1.75, draw.shape) * rng.choice([0.25, 1, 1, 4])
    signs = rng.choice(
        [-1, 1], None if one_sign else draw.shape, p=[0.25, 0.75] if one_sign else None
    )
    if fact.left.limit > 0:
        # A side that is lighter than the other cannot grow as fast.
        left, right = fact.left.at_least, fact.right.at_least
        value *= signs if left == right else np.where(degree > 0, 1 if right > left else -1, signs)
    return LeadingPower.of(value, value, degree)


def _require_ordinary(parameters: list[Any]) -> None:
    """A draw has a chance that is bounded below only while its parameters stay where they are."""
    for value in parameters:
        if isinstance(value, LeadingPower):
            sharp = value.high - value.low < 1e-9 * np.maximum(abs(value.high), 1)
            if not np.all((sharp & (value.degree == 0)) | value.is_zero):
                raise Unknown("a prior's parameters do not settle")


def _sampled(draw: Node, key: jax.Array, *parameters: Any) -> jax.Array:
    given = dict(zip(draw.inputs, parameters, strict=True))
    law = draw.params["prior"].distribution
    prior = replace_parameters(law, Node, lambda n: given[n] if n.is_random else n.constant)
    return prior.expand(draw.shape[: len(draw.shape) - prior.event_dim]).sample(key)


def _drawn(
    draw: Node, sample: Callable[..., Any], parameters: list[Any], rng: np.random.Generator
) -> Any:
    """Whatever the prior, every neighbourhood of a real draw has a probability above 0."""
    _require_ordinary(parameters)
    centres = [
        np.broadcast_to((x.low + x.high) / 2, node.shape).astype(node.dtype)
        if isinstance(x, LeadingPower)
        else x
        for node, x in zip(draw.inputs, parameters, strict=True)
    ]
    try:
        value = np.asarray(sample(jax.random.key(rng.integers(2**31)), *centres))
    except (NotImplementedError, UnexpectedTracerError) as error:
        raise Unknown("a prior cannot be drawn from outside its model") from error
    if value.dtype.kind != "f":
        return value.astype(draw.dtype)
    # Constraints, such as a simplex's sum, hold only to the rounding of the largest element.
    is_joint = draw.params["prior"].distribution.event_dim
    size = np.abs(value).max(initial=0) if is_joint else np.abs(value)
    radius = _MARGIN * float(np.finfo(value.dtype).eps) * np.asarray(size, float)
    return LeadingPower.of(value - radius, value + radius, 0.0)


def _literal(node: Node, *_: Any) -> Any:
    if node.is_random:
        raise Unknown("a value comes from an outer trace")
    return node.params["value"] if is_key(node.dtype) else node.constant


_SOURCES = {
    "enclosure": lambda node, *_: LeadingPower.of(node.params["low"], node.params["high"], 0.0),
    "key": lambda _, __, rng: rng.integers(2**32, size=2, dtype=np.uint32),
    "literal": _literal,
}


def reached(unit: LeadingPower, side: str, degree: float) -> np.ndarray:
    """The elements that grow at least that fast on that side."""
    on_side = {"both": unit.sign != 0, "left": unit.sign < 0, "right": unit.sign > 0}[side]
    return on_side & (unit.degree >= degree * (1 - 1e-7)) & (unit.degree < math.inf)
