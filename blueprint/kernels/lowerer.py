"""A region's values as terms, with a storage for each of its inputs and results."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from blueprint.ir import ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import Parameter, Value, walk
from blueprint.ir.patterns import is_nonnegative
from blueprint.ir.pullbacks import Outer
from blueprint.kernels import terms as t
from blueprint.kernels.limits import Limits
from blueprint.kernels.lowering import Components, linear, lower, matrix_gradient
from blueprint.kernels.operations import MixRows
from blueprint.kernels.regions import Region
from blueprint.kernels.terms import Storage, Store, Term

FAULT = t.read(Storage("fault", "fault", 1))


def _rows_of(x: Value, region: Region) -> str:
    if x.site is None:
        return "constant"
    if x.site is region.relation.pairs:
        return "edge"
    return "node" if x.site is region.relation.relation.target else "sender"


def _storage(name: str, x: Value, region: Region) -> Storage:
    width = x.width * x.rep.size
    for y in region.values:
        if isinstance(y.op, ops.Linear | MixRows) and y.args[1] is x:
            groups = y.op.groups if isinstance(y.op, ops.Linear) else 1
            width = y.width * y.args[0].width // groups
    return Storage(name, _rows_of(x, region), width)


def reads_of(storage: Storage, count: int, end: str = "i") -> Components:
    """One for each of so many components."""
    width = storage.width // count
    return [
        t.read(storage, end if storage.is_on_nodes else "", n * width, width) for n in range(count)
    ]


def depending_on(leaves: Sequence[Value], values: Sequence[Value]) -> list[Value]:
    """The steps that a gradient by these leaves goes through."""
    reached = dict.fromkeys(leaves, False)
    for x in values:
        if x not in reached and any(arg in reached for arg in x.args):
            reached[x] = True
    return [x for x, is_step in reached.items() if is_step]


def _summands(x: Value) -> Iterator[Value]:
    if x.op is pw.ADD:
        for arg in x.args:
            yield from _summands(arg)
    else:
        yield x


class Lowerer:
    """It knows functions of one row. A subclass adds what reads other rows."""

    def __init__(self, region: Region, limits: Limits) -> None:
        self.limits = limits
        self.inputs = {x: _storage(f"in{n}", x, region) for n, x in enumerate(region.inputs)}
        self.outputs = [_storage(f"out{n}", x, region) for n, x in enumerate(region.results)]
        self.terms = {x: reads_of(storage, x.rep.size) for x, storage in self.inputs.items()}

    def _lower_one(self, x: Value) -> Components:
        op = x.op
        if isinstance(op, ops.Transpose):
            return self.terms[x.args[0]]
        args = [self.terms[arg] for arg in x.args if arg.width]
        if isinstance(op, ops.Linear) and x.args[1] not in self.inputs:
            return [linear(g, args[1][0], op.groups, True, self.limits) for g in args[0]]
        return lower(x, args, self.limits)

    def lowered(self, value: Value) -> Components:
        for x in walk([value], stop=lambda y: y in self.terms or not y.width):
            self.terms[x] = self._lower_one(x)
        return self.terms[value]

    def faults(self, values: Sequence[Value]) -> Iterator[Store]:
        for x in values:
            may_fail = x.op is pw.INV_SQRT and not is_nonnegative(x.args[0])
            for arg in self.lowered(x.args[0]) if may_fail else ():
                yield Store(FAULT, t.reduce(t.apply(pw.LT, arg, t.ZERO), arg.width))

    def seed(self, number: int, result: Value, storage: Storage) -> Value:
        """The gradient by a result, which lies in this storage."""
        seed = Parameter(number, result.type)()
        self.terms[seed] = reads_of(storage, result.rep.size)
        return seed

    def _shares(self, leaf: Value, gradient: Value) -> Iterator[tuple[Term, Term]]:
        summands = list(_summands(gradient))
        if not isinstance(summands[0].op, Outer):
            yield from zip(self.lowered(leaf), self.lowered(gradient), strict=True)
            return
        for x in summands:
            assert isinstance(x.op, Outer)
            for left, right in zip(*map(self.lowered, x.args[:2]), strict=True):
                yield from matrix_gradient(x.op, left, right, self.terms[leaf][0], self.limits)

    def shares(self, gradients: Mapping[Value, Value]) -> dict[Term, list[Term]]:
        """For each read of these leaves, the terms that each row adds to the gradient there."""
        found: dict[Term, list[Term]] = {}
        for leaf, gradient in gradients.items():
            for read, term in self._shares(leaf, gradient):
                found.setdefault(read, []).append(term)
        return found
