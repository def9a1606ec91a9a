"""Cases in which a simpler call will do, so that a file needs fewer helpers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from blueprint.domains.layout import BatchedNodes
from blueprint.ir import ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import OPAQUE, Op, Type, Value, walk
from blueprint.ir.ops.constants import number_of
from blueprint.ir.patterns import factors, is_nonnegative
from blueprint.ir.program import Program
from blueprint.ir.rewrite import rebuilt, transform
from blueprint.ir.traits import Reads
from blueprint.kernels.fusion import Fused

UNCHECKED_INV_SQRT = replace(pw.INV_SQRT)


@dataclass(frozen=True)
class NodeCount(ops.MakesNodes):
    """(the first input, of this `shape`): nodes of which only the number is needed."""

    parameter: str
    shape: tuple[str, ...]
    is_count = True


class CheckedBatch(Op):
    """(batch, num_samples, counted nodes)"""

    reads = Reads.LINKED_ROW

    def result_type(self, args: Sequence[Value]) -> Type:
        return OPAQUE


def with_counted_nodes(program: Program) -> Program:
    """A graph model that never pools needs no object for its samples."""
    sets = [x for x in program.values if isinstance(x.op, ops.MakesNodes)]
    if len(sets) != 1 or not isinstance((nodes := sets[0]).op, BatchedNodes):
        return program
    assert isinstance(nodes.op, BatchedNodes)
    if nodes.node_set.kind != "own" or not nodes.op.axes:
        return program
    readers = {type(x.op) for x in program.values if nodes in x.args}
    if readers - {ops.Input, ops.Output, ops.Broadcast} != {ops.GivenEdges}:
        return program
    shape = ("channels", "components", "components")[: nodes.op.axes - 1]
    counted = nodes.changed(
        op=NodeCount(nodes.op.parameter, ("nodes", *shape)), args=nodes.args[:1]
    )
    batch = CheckedBatch()(*nodes.args[1:], counted)

    def change(old: Value, value: Value) -> Value:
        if isinstance(old.op, ops.GivenEdges):
            return value.op(*value.args, batch)  # no edge may join two samples
        return counted if old is nodes else value

    program = transform(program, change)
    return replace(program, labels={**program.labels, counted: "num_nodes", batch: "batch"})


def _operands(x: Value) -> Sequence[Value]:
    return [arg for arg in x.args if arg.width]


def _passes_on(x: Value) -> bool:
    return x.op.copies or x.op.changes_dtype


def is_from_degrees(x: Value, depth: int = 8) -> bool:
    """Whether x follows from the degrees alone, and so has no gradient."""
    if isinstance(x.op, ops.Degree | ops.Literal):
        return True
    is_arithmetic = _passes_on(x) or isinstance(x.op, pw.Pointwise)
    return depth > 0 and is_arithmetic and all(is_from_degrees(y, depth - 1) for y in _operands(x))


def is_positive(x: Value, depth: int = 8) -> bool:
    """Whether x is a product of degrees that count a node's own loop."""
    if isinstance(x.op, ops.Degree):
        return x.args[0].relation.has_loops
    is_product = _passes_on(x) or x.op is pw.MUL
    return depth > 0 and is_product and all(is_positive(y, depth - 1) for y in _operands(x))


def is_negated_square(x: Value) -> bool:
    """Whether `exp(x)` is a Gaussian, as in `rbf`, and so underflows in most of its channels."""
    return any(
        (number_of(scale) or 0) < 0 and rest.op is pw.MUL and rest.args[0] is rest.args[1]
        for scale, rest in factors(x)
    )


def without_needless_checks(x: Value) -> Value:
    """A kernel whose twin doesn't check the roots of degrees. A check would wait for a device."""
    if not isinstance(x.op, Fused):
        return x
    twin, new = x.op.twin, dict[Value, Value]()
    given = dict(zip(twin.parameters, x.args, strict=True))
    for old in walk(twin.results):
        new[old] = rebuilt(old, new)
        if old.op is pw.INV_SQRT and is_nonnegative(old.args[0], given):
            new[old] = new[old].changed(op=UNCHECKED_INV_SQRT)
    labels = {new.get(value, value): label for value, label in twin.labels.items()}
    twin = replace(twin, results=tuple(new[y] for y in twin.results), labels=labels)
    return x.changed(op=replace(x.op, twin=twin))
