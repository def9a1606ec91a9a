"""Why a value breaks a claim, in the spec's own words, and what to write instead.

Nothing here decides a verdict.
"""

from __future__ import annotations

from collections.abc import Mapping

from blueprint.groups.orthogonal import ROTATIONS
from blueprint.groups.representations import Generator
from blueprint.ir import ops
from blueprint.ir import pointwise as pw
from blueprint.ir.declarations import Claim, Field
from blueprint.ir.graph import Value
from blueprint.ir.ops.constants import is_zero
from blueprint.ir.patterns import aggregator
from blueprint.proofs.findings import Fault, operand

UNDECLARED = Fault("is not known to keep any symmetry", "leave it out, or drop the claim")
ON_BOOST = Fault(
    "needs a positive length, and a boost changes the sum of a vector's squares",
    "use dot, which has the metric (+, -, -, -)",
)
UNORDERED = "use an aggregator that ignores order: sum, mean, max, min or std"
_MOTIONS = {"space": "rotation", "gauge": "a turn of the frames"}


def on_order(value: Value) -> Fault:
    if isinstance(value.op, ops.Index):
        return Fault(
            "is the node's number, which a renumbering changes",
            "if the order means something, pass it as an input, or claim `symmetry: none`",
        )
    rows = "neighbours" if any(x.place == "edge" for x in value.args) else "nodes"
    return Fault(f"reads the {rows} in the order in which they are listed", UNORDERED)


def _is_inside_a_call(value: Value) -> bool:
    """Whether this is one step of a function, such as `mlp`, and not a term of its own."""
    what = value.origin.what if value.origin else ""
    return what.isidentifier() and what != value.op.name


def _is_bias(value: Value) -> bool:
    is_offset = value.op is pw.ADD and isinstance(value.args[1].op, ops.Weight)
    return is_offset and _is_inside_a_call(value)


def _written(value: Value, arg: Value) -> str:
    """An argument as the spec has it, or "" where it is implied, as under `aggregate`."""
    if not (value.origin and value.origin.operands):
        return ""
    number = 0 if value.is_structure else value.args.index(arg)
    return operand(value, number if number < len(value.origin.operands) else 0)


def _applied(function: str, text: str) -> str:
    return function + (text if text[0] + text[-1] == "()" else f"({text})")


def _wrapped(function: str, old: str, new: str = "") -> str:
    """Advice to apply a function to an operand first."""
    if not old:
        return f"take {function} first"
    return f"write {_applied(function, new or old)} in place of {old}"


def _turning_fault(value: Value, turning: list[Value], replaced: Mapping[str, str]) -> Fault:
    op, args = value.op, value.args

    def spelled(x: Value) -> str:
        return replaced.get(_written(value, x), _written(value, x)) or "v"

    v = spelled(turning[0])
    norm, length = _applied("norm", v), _wrapped("norm", _written(value, turning[0]), v)
    if isinstance(op, ops.Extend):
        return Fault("fills the loops with a fixed direction", "leave the fill out, so it is 0")
    if _is_bias(value):
        return Fault("adds a bias, a fixed direction", "leave the bias out")
    if op is pw.WHERE and args[0] in turning:
        return Fault("tests each component separately", length)
    if op is pw.WHERE or isinstance(op, ops.Concat):
        return Fault("joins scalars with what turns", length)
    if isinstance(op, ops.Reduce):
        return Fault("compares each component separately", f"use sum or mean, or {length}")
    if isinstance(op, ops.GroupSoftmax):
        return Fault("uses components as scores", "score by an invariant: take norm first")
    if isinstance(op, ops.Components):
        return Fault("reads coordinates, which depend on the axes", f"use an invariant: {norm}")
    if isinstance(op, ops.Contract):
        return Fault("pairs components that the group moves in different ways", length)
    if _is_inside_a_call(value):
        return Fault("acts on each component separately", length)
    if op in (pw.ADD, pw.SUB):
        scalar = _written(value, next((x for x in args if x not in turning), args[1]))
        reason = "puts a scalar on each component, a fixed direction"
        return Fault(reason, f"scale by the scalar instead: {v} * {scalar}")
    if op in (pw.MUL, pw.DIV):
        verb, sign = ("multiplies", "*") if op is pw.MUL else ("divides", "/")
        fix = f"{spelled(args[0])} {sign} {_applied('norm', spelled(args[1]))}"
        return Fault(f"{verb} component by component", f"scale by an invariant instead: {fix}")
    gate = f"scale by an invariant instead: {v} * sigmoid({norm})"
    return Fault("acts on each component separately", gate)


def on_turning(
    value: Value, generators: frozenset[Generator], replaced: Mapping[str, str], motion: str = ""
) -> Fault:
    """`replaced` has, by their text, the operands that a fix must also replace."""
    group = min(generators).group
    motion = motion or _MOTIONS[group]
    turning = [x for x in value.args if x.rep.generators & generators]
    turning = [x for x in turning if not isinstance(x.op, ops.OnEachComponent)]
    if not turning:
        reason = f"stands a scalar in for {value.tensor}, which changes under {motion}"
        return Fault(reason, "use 0 there, or a value of that type")
    reason, help = _turning_fault(value, turning, replaced)
    kind = "a position" if turning[0].affine else turning[0].tensor
    return Fault(f"{reason}, and {kind} changes under {motion}", help)


