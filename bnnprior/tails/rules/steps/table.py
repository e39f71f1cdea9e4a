"""Every rule, by the operation that it covers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

from bnnprior.findings import Finding
from bnnprior.graph.nodes import Node
from bnnprior.graph.operations import OPERATIONS, Operation
from bnnprior.priors.tail import Tail
from bnnprior.tails.rules import algebra
from bnnprior.tails.rules.arrays import ArrayFact, Reader, Rule
from bnnprior.tails.rules.fact import Derivation, Fact
from bnnprior.tails.rules.steps import (
    arithmetic,
    cosines,
    exponentials,
    movement,
    normalisation,
    priors,
    products,
    reductions,
)


def _of_its_kind(operation: Operation) -> Rule | None:
    if operation.kind == "movement":
        return movement.move
    if operation.kind == "ordering":
        return arithmetic.reordered
    if operation.compares:
        return arithmetic.comparison
    if not (operation.is_sum or operation.is_extreme):
        return None
    if operation.along is None:
        return reductions.scattered
    return reductions.total if operation.is_sum else reductions.extreme


# A name is that of a JAX primitive or, with "()", of a jitted function.
_NAMES: dict[str, Rule] = {
    "draw": priors.draw,
    "given": lambda node, _: node.params["fact"],
    "enclosure": lambda node, _: ArrayFact.of_enclosure(node.params["low"], node.params["high"]),
    "dot_general": products.dot,
    "conv_general_dilated": products.convolution,
    "add add_any sub": arithmetic.add,
    "neg": arithmetic.negate,
    "mul": cosines.or_else(normalisation.or_else(arithmetic.multiply)),
    "div": cosines.or_else(normalisation.or_else(arithmetic.divide)),
    "max min": arithmetic.extreme,
    "reduce_sum": exponentials.or_else(reductions.total),
    "select_n": arithmetic.select,
    "and or reduce_and reduce_or": arithmetic.logical,
    "is_finite": arithmetic.is_finite,
    "argmax argmin": arithmetic.position,
    "log_softmax()": normalisation.log_softmax,
    "_bernoulli()": arithmetic.bernoulli,
}
RULES = {name: rule for name, each in OPERATIONS.items() if (rule := _of_its_kind(each))}
RULES |= {name: rule for names, rule in _NAMES.items() for name in names.split()}

Function = TypeVar("Function", bound=Callable[..., Tail])


@dataclass(frozen=True)
class UserRule:
    name: str
    function: Callable[..., Tail]

    def __call__(self, node: Node, read: Reader) -> ArrayFact:
        facts = [whole(read(operand)) for operand in node.inputs]
        result = self.function(*(fact.tail("both") for fact in facts))
        tail = priors.checked(result, "tail_rule", f"'{self.name}'")
        quoted = " and ".join(fact.quoted for fact in facts if fact.derivation)
        fact = Fact(priors.of_tail(tail, "left"), priors.of_tail(tail, "right"))
        doubt = algebra.doubt_of(facts, Finding("bound.user_rule", name=self.name))
        derivation = Derivation(f"'{self.name}' of {quoted}")
        return ArrayFact.all(replace(fact, derivation=derivation, doubt=doubt))


def whole(fact: ArrayFact) -> Fact:
    """What holds for every element."""
    doubt = Finding("bound.zero_elements" if fact.has_zeros else "bound.other_elements")
    return algebra.any_of(fact.elements.kinds, doubt, blindly=True)


def tail_rule(name: str) -> Callable[[Function], Function]:
    """A decorator that teaches `predict_tails` an operation, or replaces the rule for one.

    The function gets a `Tail` for each operand, and returns the result's. An exact one is taken
    to hold for every element and, unless it names a `side`, on both sides.

    Args:
        name: That of a JAX primitive, as an `unknown` reason quotes it, or of a function that is
            wrapped in `jax.jit` and returns one array.
    """
    if not isinstance(name, str):
        raise TypeError(f'tail_rule needs a name, as in @tail_rule("my_op"); got {name!r}.')

    def register(function: Function) -> Function:
        RULES[name] = RULES[f"{name}()"] = UserRule(name, function)
        return function

    return register
