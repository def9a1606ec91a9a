"""A region as terms, forward and backward. It knows no target.

The backward pass is the IR's own derivative of the region, lowered like the forward one.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from blueprint.ir import build, ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import Value, walk
from blueprint.ir.patterns import aggregator, is_fixed
from blueprint.ir.reverse import backpropagate
from blueprint.ir.traits import Reads
from blueprint.kernels import terms as t
from blueprint.kernels.limits import Limits
from blueprint.kernels.lowerer import Lowerer, depending_on, reads_of
from blueprint.kernels.lowering import Components
from blueprint.kernels.operations import Attend
from blueprint.kernels.prepare import weighed_values
from blueprint.kernels.reductions import Reduction
from blueprint.kernels.regions import Region
from blueprint.kernels.terms import Storage, Store, Term, formula


@dataclass(frozen=True)
class Kernel:
    """The forward pass is `start`, `step`, `merge` and `finish`, as in a `Reduction`. Without
    states it is `step` alone. It fills `outputs` and `saved`.

    The backward pass first runs `prepare` for each receiver. `gradients` has, for each read of an
    input, the terms that each pair adds to the gradient at that place.
    """

    inputs: tuple[Storage, ...]
    outputs: tuple[Storage, ...]
    saved: tuple[Storage, ...]
    start: tuple[Store, ...]
    step: tuple[Store, ...]
    merge: tuple[Store, ...]
    finish: tuple[Store, ...]
    prepare: tuple[Store, ...]
    gradients: tuple[tuple[Term, tuple[Term, ...]], ...]
    varying: tuple[Storage, ...]  # the inputs that may need a gradient
    fixed: tuple[int, ...]  # the outputs that have no gradient
    extremes: tuple[Storage, ...]  # the states of `max` and `min`
    tops: tuple[Storage, ...]  # those with a softmax's top score

    @cached_property
    def keeps(self) -> tuple[int, ...]:
        return kept_results((*self.outputs, *self.saved), self.prepare, self.gradients)


def kept_results(
    results: Sequence[Storage],
    stores: Sequence[Store],
    gradients: Sequence[tuple[Term, Sequence[Term]]],
) -> tuple[int, ...]:
    """The numbers of the results that a backward pass of these stores and gradients reads."""
    roots = [*(x.value for x in stores), *(x for _, own in gradients for x in own)]
    needed = {x.storage for x in t.reads_in(roots)}
    return tuple(n for n, x in enumerate(results) if x in needed)


def gradient_of(storage: Storage) -> Storage:
    return Storage(f"d_{storage.name}", storage.rows, storage.width)


def gradient_at(read: Term) -> Term:
    storage, end, offset = read.detail
    return t.read(gradient_of(storage), end, offset, read.width)


def _with_attention(region: Region) -> list[Value]:
    """The results, with each softmax moved from a message into the aggregate that it weighs."""
    weighed = weighed_values(region.values)

    def unweighed(x: Value) -> Value:
        if x not in weighed:
            return x
        if weighed[x] is x:
            return build.literal(1)
        args = [unweighed(arg) for arg in x.args]
        if isinstance(x.op, pw.Pointwise):
            return build.pointwise(x.op, *args)
        return x.op(*args) if args[0].width > 1 else args[0]

    def attending(result: Value) -> Value:
        how = aggregator(result)
        if how is None or (message := result.args[0]) not in weighed:
            return result
        rest = build.tile(unweighed(message), message.width // unweighed(message).width)
        rest = build.with_components(build.to_site(rest, message.site), message.rep)
        return Attend(how)(rest, region.relation, weighed[message].args[0])

    return [attending(result) for result in region.results]


class _Builder(Lowerer):
    def __init__(self, region: Region, limits: Limits) -> None:
        super().__init__(region, limits)
        self.reduction, self.results = Reduction(), _with_attention(region)
        self.saved: dict[Term, Term] = {}
        self.prepare: dict[Term, Term] = {}
        # What the forward pass finds out on the way, by the aggregator and the pairs' values.
        self.statistics: dict[tuple[str, Value], list[tuple[Term, ...]]] = {}

    def _save(self, x: Term) -> Term:
        """A receiver's final state, kept for the backward pass."""
        if x not in self.saved:
            self.saved[x] = t.read(Storage(f"saved{len(self.saved)}", "node", x.width), "i")
            self.reduction.finish.append(Store(self.saved[x], x))
        return self.saved[x]

    def _prepared(self, x: Term) -> Term:
        """A function of the receiver alone, worked out once for all of its pairs."""
        if x.op == "read":
            return x
        if x not in self.prepare:
            self.prepare[x] = t.read(Storage(f"ready{len(self.prepare)}", "node", x.width), "i")
        return self.prepare[x]

    def _from_statistics(self, x: Value) -> Components:
        """In the backward pass, what reads all of a receiver's pairs was found going forward."""
        op = x.op
        if isinstance(op, ops.Degree):
            return [self._save(self.reduction.count())]
        own = x.args[0]
        if isinstance(own.op, ops.IsExtreme):
            return [self._save(ties) for _, ties in self.statistics[own.op.how, own.args[0]]]
        if isinstance(op, ops.IsExtreme):
            bests = (best for best, _ in self.statistics[op.how, own])
            return [t.apply(pw.EQ, *pair) for pair in zip(self.terms[own], bests, strict=True)]
        if isinstance(op, ops.Centred):
            text, found = "x - a - b", self.statistics["std", own]
        else:
            text, found = "exp(x - a) * b", [self.reduction.normaliser(y) for y in self.terms[own]]
        return [
            formula(text, x=term, a=self._save(a), b=self._save(b))
            for term, (a, b) in zip(self.terms[own], found, strict=True)
        ]

    def _lower_one(self, x: Value) -> Components:
        op = x.op
        if isinstance(op, ops.Gather) and x.args[0] in self.inputs:
            return reads_of(self.inputs[x.args[0]], x.rep.size, op.end)
        if isinstance(op, ops.Gather):
            return [self._prepared(term) for term in self.terms[x.args[0]]]
        if op.reads is Reads.NEIGHBORS:
            return self._from_statistics(x)
        return super()._lower_one(x)

    def _aggregated(self, result: Value, outputs: Components) -> Components:
        op, message, reduction = result.op, result.args[0], self.reduction
        assert isinstance(op, ops.Reduce | Attend)
        terms = self.lowered(message)
        if op.how == "std":
            found = [reduction.deviation(x) for x in terms]
            self.statistics["std", message] = [(first, mean) for _, first, mean in found]
            return [deviation for deviation, _, _ in found]
        if op.how in ("max", "min"):
            bests, ties = zip(*(reduction.extreme(op.how, x) for x in terms), strict=True)
            self.statistics[op.how, message] = list(zip(outputs, ties, strict=True))
            return list(bests)
        if isinstance(op, Attend):
            scores = self.lowered(result.args[2])
            sums = [reduction.attend(scores[n % len(scores)], x) for n, x in enumerate(terms)]
        else:
            sums = [reduction.sum(x) for x in terms]
        return sums if op.how == "sum" else [t.apply(pw.DIV, x, reduction.count()) for x in sums]

    def forward(self, values: Sequence[Value]) -> None:
        reduction = self.reduction
        reduction.step += self.faults(values)
        for result, storage in zip(self.results, self.outputs, strict=True):
            outputs = reads_of(storage, result.rep.size)
            if storage.rows == "edge":
                reduction.step += map(Store, outputs, self.lowered(result))
            else:
                reduction.finish += map(Store, outputs, self._aggregated(result, outputs))
                self.terms[result] = outputs

    def backward(self, values: Sequence[Value], varying: Sequence[Value]) -> dict[Term, list[Term]]:
        # A gather is a leaf: adding up its gradient at either end is for the target to schedule.
        leaves = [x for x in varying if not self.inputs[x].is_on_nodes]
        leaves += [x for x in values if isinstance(x.op, ops.Gather) and x.args[0] in varying]
        seeds = []
        for number, (result, storage) in enumerate(zip(self.results, self.outputs, strict=True)):
            seeds.append((result, self.seed(number, result, gradient_of(storage))))
        return self.shares(backpropagate(depending_on(leaves, values), seeds, leaves))


def kernel_of(region: Region, limits: Limits) -> Kernel:
    builder = _Builder(region, limits)
    values = walk(builder.results, stop=lambda x: x in builder.inputs or not x.width)
    varying = [x for x in region.inputs if not is_fixed(x)]
    builder.forward(values)
    gradients, reduction = builder.backward(values, varying), builder.reduction
    return Kernel(
        tuple(builder.inputs.values()),
        tuple(builder.outputs),
        tuple(x.storage for x in builder.saved.values()),
        tuple(reduction.start),
        tuple(reduction.step),
        tuple(reduction.merge),
        tuple(reduction.finish),
        tuple(Store(place, x) for x, place in builder.prepare.items()),
        tuple((read, tuple(terms)) for read, terms in gradients.items()),
        tuple(builder.inputs[x] for x in varying),
        tuple(n for n, x in enumerate(region.results) if is_fixed(x)),
        tuple(x.storage for x in reduction.extremes),
        tuple(x.storage for x in reduction.tops),
    )