def on_moving(value: Value, generators: frozenset[Generator], claim: Claim) -> Fault:
    """Under a finite group, the way to any function is through regular fields."""
    if min(generators).group in _MOTIONS:
        return on_turning(value, generators, {})
    reason, help = on_turning(value, generators, {}, str(claim))
    x = next((x for x in value.args if x.rep.generators & generators), None)
    is_function = isinstance(value.op, pw.Pointwise) and not value.op.merged(value.args)
    if x is None or not is_function or value.op in (pw.MUL, pw.DIV):
        return Fault(reason, help)
    regular = f"linear({_written(value, x) or 'x'}, regular(n))"
    if _is_inside_a_call(value) or not _written(value, x):
        regular = "linear(..., regular(n))"
    help = f"apply it to regular fields, which the group only reorders: {regular}"
    if all(x.rep.signed_permutation(generator) for generator in generators):
        reason = f"is not an odd function, and {claim} changes the signs of {x.tensor}"
        help += "; or use an odd function, such as tanh"
    return Fault(reason, help)


def _measured(value: Value, anchor: str) -> tuple[dict[str, str], str]:
    """A vector to stand for each position that the value reads, and a layer that they need."""
    replaced, layer = {}, ""
    for x in (x for x in value.args if x.affine):
        text = _written(value, x)
        if x.place == "edge":
            start = f"{anchor}_j" if text == f"{anchor}_i" else f"{anchor}_i"
            replaced[text] = f"({text or f'{anchor}_j'} - {start})"
        else:
            layer = f"after a layer `- pool: {{centre: mean({anchor})}}`, "
            replaced[text] = f"({text or anchor} - centre)"
    return replaced, layer


def on_translation(value: Value, anchor: str) -> Fault:
    replaced, layer = _measured(value, anchor)
    if isinstance(value.op, ops.Extend):
        reason = "puts the origin on the added loops, and translation moves positions but not it"
        return Fault(reason, f"subtract {anchor}_i from the field in an earlier layer")
    if aggregator(value) in ("mean", "first", "last"):
        return Fault(
            "gives the origin for a node with no neighbours, which translation doesn't move",
            f"add `+ self` to the neighbors, or write {anchor} + mean({anchor}_j - {anchor}_i)",
        )
    if value.op is pw.ADD:
        a, b = operand(value, 0), operand(value, 1)
        reason = "adds two positions, so a translation would move the sum twice as far"
        return Fault(reason, f"for their midpoint, write: {a} + ({b} - {a}) / 2")
    changes = [f"{new} in place of {old or 'the position'}" for old, new in replaced.items()]
    reason = "depends on where the origin is, which translation changes"
    return Fault(reason, f"{layer}write {', and '.join(changes)}")


def on_rotation(value: Value, moved: Value | None, anchor: str) -> Fault:
    """`moved` is a step of the same term that breaks translation, so that one fix mends both."""
    if moved is None:
        return on_turning(value, ROTATIONS, {})
    replaced, layer = _measured(moved, anchor)
    reason, help = on_turning(value, ROTATIONS, replaced)
    reason += "; it also depends on the origin, which translation changes"
    if any(new in help for new in replaced.values()):
        return Fault(reason, layer + help)
    return Fault(reason, f"{on_translation(moved, anchor).help}; then {help}")


def on_mirror(value: Value, claim: Claim) -> Fault:
    merged, proper = value.op.merged(value.args), f"claim S{claim}, which has no mirrors"
    # The condition of a `where` is not at fault.
    x = next((x for x in (*merged, *value.args) if x.rep.odd and not is_zero(x)), None)
    if x is None:
        return Fault("mixes components that a mirror treats differently", proper)
    flips = f"a {x.tensor.kind} takes an extra sign in a mirror"
    if _is_bias(value):
        return Fault(f"adds a bias, and {flips}", f"{proper}, or leave the bias out")
    if isinstance(value.op, ops.Extend):
        return Fault(f"fills with a constant, and {flips}", f"{proper}, or leave the fill out")
    if x.rep.turns:
        return Fault(f"mixes it with a vector, and {flips}", proper)
    fault = "mixes it with a scalar" if merged else "is neither odd nor even"
    return Fault(f"{fault}, and {flips}", f"{proper}, or {_wrapped('abs', _written(value, x))}")


def _declare(field: Field, x: Value) -> str:
    return f"declare it as {x.tensor if field.count or x.rep.degree else x.tensor.kind}"


def on_moving_output(field: Field, x: Value, anchor: str) -> Fault:
    if x.affine:
        reason = f"is a position, which translation moves, not a {field.kind}"
        return Fault(reason, _declare(field, x))
    reason = f"is a {x.tensor.kind}, which translation leaves alone, not a position"
    return Fault(reason, f"{_declare(field, x)}, or add it to a position, such as {anchor}")


def on_mirrored_output(field: Field, x: Value, claim: Claim) -> Fault:
    declared = f"a {field.kind}" if field.kind != "irrep" else field.type_name
    reason = f"is a {x.tensor.kind}, which a mirror gives the opposite sign to {declared}'s"
    proper = f"claim S{claim}, which has no mirrors"
    if claim.name[0] not in "EO":
        proper = "claim a group with no mirrors"
    return Fault(reason, f"{_declare(field, x)}, or {proper}")
