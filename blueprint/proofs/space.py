"""The space groups: translations, rotations and mirrors of positions and vectors."""

from __future__ import annotations

from collections.abc import Iterator

from blueprint.ir import build
from blueprint.ir import pointwise as pw
from blueprint.ir import primitives as p
from blueprint.ir.graph import Value
from blueprint.ir.program import Claim, Program
from blueprint.proofs.findings import Break, operand
from blueprint.proofs.rotation import is_linear, is_offset, merged_operands, prove_rotation

TRANSLATING = ("E", "SE", "T")
ROTATING = ("E", "SE", "O", "SO")
MIRRORING = ("E", "O")

_RELATIVE = "use a difference, such as pos_j - pos_i, or pos - c after `pool: {c: mean(pos)}`"


def _translation_fault(value: Value) -> tuple[str, str] | None:
    op, args = value.op, value.args
    moving = [arg.rep.affine for arg in args]
    if op is p.OUTPUT:
        declared = value["field"].kind
        if (declared == "position") == moving[0]:
            return None
        if moving[0]:
            return f"is a position, which moves under translation, not a {declared}", _RELATIVE
        return "is a vector, which stays put under translation", "add it to a position: pos + v"
    if not any(moving) or op.relative or (op.copies and not any(moving[1:])):
        return None
    if (op is pw.ADD and not all(moving)) or (op is pw.SUB and moving[0]):
        return None
    if op is p.EXTEND:
        return "puts the origin on the added loops, and translation moves positions", _RELATIVE
    if op in (pw.WHERE, p.CONCAT) and value.rep.affine and not (op is pw.WHERE and moving[0]):
        return None
    if op is p.FLATTEN:
        return None
    if op in (p.AGGREGATE, p.POOL) and value["how"] in ("mean", "first", "last"):
        if op is p.POOL or args[1].op.has_loops:
            return None
        return (
            "gives the origin for a node with no neighbours, which translation doesn't move",
            "write pos + mean(pos_j - pos_i), or add `+ self` to the neighbors",
        )
    return "depends on where the origin is, which translation changes", _RELATIVE


def _mirror_fault(value: Value, claim: Claim) -> tuple[str, str] | None:
    op, args = value.op, value.args
    odd = [arg for arg in args if arg.rep.odd and not build.is_zero(arg)]
    proper = f"claim S{claim}, which has no mirrors"
    if op is p.OUTPUT:
        declared = value["field"].kind
        if declared.startswith("pseudo") == args[0].rep.odd or build.is_zero(args[0]):
            return None
        return (
            f"is a {args[0].rep.name}, which acts otherwise in a mirror than a {declared}",
            f"declare it as {args[0].rep.name}, or {proper}",
        )
    if not odd or op.equivariant or op.makes or is_linear(value):
        return None
    if op in (pw.MUL, pw.DIV, p.INNER, p.CROSS, p.ON_EACH_COMPONENT) or getattr(op, "parity", None):
        return None
    if op in (p.AGGREGATE, p.POOL) and value["how"] == "std":
        return None
    if op is pw.POW and odd == [args[0]] and (build.number_of(args[1]) or 0.5) % 1 == 0:
        return None
    x, name = operand(value, args.index(odd[0])), odd[0].rep.name
    if merged := merged_operands(value):
        if all(arg in odd or build.is_zero(arg) for arg in merged):
            return None
        if op is pw.WHERE and not any(arg in odd for arg in merged):
            return None
        if is_offset(value):
            return (
                f"adds a bias to a {name}, which changes sign in a mirror",
                f"leave it out, or {proper}",
            )
        return f"mixes a {name}, which changes sign in a mirror, with what doesn't", proper
    even = f"norm({x})" if odd[0].rep.turns else f"abs({x})"
    return (
        f"is neither odd nor even, and a {name} changes sign in a mirror",
        f"apply it to {even}, or {proper}",
    )


def prove_space(program: Program, claim: Claim) -> Iterator[Break]:
    if claim.name in TRANSLATING:
        for value in program.values:
            if fault := _translation_fault(value):
                yield Break(claim, value, *fault)
    if claim.name in ROTATING:
        yield from prove_rotation(program, claim, "space")
    if claim.name in MIRRORING:
        for value in program.values:
            if fault := _mirror_fault(value, claim):
                yield Break(claim, value, *fault)
