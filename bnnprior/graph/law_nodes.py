"""A function of a likelihood, such as a draw or its density, as a node that can be cut to rows."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from bnnprior.graph.cost import Cost
from bnnprior.graph.flatten import expression
from bnnprior.graph.keys import KEY_WORDS
from bnnprior.graph.nodes import KEY, Node, as_node, key_node, opaque
from bnnprior.priors.anatomy import parameters_of, replace_parameters


def of_law(law: Any, batch: tuple[int, ...], function: Callable[..., Any], *data: Any) -> Node:
    """The node of `function(law, key words, *data)`, with the law expanded to that batch shape."""

    def by_row(shape: tuple[int, ...]) -> bool:
        return len(shape) >= len(batch) > 0 and shape[0] == batch[0] > 1

    parts = replace_parameters(
        [law, *data],
        np.ndarray | jax.Array,
        lambda array: as_node(array) if by_row(array.shape) else array,
    )
    inside = dict.fromkeys(parameters_of(parts, Node))
    nodes = [node for node in inside if node.is_random or by_row(node.shape)]
    axes = [0 if by_row(node.shape) else None for node in nodes]
    others = {node: node.constant for node in inside if node not in nodes}

    def run(words: jax.Array, *values: jax.Array) -> jax.Array:
        known = others | dict(zip(nodes, values, strict=True))
        live, *arrays = replace_parameters(parts, Node, known.__getitem__)
        rows = values[axes.index(0)].shape[:1] if 0 in axes else batch[:1]
        _resize(live, rows, by_row)
        return jnp.asarray(function(live.expand(rows + batch[1:]), words, *arrays), float)

    words = Node("key", KEY_WORDS.shape, sources=frozenset([KEY]), dtype=KEY_WORDS.dtype)
    stand_ins = [Node("key", n.shape, sources=n.sources, dtype=n.dtype) for n in nodes]
    spelt_out = expression(run, words, *stand_ins)
    work = Cost.of([spelt_out]).work
    node = opaque("outcome", run, spelt_out.shape, key_node(), *nodes, work=work)
    node.params = {**node.params, "by_row": [None, *axes]}
    return node


def _resize(law: Any, rows: tuple[int, ...], by_row: Callable[[tuple[int, ...]], bool]) -> None:
    if by_row(law.batch_shape):
        law._batch_shape = rows + law.batch_shape[1:]
    for part in vars(law).values():
        for inner in part if type(part) in (list, tuple) else [part]:
            if isinstance(inner, dist.Distribution):
                _resize(inner, rows, by_row)
