"""`apply_module`."""

from collections import OrderedDict
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
from numpyro import handlers

from bnnprior.graph.flatten import Flattened, sample_node
from bnnprior.graph.layers import find_layers
from bnnprior.graph.nodes import Node, evaluate
from bnnprior.modules.frameworks import functional
from bnnprior.modules.patterns import Priors, priors_for
from bnnprior.nn.layers import as_one_event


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
    """
    example = jax.tree.map(lambda batch: batch[0], args) if vmap else args
    net = functional(name, module, example, kwargs)
    # Empty, so that SVI has nothing to train. Saved parameters that hold a tree here are used.
    saved = numpyro.param(f"{name}$params", {})
    fixed = _by_name(net.parameters) | _by_name(jax.lax.stop_gradient(saved))
    shapes = {path: jnp.shape(leaf) for path, leaf in _by_name(net.parameters).items()}
    weights = {
        path: numpyro.sample(f"{name}/{path}", as_one_event(f"{name}/{path}", chosen, shapes[path]))
        for path, chosen in priors_for(name, shapes, prior).items()
    }

    def run(weights: Mapping[str, Any], *args: Any) -> Any:
        leaves = [weights[path] if path in weights else fixed[path] for path in shapes]
        parameters = jax.tree.unflatten(jax.tree.structure(net.parameters), leaves)
        return net.call(parameters, *args)

    def layers(*args: Any) -> Any:  # inside the map, so that each has its batch axis first
        return OrderedDict(_hidden_units(handlers.block(lambda w: run(w, *args)), weights))

    mapped: Any = partial(jax.vmap, axis_name="batch") if vmap else lambda function: function
    for layer, units in mapped(layers)(*args).items():
        numpyro.deterministic(f"{name}/{layer}", units)
    return mapped(partial(run, weights))(*args)


def _by_name(parameters: Any) -> dict[str, Any]:
    """The leaves under the names that NumPyro gives them."""

    def part(key: Any) -> str:
        return f".{key.key}" if isinstance(key, jax.tree_util.DictKey) else str(key)

    leaves = jax.tree.leaves_with_path(parameters)
    return {"".join(map(part, path)).lstrip("."): leaf for path, leaf in leaves}


def _hidden_units(run: Callable[..., Any], weights: dict[str, Any]) -> dict[str, jax.Array]:
    """Read off the graph, which serves all frameworks alike, and inside their scans and vmaps."""
    names = sorted(weights)  # the order in which JAX flattens a dict
    arguments = [
        sample_node(
            name, Node("literal", jnp.shape(weights[name]), dtype=jnp.result_type(weights[name]))
        )
        for name in names
    ]
    graph = Flattened(jax.make_jaxpr(run)(weights), arguments, {})
    layers = find_layers(graph.nodes, dict(zip(arguments, names, strict=True)), _layer_name)
    return dict(zip(layers, evaluate(list(layers.values()), weights), strict=True))


def _layer_name(weight: str) -> str:
    owner, _, own = weight.rpartition(".")
    return owner if owner and own in ("kernel", "weight") else f"{weight}_units"
