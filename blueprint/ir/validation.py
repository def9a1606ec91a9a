"""What every pass must leave true, and a program as text."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence

from blueprint.ir import ops
from blueprint.ir.graph import NodeSet, Parameter, Value, walk
from blueprint.ir.loops import Scopes, is_within
from blueprint.ir.program import Program
from blueprint.ir.traits import Reads


class InvalidProgram(Exception):
    """A fault of the compiler, never of a spec."""


def _faults(value: Value, scopes: Scopes) -> Iterator[str]:
    op, site = value.op, value.site
    if op.reads is Reads.UNKNOWN and not isinstance(op, Parameter):
        yield "does not say what it reads"
    if not op.accepts(value.args):
        yield "has arguments that don't fit it"
    if site and not (isinstance(site.type, NodeSet) or site.is_edge_set):
        yield "lies on something that is no site"
    if op.rowwise and any(x.site not in (None, site) for x in value.args):
        yield "works row by row, but reads another site"
    scope = scopes[value] if op.closes_loop is None else value.args[op.closes_loop]
    if not all(is_within(scope, scopes[x]) for x in value.args):
        yield "reads a value of a loop that it is not in"


def _validate(results: Sequence[Value]) -> None:
    scopes = Scopes()
    for value in walk(results):
        for fault in _faults(value, scopes):
            raise InvalidProgram(f"{value} of {list(value.args)} {fault}")


def validate(program: Program) -> None:
    """Raises `InvalidProgram`. Types need no check, as a value works out its own."""
    _validate(list(program.outputs.values()))
    scopes = Scopes()
    if any(scopes[x] for x in program.outputs.values()):
        raise InvalidProgram("an output lies in a loop that is never closed")


def _shown_fields(value: Value) -> list[str]:
    op = value.op
    if isinstance(op, ops.Submodule):
        return [".".join("*" if key is None else str(key) for key in op.path)]
    if isinstance(op, ops.Input | ops.Output) or not dataclasses.is_dataclass(op):
        return []
    fields = ((x, getattr(op, x.name)) for x in dataclasses.fields(op))
    plain = int | float | str | range
    return [str(item) for x, item in fields if isinstance(item, plain) and item != x.default]


def listing(program: Program) -> str:
    """A line for each value, such as `%5 = gather[j](%2, %4): scalar(4) per edge`."""
    names = {value: f"%{number}" for number, value in enumerate(program.values)}
    lines = []
    for value, name in names.items():
        line = f"{name} = {value.op.name}"
        if "name" not in vars(value.op) and (fields := _shown_fields(value)):
            line += f"[{', '.join(fields)}]"
        if value.args:
            line += f"({', '.join(names[arg] for arg in value.args)})"
        if value.site:
            line += f": {value.tensor} per {value.site_name}"
        if value in program.labels:
            line += f"  # {program.labels[value]}"
        lines.append(line)
    return "\n".join(lines)
