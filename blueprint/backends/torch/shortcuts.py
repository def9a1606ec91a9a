"""Cases in which a simpler call will do, so that a file needs fewer helpers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from blueprint.domains.layout import BatchedNodes
from blueprint.ir import ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import OPAQUE, Op, Type, Value
from blueprint.ir.program import Program
from blueprint.ir.rewrite import transform
from blueprint.ir.traits import Reads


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


def is_count(x: Value, depth: int = 8) -> bool:
    """Whether x follows from the degrees alone, and so has no gradient."""
    if isinstance(x.op, ops.Degree | ops.Literal):
        return True
    is_arithmetic = _passes_on(x) or isinstance(x.op, pw.Pointwise)
    return depth > 0 and is_arithmetic and all(is_count(y, depth - 1) for y in _operands(x))


def is_positive(x: Value, depth: int = 8) -> bool:
    """Whether x is a product of degrees that count a node's own loop."""
    if isinstance(x.op, ops.Degree):
        return x.args[0].relation.has_loops
    is_product = _passes_on(x) or x.op is pw.MUL
    return depth > 0 and is_product and all(is_positive(y, depth - 1) for y in _operands(x))
