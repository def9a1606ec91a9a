"""A field that starts as `zeros(...)` costs nothing until something is added to it.

v + sum(w * v_j + r)   becomes   sum(r), while v is zeros
"""

from __future__ import annotations

from blueprint.ir import build, ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import Op, Value
from blueprint.ir.program import Program
from blueprint.ir.rewrite import transform


def _is_zeros(x: Value) -> bool:
    while x.op.rowwise and x.op.copies:
        x = x.args[0]
    return isinstance(x.op, ops.Zeros)


def _folded(value: Value) -> Value:
    if value.op is pw.MUL and any(map(_is_zeros, value.args)):
        return build.to_site(build.zeros(value), value.site)
    if value.op is pw.ADD or value.op is pw.SUB:
        left, right = value.args
        if _is_zeros(right) and left.type == value.type:
            return left
        if _is_zeros(left) and right.type == value.type and value.op is pw.ADD:
            return right
    return value


def _weights(program: Program) -> set[tuple[Op, Op]]:
    read = (x for x in program.values if isinstance(x.op, ops.Weight | ops.Submodule))
    return {(x.op, x.args[0].op if x.args else x.op) for x in read}


def without_zeros(program: Program) -> Program:
    if not any(isinstance(x.op, ops.Zeros) for x in program.values):
        return program
    # A gradient by a field must see every path from it, and a layer's own steps stay together.
    fields = program.grad_fields

    def change(old: Value, value: Value) -> Value:
        return value if old in fields or old.as_written else _folded(value)

    shorter = transform(program, change)
    # A weight that nothing reads would leave the `state_dict`, and get no gradient.
    return shorter if _weights(shorter) == _weights(program) else program
