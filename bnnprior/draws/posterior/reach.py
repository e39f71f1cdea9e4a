"""Getting a posterior's values to the latent sites, wherever the model samples them.

NumPyro hides the sites inside `cond` and a long `scan` from handlers until they have been drawn,
so their values are fetched beforehand and passed in. Any site that is still drawn out of sight,
as under `block`, is marked, so that a unit that depends on it can be refused.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import jax
import numpyro
from jax.ad_checkpoint import checkpoint_name
from jax.extend.core import jaxprs_in_params
from jax.interpreters.partial_eval import dce_jaxpr
from numpyro.primitives import Messenger, apply_stack

from bnnprior.fitting.reparam import SUFFIX, coordinates_of
from bnnprior.graph.keys import KEY_WORDS
from bnnprior.graph.nodes import Node, ancestors, evaluate
from bnnprior.graph.scans import is_scan, is_short_scan, widen_series
from bnnprior.precision import float64


@contextmanager
def wrapped(module: ModuleType, name: str, wrap: Callable[[Any], Any]) -> Iterator[None]:
    """The module's function of that name is `wrap(function)` for the while."""
    function = getattr(module, name)
    setattr(module, name, wrap(function))
    try:
        yield
    finally:
        setattr(module, name, function)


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
    with float64():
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


# The type of a message that asks for a hidden site's value, with its shape and dtype in "like".
# On its way out it gets the site's full name, as the site would.
REQUEST = "bnnprior_request"
Message = dict[str, Any]


@contextmanager
def reaching(give: Callable[[Message], None]) -> Iterator[None]:
    """`give` is a handler's `process_message` for samples and requests."""
    with _Outside(give), wrapped(numpyro.primitives, "default_process_message", _marking):
        yield


def require_reached(units: Sequence[Node], *, through_samples: bool = False) -> None:
    for site in marks_behind(units, DRAWN, through_samples=through_samples):
        raise ValueError(
            f"The units depend on the site {site!r}, which is never filled in from the prior, and "
            "the posterior gives it no value. Either the posterior lacks it, or handlers.block "
            "hides it. Pass the model that was fitted, and give it a hidden value as a constant."
        )


def from_normals(msg: Message, normals: Any) -> Any:
    """A site's value from the normals that `GaussianReparam` fitted in its place, if any."""
    prior = msg["fn"].expand_by(msg["kwargs"]["sample_shape"])
    if normals is None or (coordinates := coordinates_of(prior)) is None:
        return None
    return coordinates.value(prior, normals)


def _marking(process: Callable[[Message], None]) -> Callable[[Message], None]:
    def mark_first(msg: Message) -> None:
        if msg["type"] == "sample" and msg["value"] is None and msg.get("stop"):
            msg["kwargs"]["rng_key"] = marked(msg["kwargs"]["rng_key"], DRAWN, msg["name"])
        process(msg)

    return mark_first


class _Outside(Messenger):
    def __init__(self, give: Callable[[Message], None]) -> None:
        super().__init__()
        self.give = give

    def process_message(self, msg: Message) -> None:
        if msg["type"] in ("sample", REQUEST):
            self.give(msg)
        elif msg["type"] == "control_flow" and not is_short_scan(msg):
            _pass_in(msg)


class _Inside(Messenger):
    """Around one step of a scan, or one branch of a cond."""

    def __init__(self, body: Callable[..., Any], values: Mapping[str, Any]) -> None:
        super().__init__(body)
        self.values = values

    def process_message(self, msg: Message) -> None:
        if msg["type"] == "control_flow":
            _pass_in(msg)
        elif msg["type"] in ("sample", REQUEST) and msg["value"] is None:
            msg["value"] = self.values.get(msg["name"])
            if msg["type"] == "sample" and msg["value"] is None:
                msg["value"] = from_normals(msg, self.values.get(msg["name"] + SUFFIX))
            if msg["type"] == "sample" and msg["value"] is None:
                # Where a conditioned series ends, NumPyro draws with this key behind all hooks.
                msg["kwargs"]["rng_key"] = marked(numpyro.prng_key(), DRAWN, msg["name"])


def _pass_in(msg: Message) -> None:
    flow, scans = msg["fn"], is_scan(msg)
    widen_series(msg)

    def sites(result: Any) -> dict[str, Message]:
        return (result[1][0] if scans else result[1]).trace

    def latent() -> dict[str, Any]:
        found = sites(flow(*msg["args"], **msg["kwargs"] | {"rng_key": jax.random.key(0)}))
        return {
            name: site["value"]
            for name, site in found.items()
            if site["type"] == "sample" and not site["is_observed"]
        }

    reverse = scans and msg["args"][4]
    hidden, values = jax.eval_shape(latent), {}
    for name, like in hidden.items():
        for asked in [name] if name + SUFFIX in hidden else [name, name + SUFFIX]:
            if (value := _request(asked, like, reverse)) is not None:
                values[asked] = value
                break

    def run(*args: Any, **kwargs: Any) -> Any:
        result = flow(*(_for_scan if scans else _for_cond)(values, *args), **kwargs)
        for name in hidden:
            if name in values or name + SUFFIX in values:  # the handlers outside have seen it
                sites(result).pop(name, None)
        return result

    msg["fn"] = run


def _request(name: str, like: jax.ShapeDtypeStruct, reverse: bool) -> Any:
    empty = {"type": REQUEST, "fn": lambda: None, "args": (), "kwargs": {}, "value": None}
    return apply_stack(empty | {"name": name, "like": like, "reverse": reverse})["value"]


def _for_scan(values: Mapping[str, Any], f: Any, init: Any, xs: Any, *rest: Any) -> tuple[Any, ...]:
    return lambda carry, step: _Inside(f, step[1])(carry, step[0]), init, (xs, values), *rest


def _for_cond(values: Mapping[str, Any], pred: Any, yes: Any, no: Any, x: Any) -> tuple[Any, ...]:
    return pred, _Inside(yes, values), _Inside(no, values), x
