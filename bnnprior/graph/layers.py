"""Finding a model's layers in its graph: products with a weight, and look-ups in one."""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bnnprior.graph.axes import terms_in
from bnnprior.graph.nodes import KEY, Node

# Past these it is a recurrent cell: the uses of one weight, and those of all parts of one site.
_MOST_USES, _MOST_PARTS = 4, 64


class FoundLayer(NamedTuple):
    """`units` are the pre-activations: the `product` of inputs and `weight`, and any `bias`.

    An embedding's product is a look-up, and its inputs are the indices.
    """

    product: Node
    weight: Node
    units: Node
    bias: Node | None

    @property
    def inputs(self) -> Node:
        return self.product.inputs[self.product.inputs[0] is self.weight]

    @property
    def is_embedding(self) -> bool:
        return self.product.op == "gather"

    @property
    def fan_in(self) -> int:
        """The number of inputs to one unit: 1 for a look-up, or for a layer on one feature."""
        return terms_in(self.product) if self.product.is_product else 1

    def channel_axis(self, node: Node) -> int | None:
        """The axis of the weights' outputs, in a later array that has them at many positions."""
        if self.product.op == "conv_general_dilated":
            axis = self.product.params["dimension_numbers"][2][1]
        elif self.product.op == "dot_general" and self.product.inputs[1] is self.weight:
            axis = len(self.product.shape) - 1
        else:
            return None
        keeps_axes = len(node.shape) == len(self.product.shape) > 2
        return axis if keeps_axes and node.shape[axis] == self.product.shape[axis] else None

    @property
    def weight_site(self) -> str:
        return _latent_site(self.weight)

    @property
    def bias_site(self) -> str | None:
        return _latent_site(self.bias) if self.bias and self.bias.sources - {KEY} else None


def consumers_in(nodes: Iterable[Node]) -> dict[Node, list[Node]]:
    consumers = defaultdict(list)
    for node in nodes:
        for operand in dict.fromkeys(node.inputs):
            consumers[operand].append(node)
    return consumers


def is_layer(node: Node) -> bool:
    """Whether it is one if a weight is its operand. A look-up must take whole rows of a matrix."""
    if node.op != "gather":
        return node.is_product
    table, indices = node.inputs
    is_matrix = len(table.shape) == 2 and min(table.shape) > 1 and table.sources > indices.sources
    return is_matrix and sorted(node.params["slice_sizes"]) in ([1, n] for n in table.shape)


def may_hold_a_layer(node: Node) -> bool:
    return node.is_product or node.op == "scan"


def find_layers(
    nodes: Sequence[Node],
    sites: Mapping[Node, str],
    label: Callable[[str], str],
    is_product: Callable[[Node], bool],
) -> dict[str, FoundLayer]:
    """The layers, in the order of execution.

    Args:
        sites: The names of those nodes that have one.
        label: From a weight's name to its layer's. Layers that share one are numbered from 1.
            An embedding whose table is also multiplied with is `{weight}_rows`.
    """
    consumers = consumers_in(nodes)
    steps: dict[Node, int] = {}  # for what may be a weight: its distance from a latent site
    products = []
    for node in nodes:
        weights = [operand for operand in node.inputs if operand in steps]
        others = [operand for operand in node.inputs if operand not in steps]
        weighs = is_product(node) and bool(weights)
        if weighs and any(map(_is_cholesky, others)) and _makes_weights(node, consumers):
            weighs = False
        if weighs and (others or weights[0].sources.isdisjoint(weights[1].sources)):
            weight = min(weights[::-1], key=steps.__getitem__)
            products.append((sites[_nearest(weight, sites)], node, weight))
        meets_data = (weighs and others) or node.op in ("gather", "scan")
        if node.op == "sample":
            steps[node] = 0
        elif weights and not meets_data and not any(each.sources - {KEY} for each in others):
            steps[node] = 1 + max(map(steps.__getitem__, weights))
    multiplied = {site for site, node, _ in products if node.op != "gather"}
    products = [
        (f"{site}_rows" if node.op == "gather" and site in multiplied else label(site), node, w)
        for site, node, w in products
    ]
    uses, seen = Counter(name for name, *_ in products), Counter[str]()
    layers = {}
    for name, node, weight in products:
        seen[name] += 1
        unique = f"{name}_{seen[name]}" if uses[name] > 1 else name
        layers[unique] = FoundLayer(node, weight, *_with_bias(node, consumers, steps))
    return layers


