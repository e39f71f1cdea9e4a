"""Each framework's module as a tree of parameters and a pure function of it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
from numpyro import handlers
from numpyro.contrib.module import eqx_module, flax_module, nnx_module
from numpyro.primitives import Messenger


class Functional(NamedTuple):
    parameters: Any
    call: Callable[..., Any]  # (parameters, *args)


class _FixedKey(Messenger):
    """A parameter without a prior must be the same in every draw."""

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == "prng_key":
            msg["value"], msg["stop"] = jax.random.key(0), True


def functional(
    name: str, module: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Functional:
    """Registers the parameters with NumPyro. State, such as a batch norm's, is never updated."""
    # By the names of its classes, so that no other framework need be installed, or importable.
    packages = [f"{base.__module__}." for base in type(module).__mro__]
    for package, adapt in [("flax.linen.", _linen), ("flax.nnx.", _nnx), ("equinox.", _equinox)]:
        if any(each.startswith(package) for each in packages):
            with _FixedKey(), handlers.block(hide_fn=lambda msg: msg["type"] == "mutable"):
                return adapt(name, module, args, dict(kwargs))
    raise TypeError(
        f"The module of {name!r} must be an instance of a Flax linen, Flax NNX or Equinox module, "
        f"got {module!r}."
    )


def _linen(name: str, module: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Functional:
    rngs = kwargs.pop("rngs", {})
    keys = dict.fromkeys(["params", *rngs], jax.random.key(0))
    state = [
        kind
        for kind in jax.eval_shape(lambda: module.init(keys, *args, **kwargs))
        if kind != "params"
    ]
    net = flax_module(name, module, *args, apply_rng=list(rngs), mutable=state, **kwargs)
    return Functional(net.args[0], lambda tree, *args: net.func(tree, *args, rngs=rngs, **kwargs))


def _nnx(name: str, module: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Functional:
    net = nnx_module(name, module)
    return Functional(net.args[0], lambda tree, *args: net.func(tree, *args, **kwargs))


def _equinox(name: str, module: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Functional:
    import equinox

    parameters, static = equinox.partition(eqx_module(name, module), equinox.is_inexact_array)
    return Functional(
        parameters, lambda tree, *args: equinox.combine(tree, static)(*args, **kwargs)
    )
