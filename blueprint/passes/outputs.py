"""An output is the caller's to edit in place, so it shares memory with nothing.

return x[..., 0:2]   becomes   return x[..., 0:2].clone()
"""

from __future__ import annotations

from dataclasses import replace

from blueprint.ir import loops, ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import Value
from blueprint.ir.patterns import aggregator
from blueprint.ir.program import Program
from blueprint.ir.rewrite import remapped
from blueprint.passes.dense_attention import DenseAttention
from blueprint.passes.recognise import Attention, OverSample, SampleSize


def _may_share(x: Value) -> bool:
    """Whether x may be a view, be expanded, or be kept for the backward pass."""
    if isinstance(x.op, loops.Final):
        return _may_share(x.op.source(x.args))
    if isinstance(x.op, ops.Pick):
        results = x.args[0].op
        return isinstance(results, ops.SeveralResults) and results.keeps(x.op.number)
    views = (
        ops.Input | ops.Dropout | ops.Components | ops.CallSupplied | loops.Carried | loops.OfRound
    )
    if (
        x.op.copies
        or x.op.functions  # a cell's kernel keeps its states
        or x.op is pw.DETACH
        or isinstance(x.op, views | Attention | DenseAttention | OverSample | SampleSize)
    ):
        return True
    return aggregator(x) in ("first", "last")


def with_own_outputs(program: Program) -> Program:
    given: set[Value] = set()
    new = {}
    for output in program.outputs.values():
        if not isinstance(output.op, ops.Output):
            continue
        x = output.args[0]
        if x in given or _may_share(x):
            new[output] = output.changed(op=replace(output.op, is_copied=True))
        given.add(x)
    return remapped(program, new)