def without_earlier_steps(layers: Mapping[str, FoundLayer]) -> dict[str, FoundLayer]:
    """A recurrent cell counts once, at its last step."""
    uses = Counter(layer.weight for layer in layers.values())
    parts = Counter(layer.weight_site for layer in layers.values())
    last = {*last_uses(layers)}
    last |= {*{at.weight: n for n, at in layers.items() if uses[at.weight] > _MOST_USES}.values()}
    return {
        name: at
        for name, at in layers.items()
        if name in last or (uses[at.weight] <= _MOST_USES and parts[at.weight_site] <= _MOST_PARTS)
    }


def last_uses(layers: Mapping[str, FoundLayer]) -> list[str]:
    """The names of the layers that are the last to use their weights."""
    return [*{layer.weight_site: name for name, layer in layers.items()}.values()]


def owner_of(node: Node, layers: Mapping[Node, str]) -> str | None:
    """The layer of which this is only a reshaped, shifted or scaled copy."""
    while node not in layers:
        random = [each for each in node.inputs if each.is_random]
        if node.op == "add":  # a bias is smaller than the units
            random = [each for each in random if each.size == node.size]
        is_linear = node.op in ("add", "sub", "mul", "neg", "slice") or node.only_reshapes
        divides = node.op == "div" and not node.inputs[1].is_random
        if not (is_linear or divides) or len(random) != 1 or random[0].size != node.size:
            return None
        node = random[0]
    return layers[node]


def _is_cholesky(node: Node) -> bool:
    """Whether it looks like a constant factor that correlates weights."""
    if node.is_random or len(node.shape) != 2 or not 1 < node.shape[0] == node.shape[1]:
        return False
    factor = node.constant
    return any(np.tril(m, -1).any() and not np.triu(m, 1).any() for m in (factor, factor.T))


def _makes_weights(node: Node, consumers: Mapping[Node, list[Node]]) -> bool:
    """Whether it goes on, only shifted or reshaped, to a product that has no other weight."""
    for after in consumers[node]:
        if after.is_product and all(operand.op != "sample" for operand in after.inputs):
            return True
        passes = after.op in ("add", "mul", "div") or after.only_reshapes
        if passes and _makes_weights(after, consumers):
            return True
    return False


def _nearest(weight: Node, sites: Container[Node] = ()) -> Node:
    """The first of these sites, or else the latent one, back along the largest operands."""
    while weight not in sites and weight.op != "sample":
        random = [operand for operand in weight.inputs if operand.sources - {KEY}]
        weight = max(random[::-1], key=lambda operand: operand.size)
    return weight


def _latent_site(weight: Node) -> str:
    return _nearest(weight).params["site"]


def _with_bias(
    product: Node, consumers: Mapping[Node, list[Node]], weights: Mapping[Node, int]
) -> tuple[Node, Node | None]:
    """Follow a product through reshaping and a constant scale to the bias, if there is one."""
    layer = node = product
    while len(consumers[node]) == 1:
        (after,) = consumers[node]
        others = [operand for operand in after.inputs if operand is not node]
        if after.op == "add" and all(each in weights or not each.is_random for each in others):
            return after, next(iter(others), None)
        scales = after.op == "mul" or (after.op == "div" and after.inputs[0] is node)
        if (scales and others and not others[0].is_random and others[0].size == 1) or (
            after.op == "squeeze" and layer is node
        ):
            layer = after
        elif not after.only_reshapes:
            break
        node = after
    return layer, None
