"""JAX's primitives that are more than a pure function which `vmap` can map over the draws.

Each is opened, rewritten, or refused by name. All others are run by JAX as they stand.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import DropVar, jaxprs_in_params
from jax.interpreters import ad, batching

from bnnprior.graph.equations import with_equations_replaced
from bnnprior.precision import float64

CALLS = frozenset(
    "call checkpoint closed_call composite custom_jvp_call custom_vjp_call eval_jaxpr jit remat2 "
    "xla_metadata_call".split()
)
PASSED_THROUGH = frozenset(
    "device_put layout_constraint optimization_barrier sharding_constraint".split()
)
OF_REFERENCES = frozenset("addupdate empty_ref free_ref freeze get new_ref swap".split())
REFUSED = {
    "io_callback": "its result may differ from call to call. If it does not, use pure_callback",
    "rng_uniform": "it is random without a key. Use numpyro.sample, or numpyro.prng_key",
} | dict.fromkeys(
    ["addupdate", "get", "swap"],
    "a jax.new_ref that is made outside the model carries values from one draw to the next. "
    "Make it inside the model, or pass an array",
)
_PARTLY_MAPPED = ("ffi_call", "pure_callback", "ragged_dot_general")
_APPLY, _LOOP = "scatter-apply", "custom_vmap_call"
_WITHOUT_GRADIENT = ("while", _APPLY, _LOOP)


def in_plain_primitives(jaxpr: Any) -> Any:
    """The same computation without references, and with every step open to `vmap`."""
    if not OF_REFERENCES.isdisjoint(operations_in(jaxpr)):
        # JAX has no public way to do this, so no other model depends on the import.
        from jax._src.state.discharge import discharge_state

        outside = [isinstance(each, jax.Ref) for each in jaxpr.consts]
        jaxpr = jaxpr if any(outside) else discharge_state(jaxpr)
    return with_equations_replaced(jaxpr, _swap)


def operations_in(jaxpr: Any) -> Iterator[str]:
    """The primitives' names, however deep they lie."""
    for equation in jaxpr.eqns:
        yield equation.primitive.name
        for inner in jaxprs_in_params(equation.params):
            yield from operations_in(inner)


def body_of(call: Any) -> Any:
    return call.params.get("call_jaxpr") or call.params["jaxpr"]


def name_of(equation: Any) -> str:
    """The primitive's, unless rules for that name would misread the equation."""
    name, params = equation.primitive.name, equation.params
    if name == "scatter" and params["update_jaxpr"] is not None:
        return _APPLY
    if name == _LOOP and (looped := params["call"].jaxpr.debug_info.func_name).startswith("<of "):
        return looped.removeprefix("<of ").removesuffix(">")
    return name


def bound(primitive: Any, operands: Sequence[Any], params: Any) -> list[Any]:
    """All that a primitive returns."""
    result = primitive.bind(*operands, **primitive.get_bind_params(params))
    return [*result] if primitive.multiple_results else [result]


def has_gradient(name: str, primitive: Any) -> bool:
    is_known = primitive in ad.primitive_jvps or name == "shard_map"
    return is_known and not {name, primitive.name} & {*_WITHOUT_GRADIENT}


def is_mapped(primitive: Any) -> bool:
    """Whether `vmap` takes it, whatever its operands."""
    if primitive.name in _PARTLY_MAPPED:
        return False
    return primitive in batching.fancy_primitive_batchers or primitive.name in {*CALLS, "shard_map"}


def _swap(equation: Any) -> Callable[..., Any] | None:
    name = equation.primitive.name
    is_read = any(not isinstance(variable, DropVar) for variable in equation.outvars)
    if name in REFUSED and (is_read or name in OF_REFERENCES):
        raise ValueError(f"The model's {name!r} cannot be analysed: {REFUSED[name]}.")
    if is_read and equation.invars and not is_mapped(equation.primitive):
        return _one_draw_at_a_time(equation)
    return None


def _one_draw_at_a_time(equation: Any) -> Callable[..., Any]:
    def run(*operands: jax.Array) -> Sequence[Any]:
        if equation.primitive.name == "pure_callback":
            return _called_back(equation, operands)
        return bound(equation.primitive, operands, equation.params)

    run.__name__ = f"<of {equation.primitive.name}>"
    looped = jax.custom_batching.sequential_vmap(run)
    return lambda *operands: looped(*jax.lax.stop_gradient(operands))


def _called_back(equation: Any, operands: Sequence[jax.Array]) -> list[jax.Array]:
    """Values travel as 32-bit words: JAX calls back on a thread on which float64 may be off."""
    given, wanted = ([atom.aval for atom in side] for side in (equation.invars, equation.outvars))

    def as_words(value: Any) -> Any:
        return value[..., None].view(np.uint32) if value.dtype.itemsize >= 8 else value

    def restored(words: Any, like: Any) -> Any:
        return words.view(like.dtype)[..., 0] if like.dtype.itemsize >= 8 else words

    def on_host(*words: Any) -> list[np.ndarray]:
        with float64():
            results = equation.params["callback"](*map(restored, map(np.array, words), given))
        return [as_words(np.array(r, like.dtype)) for r, like in zip(results, wanted, strict=True)]

    shapes = [jax.eval_shape(as_words, like) for like in wanted]
    words = jax.pure_callback(on_host, shapes, *(as_words(jnp.asarray(x)) for x in operands))
    return [*map(restored, words, wanted)]
