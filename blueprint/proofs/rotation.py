"""Turning: of space, for vectors, or of each vertex's frame, for tangents."""

from __future__ import annotations

from collections.abc import Iterator

from blueprint.ir import build
from blueprint.ir import pointwise as pw
from blueprint.ir import primitives as p
from blueprint.ir.graph import Value
from blueprint.ir.program import Claim, Program
from blueprint.ir.reps import Group
from blueprint.proofs.findings import Break, operand

_PARTS = {"space": "rotation", "gauge": "a turn of the frames"}


def merged_operands(value: Value) -> tuple[Value, ...]:
    """The arguments that end up in one tensor, and so must transform alike."""
    if value.op in (pw.ADD, pw.SUB, p.CONCAT):
        return value.args
    if value.op is pw.WHERE:
        return value.args[1:]
    return (value.args[0], value.args[2]) if value.op is p.EXTEND else ()


def is_linear(value: Value) -> bool:
    reduces = value.op in (p.AGGREGATE, p.POOL)
    return value.op.linear or (reduces and value["how"] in ("sum", "mean", "first", "last"))


def is_offset(value: Value) -> bool:
    return value.op is pw.ADD and value.args[1].op is p.WEIGHT and value.args[1]["name"] == "bias"


def _fault(value: Value, turning: list[Value]) -> tuple[str, str] | None:
    """What the operation does wrong, and a fix."""
    op, args = value.op, value.args
    v = operand(value, args.index(turning[0]))
    gate = f"scale by an invariant instead: {v} * sigmoid(norm({v}))"
    if op.equivariant or op.makes or op in (p.INNER, p.CROSS):
        return None
    if op is pw.WHERE and args[0] in turning:
        return "tests each component separately", f"test an invariant, such as norm({v}) > 0"
    if merged := merged_operands(value):
        if all(arg in turning or build.is_zero(arg) for arg in merged):
            return None
        if is_offset(value):
            return "adds a bias, a fixed direction that doesn't turn", "leave the bias out"
        if op is p.EXTEND:
            return "fills the loops with a fixed direction", "leave the fill out, so that it is 0"
        if op is p.CONCAT:
            return "joins scalars with what turns", f"join its length instead: norm({v})"
        return (
            "puts a scalar on each component, a fixed direction that doesn't turn",
            f"multiply {v} by the scalar, or combine the scalar with norm({v})",
        )
    if op is pw.MUL:
        if len(turning) == 1:
            return None
        return "multiplies component by component", f"scale by an invariant: {v} * dot({v}, {v})"
    if (op is pw.DIV or is_linear(value)) and turning == [args[0]]:
        return None
    if op is p.COMPONENTS:
        return "reads coordinates, which depend on the axes", f"use an invariant: norm({v})"
    if op in (p.AGGREGATE, p.POOL):
        return "compares each component separately", "use mean or sum, or take norm(...) first"
    if op is p.GROUP_SOFTMAX:
        return "uses components as scores", "score with an invariant, such as norm(...) or dot(...)"
    return "acts on each component separately", gate


def prove_rotation(program: Program, claim: Claim, group: Group) -> Iterator[Break]:
    for value in program.values:
        turning = [arg for arg in value.args if arg.rep.turns and arg.rep.group == group]
        # Concat copies a scalar to each component, but it still doesn't turn.
        turning = [arg for arg in turning if arg.op is not p.ON_EACH_COMPONENT]
        if turning and (fault := _fault(value, turning)):
            reason = f"{fault[0]}, and {turning[0].type_name} changes under {_PARTS[group]}"
            yield Break(claim, value, reason, fault[1])
