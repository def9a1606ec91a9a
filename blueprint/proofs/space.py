"""The space groups: translations, rotations and mirrors of positions and vectors.

Each value's type says how it transforms. The proof checks, one operation at a time, that if the
arguments do as their types say, so does the result. What no rule covers is refused.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from blueprint.ir import build
from blueprint.ir import pointwise as pw
from blueprint.ir import primitives as p
from blueprint.ir.graph import Origin, Value
from blueprint.ir.program import Claim, Program
from blueprint.proofs.findings import Break, operand
from blueprint.proofs.rotation import (
    Fault,
    is_linear,
    is_offset,
    merged_operands,
    rotation_fault,
    wrapped,
    written,
)

TRANSLATING = ("E", "SE", "T")
ROTATING = ("E", "SE", "O", "SO")
MIRRORING = ("E", "O")


def _is_average(value: Value) -> bool:
    return value.op in (p.AGGREGATE, p.POOL) and value["how"] in ("mean", "first", "last")


def _keeps_translation(value: Value) -> bool:
    op, moving = value.op, [arg.rep.affine for arg in value.args]
    if not any(moving) or op.relative or (op is pw.SUB and moving[0]):
        return True
    if not value.rep.affine:
        return False
    if _is_average(value):
        return op is p.POOL or value.args[1].op.has_loops
    if op is pw.ADD:
        return not all(moving)
    if op is pw.WHERE:
        return not moving[0]
    return op in (p.CONCAT, p.FLATTEN) or (op.copies and not any(moving[1:]))


def _keeps_mirror(value: Value, odd: list[Value]) -> bool:
    op, args = value.op, value.args
    if merged := merged_operands(value):
        # `where` asks only whether its condition is 0, which a change of sign leaves alone.
        return len({x in odd for x in merged if not build.is_zero(x)}) < 2
    if op is pw.POW:
        exponent = build.number_of(args[1])
        return exponent is not None and exponent % 1 == 0
    if op in (p.AGGREGATE, p.POOL) and value["how"] == "std":
        return True
    multiplies = op in (pw.MUL, pw.DIV, p.INNER, p.CROSS, p.ON_EACH_COMPONENT)
    return multiplies or op.equivariant or is_linear(value) or bool(getattr(op, "parity", None))


def _measured(value: Value, anchor: str) -> tuple[dict[str, str], str]:
    """A vector to stand for each position that the value reads, and a layer that they need."""
    respelled, layer = {}, ""
    for x in (x for x in value.args if x.rep.affine):
        text, start = written(value, x), "centre"
        if x.place == "edge":
            start = f"{anchor}_j" if text == f"{anchor}_i" else f"{anchor}_i"
        else:
            layer = f"after a layer `- pool: {{centre: mean({anchor})}}`, "
        respelled[text] = f"({text or anchor + '_j' * (x.place == 'edge')} - {start})"
    return respelled, layer


def _translation_fault(value: Value, anchor: str) -> Fault:
    respelled, layer = _measured(value, anchor)
    if value.op is p.EXTEND:
        reason = "puts the origin on the added loops, and translation moves positions but not it"
        return Fault(reason, f"subtract {anchor}_i from the field in an earlier layer")
    if _is_average(value):
        return Fault(
            "gives the origin for a node with no neighbours, which translation doesn't move",
            f"add `+ self` to the neighbors, or write {anchor} + mean({anchor}_j - {anchor}_i)",
        )
    if value.op is pw.ADD:
        a, b = operand(value, 0), operand(value, 1)
        reason = "adds two positions, so a translation would move the sum twice as far"
        return Fault(reason, f"for their midpoint, write: {a} + ({b} - {a}) / 2")
    changes = [f"{new} in place of {old or 'the position'}" for old, new in respelled.items()]
    reason = "depends on where the origin is, which translation changes"
    return Fault(reason, f"{layer}write {', and '.join(changes)}")


def _mirror_fault(value: Value, claim: Claim) -> Fault | None:
    odd = [arg for arg in value.args if arg.rep.odd and not build.is_zero(arg)]
    if not odd or _keeps_mirror(value, odd):
        return None
    # The condition of a `where` is not at fault.
    x = next((x for x in merged_operands(value) if x in odd), odd[0])
    flips = f"a {x.rep.name} takes an extra sign in a mirror"
    proper = f"claim S{claim}, which has no mirrors"
    if is_offset(value):
        return Fault(f"adds a bias, and {flips}", f"{proper}, or leave the bias out")
    if value.op is p.EXTEND:
        return Fault(f"fills with a constant, and {flips}", f"{proper}, or leave the fill out")
    if x.rep.turns:
        return Fault(f"mixes it with a vector, and {flips}", proper)
    fault = "mixes it with a scalar" if merged_operands(value) else "is neither odd nor even"
    return Fault(f"{fault}, and {flips}", f"{proper}, or {wrapped('abs', written(value, x))}")


def _term_fault(steps: list[Value], claim: Claim, anchor: str) -> tuple[Value, Fault] | None:
    """What one written term breaks, with a single fix for every part that it breaks."""
    moved = next(
        (x for x in steps if claim.name in TRANSLATING and not _keeps_translation(x)), None
    )
    shift = moved and _translation_fault(moved, anchor)
    respelled, layer = _measured(moved, anchor) if moved else ({}, "")
    for value in steps if claim.name in ROTATING else ():
        if turn := rotation_fault(value, "space", respelled):
            if shift and not any(new in turn.help for new in respelled.values()):
                turn, layer = Fault(turn.reason, f"{shift.help}; then {turn.help}"), ""
            also = "; it also depends on the origin, which translation changes" * bool(shift)
            return value, Fault(turn.reason + also, layer + turn.help)
    if moved and shift:
        return moved, shift
    for value in steps if claim.name in MIRRORING else ():
        if flip := _mirror_fault(value, claim):
            return value, flip
    return None


def _output_fault(value: Value, claim: Claim, anchor: str) -> Fault | None:
    field, x = value["field"], value.args[0]
    declare = f"declare it as {x.rep.name}" + f"({field.count})" * (field.count is not None)
    if claim.name in TRANSLATING and (field.kind == "position") != x.rep.affine:
        if x.rep.affine:
            return Fault(f"is a position, which translation moves, not a {field.kind}", declare)
        reason = f"is a {x.rep.name}, which translation leaves alone, not a position"
        return Fault(reason, f"{declare}, or add it to a position, such as {anchor}")
    is_mismatched = field.kind.startswith("pseudo") != x.rep.odd and not build.is_zero(x)
    if claim.name in MIRRORING and is_mismatched:
        reason = f"is a {x.rep.name}, which a mirror gives the opposite sign to a {field.kind}'s"
        return Fault(reason, f"{declare}, or claim S{claim}, which has no mirrors")
    return None


def prove_space(program: Program, claim: Claim) -> Iterator[Break]:
    inputs = (x for x in program.values if x.op is p.INPUT and x.place == "node")
    anchor = next((program.labels.get(x, "pos") for x in inputs if x.rep.affine), "pos")
    terms: dict[Origin | Value, list[Value]] = defaultdict(list)
    for value in program.values:
        terms[value.origin or value].append(value)
    broken: set[Value] = set()
    for steps in terms.values():
        if found := _term_fault(steps, claim, anchor):
            broken.add(found[0])
            yield Break(claim, found[0], *found[1])
    for value in program.values:
        # Past a break, a type no longer says what was meant.
        if not broken.isdisjoint(value.args):
            broken.add(value)
        elif value.op is p.OUTPUT and (fault := _output_fault(value, claim, anchor)):
            yield Break(claim, value, *fault)
