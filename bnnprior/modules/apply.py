"""`apply_module`: a module's parameters get their priors by name or pattern."""

import inspect
import re
import warnings
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from numpyro import handlers

from bnnprior.graph.flatten import Flattened, sample_node
from bnnprior.graph.last_steps import with_last_steps
from bnnprior.graph.layers import FoundLayer, find_layers
from bnnprior.graph.nodes import Node, evaluate
from bnnprior.graph.primitives import in_plain_primitives
from bnnprior.modules.frameworks import functional
from bnnprior.nn.layers import GAINS, check_prior, check_scaling, scaled_prior
from bnnprior.priors.scaling import RESCALED

Shape = tuple[int, ...]
Choice: TypeAlias = dist.Distribution | Callable[[str, Shape], dist.Distribution | None] | None
Priors: TypeAlias = Choice | Mapping[str, Choice]


def apply_module(
    name: str, module: Any, *args: Any, prior: Priors, vmap: bool = False, **kwargs: Any
) -> Any:
    """Call a Flax linen, Flax NNX or Equinox module with sampled parameters; return its output.

    The parameters are sites such as `{name}/Dense_0.kernel`. Each layer's pre-activations are
    recorded as a site such as `{name}/Dense_0`, in the order of execution.

    Args:
        module: An instance. `*args` and `**kwargs` go to its call.
        prior: One for all parameters, or a dict by name or by pattern, such as `"*.bias"`. A prior
            is a distribution, a function of the name and shape that returns one, or None to keep
            the initial value, which no fit changes.
        vmap: Map the module over the first axis of `args`, as an Equinox module needs for a batch.
            That axis has the name `"batch"`.
        **kwargs: For the module's call. But `scaling="he"` or `"lecun"` rescales the prior of each
            layer's weight, as in `dense`, unless that call has a keyword of this name.
    """
    scaling = None if _wants_scaling(module, kwargs) else kwargs.pop("scaling", None)
    check_scaling(scaling)
    example = jax.tree.map(lambda batch: batch[0], args) if vmap else args
    net = functional(name, module, example, kwargs)
    # Empty, so that SVI has nothing to train. Saved parameters that hold a tree here are used.
    saved = numpyro.param(f"{name}$params", {})
    fixed = _by_name(net.parameters) | _by_name(jax.lax.stop_gradient(saved))
    shapes = {path: jnp.shape(leaf) for path, leaf in _by_name(net.parameters).items()}
    priors = priors_for(name, shapes, prior)

    def run(weights: Mapping[str, Any], *args: Any) -> Any:
        leaves = [weights[path] if path in weights else fixed[path] for path in shapes]
        parameters = jax.tree.unflatten(jax.tree.structure(net.parameters), leaves)
        return net.call(parameters, *args)

    fan_ins = {}
    if scaling is not None:
        initial = {path: fixed[path] for path in priors}
        found = _layers(handlers.block(lambda w: run(w, *example)), initial)
        fan_ins = {layer.weight_site: layer.fan_in for layer in reversed(found.values())}
    weights = {}
    for path, chosen in priors.items():
        site, own = f"{name}/{path}", scaling if path in fan_ins else None
        law = scaled_prior(site, chosen, shapes[path], fan_ins.get(path, 1), own)
        weights[path] = numpyro.sample(site, law, infer={RESCALED: own is not None})

    def layers(*args: Any) -> Any:  # inside the map, so that each has its batch axis first
        found = _layers(handlers.block(lambda w: run(w, *args)), weights)
        units = evaluate([layer.units for layer in found.values()], weights)
        return OrderedDict(zip(found, units, strict=True))

    mapped: Any = partial(jax.vmap, axis_name="batch") if vmap else lambda function: function
    output = mapped(partial(run, weights))(*args)  # first, so that the graph keeps its loops
    for layer, units in mapped(layers)(*args).items():
        numpyro.deterministic(f"{name}/{layer}", units)
    return output


def _wants_scaling(module: Any, kwargs: Mapping[str, Any]) -> bool:
    """Whether its call names that keyword, or takes any and the value is none of ours."""
    if "scaling" not in kwargs:
        return False
    method = kwargs.get("method") or "__call__"
    method = getattr(module, method, None) if isinstance(method, str) else method
    parameters = inspect.signature(method).parameters if callable(method) else {}
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    is_ours = isinstance(value := kwargs["scaling"], str | None) and value in (*GAINS, None)
    return "scaling" in parameters or (takes_any and not is_ours)


def _by_name(parameters: Any) -> dict[str, Any]:
    """The leaves under the names that NumPyro gives them."""

    def part(key: Any) -> str:
        return f".{key.key}" if isinstance(key, jax.tree_util.DictKey) else str(key)

    leaves = jax.tree.leaves_with_path(parameters)
    return {"".join(map(part, path)).lstrip("."): leaf for path, leaf in leaves}


def _layers(run: Callable[..., Any], weights: dict[str, Any]) -> dict[str, FoundLayer]:
    """Read off the graph, which serves all frameworks alike, and inside their scans and vmaps."""
    names = sorted(weights)  # the order in which JAX flattens a dict
    arguments = [
        sample_node(
            name, Node("literal", jnp.shape(weights[name]), dtype=jnp.result_type(weights[name]))
        )
        for name in names
    ]
    jaxpr = in_plain_primitives(jax.make_jaxpr(run)(weights))
    graph = Flattened(with_last_steps(jaxpr), arguments, {})
    return find_layers(
        graph.nodes,
        dict(zip(arguments, names, strict=True)),
        _layer_name,
        lambda node: node.is_product,
    )


def _layer_name(weight: str) -> str:
    owner, _, own = weight.rpartition(".")
    return owner if owner and own in ("kernel", "weight") else f"{weight}_units"


def priors_for(
    module: str, shapes: Mapping[str, Shape], priors: Priors
) -> dict[str, dist.Distribution]:
    """A parameter takes the entry of its own name, or else of the first pattern that it matches."""
    table = priors if isinstance(priors, Mapping) else {"*": priors}
    patterns = {name: [pattern for pattern in table if _matches(pattern, name)] for name in shapes}
    used = {name: name if name in table else found[0] for name, found in patterns.items() if found}
    for pattern in table:
        if pattern not in used.values():
            hidden = any(pattern in found for found in patterns.values())
            trouble = "only parameters that an earlier one took" if hidden else "no parameter"
            raise ValueError(
                f"The pattern {pattern!r} matches {trouble} in {module!r}. A * stands for any "
                f"text, and the parameters are: {_listed(list(shapes))}."
            )
    if missing := [name for name in shapes if name not in used]:
        warnings.warn(
            f"These parameters of {module!r} have no prior, and keep their initial values: "
            f"{_listed(missing)}. If you mean that, give them the prior None.",
            stacklevel=3,
        )
    chosen = {}
    for name, pattern in used.items():
        prior = table[pattern]
        if callable(prior) and not isinstance(prior, dist.Distribution | type):
            prior = prior(name, shapes[name])
        if prior is not None:
            check_prior(f"The prior of {name!r}", prior)
            chosen[name] = prior
    return chosen


def _matches(pattern: str, name: str) -> bool:
    # Not fnmatch: Equinox's names have brackets.
    return re.fullmatch(".*".join(map(re.escape, str(pattern).split("*"))), name) is not None


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names) or "none"
