"""Running a model's graph with facts as values."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from bnnprior.graph.model import Graph
from bnnprior.graph.nodes import Node, is_key, random_operands, walk
from bnnprior.tails.rules import intervals
from bnnprior.tails.rules.arrays import ArrayFact, Elements, by_sign, combine, derived
from bnnprior.tails.rules.elementwise import Composition
from bnnprior.tails.rules.fact import Unknown
from bnnprior.tails.rules.intervals import Interval
from bnnprior.tails.rules.monomials import Sizes
from bnnprior.tails.rules.sources import Sources, of_mask, sources_of
from bnnprior.tails.rules.spellings import spelt_out
from bnnprior.tails.rules.steps.priors import expansion
from bnnprior.tails.rules.steps.table import RULES, UserRule

_UNKNOWN = {
    "key": "no rule for 'prng_key', randomness that is not a sample site",
    "scan": "no rule for a 'scan' this long",
}


class Interpreter:
    """Call it with a node for what is proved of it. It raises `Unknown` where there is none."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._names = {site.node: site.name for site in reversed(graph.units)}
        self._facts: dict[Node, ArrayFact | Unknown] = {}
        self._sources: dict[Node, Sources] = {}
        # An elementwise function of one random array, its root, is read as a whole.
        self._chains: dict[Node, tuple[Node, Elements[Composition]]] = {}
        self._affine: set[Node] = set()
        self._meanings: dict[Node, Node] = {}
        self.sizes = Sizes(self)

    def __call__(self, node: Node) -> ArrayFact:
        """The node's fact for use in a later step, where a site goes by its name."""
        fact = self.derivation(node)
        if node not in self._names:
            return fact
        named = fact.elements.map(
            lambda kind: kind if kind.is_zero else kind.named(self._names[node])
        )
        return replace(fact, elements=named)

    def derivation(self, node: Node) -> ArrayFact:
        self._reach(node)
        if node not in self._facts:
            try:
                self._facts[node] = (
                    self.sizes.tightened(node, partial(self._of_chain, node))
                    if node.is_random
                    else ArrayFact.of_constant(node.compact)
                )
            except Unknown as unknown:
                self._facts[node] = unknown
        if isinstance(fact := self._facts[node], Unknown):
            raise Unknown(str(fact))
        return fact

    def sources(self, node: Node) -> Sources:
        self._reach(node)
        return self._sources.get(node, Sources())

    def independent(self, first: Node, second: Node) -> bool:
        return self.sources(first).independent_of(self.sources(second))

    def meaning(self, node: Node) -> Node | None:
        """What a latent site, or an operation that is spelt out, is read as."""
        self._reach(node)
        return self._meanings.get(node)

    def operands(self, node: Node) -> tuple[Node, ...]:
        """A node's operands as it is read. A constant has none, unless it is a key."""
        if meaning := self.meaning(node):
            return (meaning,)
        return node.inputs if node.is_random or is_key(node.dtype) else ()

    def steps(self, unit: Node) -> list[Node]:
        """The unit and all that it is read from, operands first."""
        done: dict[Node, None] = {}
        pending = [unit]
        while pending:
            if missing := [each for each in self.operands(pending[-1]) if each not in done]:
                pending += missing
            else:
                done[pending.pop()] = None
        return list(done)

    def _reach(self, node: Node) -> None:
        """Visit what it is computed from, in order, so that a deep network does not recurse."""
        if node.is_random and node not in self._sources:
            walk([node], lambda step, _: self._visit(step), self._sources, random_operands)

    def _visit(self, node: Node) -> Sources:
        if not node.is_random:
            return Sources()
        if node.op == "sample":
            self._meanings[node] = expansion(self.graph.sites[node.params["site"]])
            self._copy(node, self._meanings[node])
            return self._sources[node]
        self._sources[node] = sources_of(node, [*map(self.sources, node.inputs)])
        try:
            self._evaluate(node)
        except Unknown as unknown:
            self._facts[node] = Unknown(str(unknown))
        return self._sources[node]

    def _copy(self, node: Node, original: Node) -> None:
        self._sources[node] = self.sources(original)
        if original in self._chains and (node not in self._names or original not in self._affine):
            self._chains[node] = self._chains[original]
        if original in self._affine or original not in self._chains:
            try:
                fact = self(original)
            except Unknown as unknown:
                self._facts[node] = Unknown(str(unknown))
            else:
                self._facts[node] = fact
                self._affine.add(node)
                if node not in self._chains:
                    self._start(node, fact)

    def _evaluate(self, node: Node) -> None:
        for name, operands in reversed(node.calls.items()):
            if rule := RULES.get(f"{name}()"):
                if name == "_bernoulli":
                    self._sources[node] = of_mask(operands[0]) | self.sources(operands[1]).mixed
                return self._start(node, rule(derived(name, node.shape, operands), self))
        if not isinstance(RULES.get(node.op), UserRule) and (meaning := spelt_out(node)):
            self._meanings[node] = meaning
            return self._copy(node, meaning)
        if node.is_copy:
            return self._copy(node, node.inputs[0])
        random = [operand for operand in node.inputs if operand.is_random]
        roots = {self._chains[each][0] if each in self._chains else None for each in random}
        chained = node.op in intervals.OPERATIONS and len(roots) == 1 and None not in roots
        if chained and not isinstance(RULES.get(node.op), UserRule):
            return self._continue(node, random)
        if node.op not in RULES:
            if node.op not in ("scan", "while", "cond"):  # named before the keys that feed them
                for operand in random:
                    self(operand)
            raise Unknown(_UNKNOWN.get(node.op, f"no rule for '{node.op}'"))
        return self._start(node, self.sizes.tightened(node, partial(RULES[node.op], node, self)))

    def _start(self, node: Node, fact: ArrayFact) -> None:
        self._facts[node] = fact
        self._affine.add(node)
        self._chains[node] = node, self(node).elements.map(Composition.start)

    def _continue(self, node: Node, random: list[Node]) -> None:
        for constant in node.inputs if node.op != "select_n" else ():
            if not constant.is_random and np.isnan(constant.compact).any():
                self(constant)  # which says so
        operands = [
            self._chains[operand][1]
            if operand.is_random
            else by_sign(operand.compact).map(lambda limits: Interval(*limits))
            for operand in node.inputs
        ]
        root = self._chains[random[0]][0]
        self._chains[node] = root, combine(partial(Composition.after, node), *operands)
        is_affine = node.op in ("add", "sub", "mul", "neg") or (
            node.op == "div" and random[0] is node.inputs[0]
        )
        if is_affine and len(random) == 1 and random[0] in self._affine:
            # Only the rules know what a constant scale or shift leaves of the joint facts.
            with suppress(Unknown):
                fact = replace(RULES[node.op](node, self), elements=self._of_chain(node).elements)
                self._facts[node] = fact
                self._affine.add(node)
                if node in self._names:
                    self._start(node, fact)

    def _of_chain(self, node: Node) -> ArrayFact:
        root, chains = self._chains[node]
        return ArrayFact(chains.map(Composition.fact), replace(self(root).joint, spread=None))
