"""Each framework's module as a tree of parameters and a pure function of it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers
from numpyro.contrib.module import nnx_module

from bnnprior.graph.promotion import widened
from bnnprior.precision import precision


class Functional(NamedTuple):
    """State, such as a batch norm's statistics, is at its initial value in every call."""

    parameters: Any
    call: Callable[..., Any]  # (parameters, *args)


def functional(
    name: str, module: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Functional:
    """NumPyro learns of neither the parameters nor the state, so no fit can change them."""
    # By the names of its classes, so that no other framework need be installed, or importable.
    packages = [f"{base.__module__}." for base in type(module).__mro__]
    for package, adapt in [("flax.linen.", _linen), ("flax.nnx.", _nnx), ("equinox.", _equinox)]:
        if any(each.startswith(package) for each in packages):
            return adapt(name, module, args, dict(kwargs))
    raise TypeError(
        f"The module of {name!r} must be an instance of a Flax linen, Flax NNX or Equinox module, "
        f"got {module!r}."
    )


def _linen(name: str, module: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Functional:
    rngs = kwargs.pop("rngs", None) or {}
    kwargs.pop("mutable", None)
    with handlers.block():
        state = dict(_initial_variables(module, list(rngs), args, kwargs))
    if "params" not in state:
        raise ValueError(f"The module of {name!r} has no parameters. Call it directly.")
    parameters = state.pop("params")

    def call(tree: Any, *args: Any) -> Any:
        variables = {"params": tree, **state}
        return module.apply(variables, *args, rngs=rngs, mutable=list(state), **kwargs)[0]

    return Functional(parameters, call)


def _initial_variables(module: Any, streams: list[str], args: Any, kwargs: Any) -> Any:
    """The module's initial variables, which are the same in every draw and every fit."""

    def initialise(args: Any, kwargs: Any) -> Any:
        key, keys = jax.random.key(0), {}
        for stream in streams:
            key, keys[stream] = jax.random.split(key)
        return module.init(keys | {"params": key}, *args, **kwargs)

    variables = initialise(args, kwargs)
    is_wide = any(getattr(leaf, "dtype", None) == np.float64 for leaf in jax.tree.leaves(variables))
    if not is_wide or jax.enable_x64.get_global():  # noqa: TID251
        return variables
    # One key gives other numbers in float64 than in the float32 that the fit runs in.
    with precision(x64=False), jax.ensure_compile_time_eval():
        narrow = initialise(*jax.tree.map(_concrete, (args, kwargs)))
    return jax.tree.map(lambda value, like: jnp.asarray(value, like.dtype), narrow, variables)


def _concrete(value: Any) -> Any:
    if isinstance(value, jax.core.Tracer):
        return np.ones(value.shape, value.dtype)
    return np.array(value) if isinstance(value, np.ndarray | jax.Array) else value


def _nnx(name: str, module: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Functional:
    from flax import nnx

    structure, parameters, state = nnx.split(module, nnx.Param, ...)

    def fresh() -> Any:  # a call leaves its tracers in the state, and cannot change its dtypes
        with handlers.block():
            return nnx_module(name, nnx.merge(structure, parameters, widened(state)))

    return Functional(fresh().args[0], lambda tree, *args: fresh().func(tree, *args, **kwargs))


def _equinox(name: str, module: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Functional:
    import equinox

    parameters, static = equinox.partition(module, equinox.is_inexact_array)

    def renewed(value: Any) -> Any:  # a state can be used once, and cannot change its dtypes
        is_state = isinstance(value, equinox.nn.State)
        return jax.tree.map(_in_working_precision, value) if is_state else value

    def call(tree: Any, *args: Any) -> Any:
        options = {key: renewed(value) for key, value in kwargs.items()}
        return equinox.combine(tree, static)(*map(renewed, args), **options)

    return Functional(parameters, call)


def _in_working_precision(leaf: Any) -> Any:
    return leaf + 0 if getattr(leaf, "weak_type", False) else widened(leaf)
