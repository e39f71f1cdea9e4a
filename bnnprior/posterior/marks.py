"""Marks on values that the posterior did not give, and a proof of which of them a unit uses."""

from collections.abc import Iterator, Sequence
from typing import Any

import jax
from jax.ad_checkpoint import checkpoint_name
from jax.extend.core import jaxprs_in_params
from jax.interpreters.partial_eval import dce_jaxpr

from bnnprior.graph.keys import KEY_WORDS
from bnnprior.graph.nodes import Node, ancestors, evaluate

# A site drawn from its prior, and a parameter or a state at its initial value.
DRAWN, INITIAL = "bnnprior drawn: ", "bnnprior initial: "


def marked(value: Any, kind: str, site: str) -> Any:
    """The same tree of arrays, after an operation that does nothing but bear the site's name."""
    return jax.tree.map(lambda leaf: checkpoint_name(leaf, kind + site), value)


def mark_of(op: str, params: Any, kind: str) -> str | None:
    is_mark = op == "name" and params["name"].startswith(kind)
    return params["name"].removeprefix(kind) if is_mark else None


def marks_behind(nodes: Sequence[Node], kind: str, *, through_samples: bool = False) -> list[str]:
    """The marked sites that these nodes are computed from."""
    behind = ancestors(nodes, through_samples=through_samples)
    if not any(any(_marks(node.op, node.params, kind)) for node in behind):
        return []
    # To the graph a loop is one operation. JAX can tell which of its results need what.
    samples = {
        node.params["site"]: jax.ShapeDtypeStruct(node.shape, node.dtype)
        for node in behind
        if node.op == "sample"
    }
    with jax.enable_x64(True):
        program = jax.make_jaxpr(lambda *given: evaluate(nodes, *given))
        jaxpr = program(None if through_samples else samples, KEY_WORDS).jaxpr
        needed, _ = dce_jaxpr(jaxpr, [True] * len(nodes))
    return list(dict.fromkeys(_marks_in(needed, kind)))


def _marks(op: str, params: Any, kind: str) -> Iterator[str]:
    if site := mark_of(op, params, kind):
        yield site
    for jaxpr in jaxprs_in_params(params):
        yield from _marks_in(jaxpr, kind)


def _marks_in(jaxpr: Any, kind: str) -> Iterator[str]:
    for equation in jaxpr.eqns:
        yield from _marks(equation.primitive.name, equation.params, kind)
