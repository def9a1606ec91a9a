"""Turning: of space, for vectors, or of each vertex's frame, for tangents."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from blueprint.ir import build
from blueprint.ir import pointwise as pw
from blueprint.ir import primitives as p
from blueprint.ir.graph import Value
from blueprint.ir.program import Claim, Program
from blueprint.ir.reps import Group
from blueprint.proofs.findings import Break, operand

_PARTS = {"space": "rotation", "gauge": "a turn of the frames"}


class Fault(NamedTuple):
    reason: str
    help: str


def merged_operands(value: Value) -> tuple[Value, ...]:
    """The arguments that end up in one tensor, and so must transform alike."""
    if value.op in (pw.ADD, pw.SUB, p.CONCAT):
        return value.args
    if value.op is pw.WHERE:
        return value.args[1:]
    return (value.args[0], value.args[2]) if value.op is p.EXTEND else ()


def is_linear(value: Value) -> bool:
    reduces = value.op in (p.AGGREGATE, p.POOL)
    return value.op.linear or (reduces and value["how"] in p.LINEAR_AGGREGATORS)


def _is_inside_a_call(value: Value) -> bool:
    """Whether this is one step of a function, such as `mlp`, and not a term of its own."""
    what = value.origin.what if value.origin else ""
    return what.isidentifier() and what != value.op.name


def is_offset(value: Value) -> bool:
    return value.op is pw.ADD and value.args[1].op is p.WEIGHT and _is_inside_a_call(value)


def written(value: Value, arg: Value) -> str:
    """An argument as the spec has it, or "" where it is implied, as under `aggregate`."""
    if not (value.origin and value.origin.operands):
        return ""
    number = 0 if value.op.makes else value.args.index(arg)
    return operand(value, number if number < len(value.origin.operands) else 0)


def _applied(function: str, text: str) -> str:
    return function + (text if text[0] + text[-1] == "()" else f"({text})")


def wrapped(function: str, old: str, new: str = "") -> str:
    """Advice to apply a function to an operand first."""
    if not old:
        return f"take {function} first"
    return f"write {_applied(function, new or old)} in place of {old}"


def _keeps_turning(value: Value, turning: list[Value]) -> bool:
    op, args = value.op, value.args
    if op.equivariant:
        # Frames differ from vertex to vertex, so no search can compare tangents.
        return not (op.makes and turning[0].rep.group == "gauge")
    if merged := merged_operands(value):
        tests_components = op is pw.WHERE and args[0] in turning
        return not tests_components and all(x in turning or build.is_zero(x) for x in merged)
    if op is pw.DIV or is_linear(value):
        return turning == [args[0]]
    return op in (p.INNER, p.CROSS) or (op is pw.MUL and len(turning) == 1)


def _explain(value: Value, turning: list[Value], respelled: Mapping[str, str]) -> Fault:
    op, args = value.op, value.args

    def spelled(x: Value) -> str:
        return respelled.get(written(value, x), written(value, x)) or "v"

    v = spelled(turning[0])
    norm, length = _applied("norm", v), wrapped("norm", written(value, turning[0]), v)
    if op is p.EXTEND:
        return Fault("fills the loops with a fixed direction", "leave the fill out, so it is 0")
    if is_offset(value):
        return Fault("adds a bias, a fixed direction", "leave the bias out")
    if op is pw.WHERE and args[0] in turning:
        return Fault("tests each component separately", length)
    if op in (pw.WHERE, p.CONCAT):
        return Fault("joins scalars with what turns", length)
    if op in (p.AGGREGATE, p.POOL):
        return Fault("compares each component separately", f"use sum or mean, or {length}")
    if op is p.GROUP_SOFTMAX:
        return Fault("uses components as scores", "score by an invariant: take norm first")
    if op.makes:
        return Fault("compares components in different frames", length)
    if op is p.COMPONENTS:
        return Fault("reads coordinates, which depend on the axes", f"use an invariant: {norm}")
    if _is_inside_a_call(value):
        return Fault("acts on each component separately", length)
    if op in (pw.ADD, pw.SUB):
        scalar = written(value, next(x for x in args if x not in turning))
        reason = "puts a scalar on each component, a fixed direction"
        return Fault(reason, f"scale by the scalar instead: {v} * {scalar}")
    if op in (pw.MUL, pw.DIV):
        verb, sign = ("multiplies", "*") if op is pw.MUL else ("divides", "/")
        fix = f"{spelled(args[0])} {sign} {_applied('norm', spelled(args[1]))}"
        return Fault(f"{verb} component by component", f"scale by an invariant instead: {fix}")
    gate = f"scale by an invariant instead: {v} * sigmoid({norm})"
    return Fault("acts on each component separately", gate)


def rotation_fault(value: Value, group: Group, respelled: Mapping[str, str]) -> Fault | None:
    """`respelled` has, by their text, the operands that a fix must also replace."""
    turning = [arg for arg in value.args if arg.rep.turns and arg.rep.group == group]
    # Concat copies a scalar to each component, but it still doesn't turn.
    turning = [arg for arg in turning if arg.op is not p.ON_EACH_COMPONENT]
    if not turning or _keeps_turning(value, turning):
        return None
    reason, advice = _explain(value, turning, respelled)
    kind = "a position" if turning[0].rep.affine else turning[0].type_name
    return Fault(f"{reason}, and {kind} changes under {_PARTS[group]}", advice)


def prove_rotation(program: Program, claim: Claim, group: Group) -> Iterator[Break]:
    for value in program.values:
        if fault := rotation_fault(value, group, {}):
            yield Break(claim, value, *fault)
