"""A program as text, and a check of what every pass must leave true."""

from __future__ import annotations

from blueprint.ir import primitives as p
from blueprint.ir.graph import Value
from blueprint.ir.pointwise import Pointwise
from blueprint.ir.program import Program


def listing(program: Program) -> str:
    names = {value: f"%{number}" for number, value in enumerate(program.values)}
    lines = []
    for value, name in names.items():
        shown = [names[arg] for arg in value.args]
        shown += [
            f"{key}={x}" for key, x in value.attrs.items() if isinstance(x, int | float | str)
        ]
        kind = f": {value.type_name} per {value.place}" * bool(value.width)
        label = f"  # {program.labels[value]}" if value in program.labels else ""
        lines.append(f"{name}{kind} = {value.op.name}({', '.join(shown)}){label}")
    return "\n".join(lines)


def _is_consistent(value: Value) -> bool:
    op, args = value.op, value.args
    if isinstance(op, Pointwise):
        return all(x.site in (None, value.site) and x.width in (1, value.width) for x in args)
    if op is p.CONCAT:
        return all(x.site is value.site for x in args) and sum(x.width for x in args) == value.width
    if op is p.GATHER:
        return value.site is args[1] and args[0].site is args[1].site
    if op is p.AGGREGATE:
        return args[0].site is args[1] and value.site is args[1].site
    if op is p.LINEAR:
        return args[0].site is value.site and args[1].site is None
    return value.site is None or value.site.op.makes is not None


def inconsistencies(program: Program) -> list[Value]:
    """The values whose site or width doesn't follow from their arguments'."""
    return [value for value in program.values if not _is_consistent(value)]
