"""Interpreting a model's graph with laws as values."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import jax
import jax.numpy as jnp

from bnnprior.arguments import Side, check_side, site_names
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.nodes import Node, ancestors
from bnnprior.graph.trace import ModelGraph, trace_model
from bnnprior.priors.tail import Tail
from bnnprior.theory import intervals
from bnnprior.theory.elementwise import Chain
from bnnprior.theory.intervals import Interval
from bnnprior.theory.law import Law, Unknown, of_constant, of_prior
from bnnprior.theory.rules import RULES


def predict_tails(
    model: Callable[..., Any],
    *args: Any,
    sites: str | Iterable[str] | None = None,
    side: Side = "both",
    model_kwargs: Mapping[str, Any] | None = None,
) -> dict[str, Tail]:
    """The tail that theory gives each deterministic site, in model order. Nothing is sampled.

    A site's `Tail` holds for every element of it: with a zero row in a batch, it is a bound.

    Args:
        model: Any NumPyro model; `*args` and `model_kwargs` go to it.
        sites: Only these sites, latent ones included.
        side: `"both"` (magnitudes), `"left"` or `"right"`.
    """
    check_side(side)
    graph = trace_model(ModelCall.of(model, args, model_kwargs))
    chosen = graph.select(site_names(sites))
    interpreter = _Interpreter(graph)
    with jax.enable_x64(True):
        for node in ancestors(site.node for site in chosen):
            if node.is_random:
                interpreter.visit(node)
    return {site.name: interpreter.tail(site.node, side) for site in chosen}


class _Interpreter:
    def __init__(self, graph: ModelGraph) -> None:
        self.graph = graph
        self.values: dict[Node, Chain | Unknown] = {}

    def visit(self, node: Node) -> None:
        try:
            self.values[node] = self._evaluate(node)
        except Unknown as unknown:
            self.values[node] = Unknown(str(unknown))

    def tail(self, node: Node, side: Side) -> Tail:
        try:
            return self._law(node).tail(side)
        except Unknown as unknown:
            return Tail.unknown(str(unknown))

    def _chain(self, node: Node) -> Chain:
        value = self.values[node]
        if isinstance(value, Unknown):
            raise Unknown(str(value))
        return value

    def _law(self, node: Node) -> Law:
        return self._chain(node).law(node.shape) if node.is_random else of_constant(node.constant)

    def _evaluate(self, node: Node) -> Chain:
        if node.op == "sample":
            site = self.graph.sites[node.params["site"]]
            if site.has_random_parameters:
                raise Unknown(f"no rule for 'sample' with random parameters, at {site.name}")
            return Chain.start(node, of_prior(site.name, site.fixed_distribution()))
        if node.op == "key":
            raise Unknown("no rule for 'prng_key', randomness that is not a sample site")
        if node.op in ("scan", "while", "cond"):  # named before the keys that feed them
            raise Unknown(f"no rule for '{node.op}'")
        chains = [self._chain(operand) for operand in node.inputs if operand.is_random]
        if _is_identity(node):
            return chains[0]
        if node.op in intervals.OPERATIONS and len({chain.root for chain in chains}) == 1:
            return chains[0].then(node, [self._operand(operand) for operand in node.inputs])
        if node.op not in RULES:
            between = " between different random arrays" if node.op in intervals.OPERATIONS else ""
            raise Unknown(f"no rule for '{node.op}'{between}")
        return Chain.start(node, RULES[node.op](node, *map(self._law, node.inputs)))

    def _operand(self, node: Node) -> Chain | Interval:
        if node.is_random:
            return self._chain(node)
        value = node.constant.astype(float)
        return Interval(value.min(), value.max())


def _is_identity(node: Node) -> bool:
    if node.op == "convert_element_type":
        from_truth = node.inputs[0].op in ("eq", "ne", "lt", "le", "gt", "ge", "and", "or", "not")
        return from_truth or jnp.issubdtype(node.params["new_dtype"], jnp.floating)
    return node.op in ("copy", "stop_gradient")
