"""The body of the emitted `__init__`."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from typing import Any

from blueprint.backends.torch.owners import owners
from blueprint.ir import primitives as p
from blueprint.ir.graph import Body, Value, walk
from blueprint.ir.program import Program

_LONGEST = 88


def modules_of(values: Sequence[Value]) -> list[Value]:
    """In the spec's order, so that a seed gives the same weights on every back end."""
    found: dict[object, Value] = {}
    for value in values:
        bodies = [item for item in value.attrs.values() if isinstance(item, Body)]
        inner = [x for body in bodies for x in modules_of(walk(body.results))]
        found |= {x["path"]: x for x in [*inner, value] if x.op is p.MODULE}
    return sorted(found.values(), key=lambda module: module["number"])


def _constructor(entry: Any, indent: str = "") -> str:
    """An entry is a constructor, or a dict of numbered entries. Unused numbers hold None."""
    if not isinstance(entry, dict):
        return str(entry)
    items = [_constructor(entry.get(n), indent + "    ") for n in range(max(entry) + 1)]
    if len(items) > 1 and len(set(items)) == 1:
        single = _constructor(entry[0], indent + "    ")
        loop = f"{single} for _ in range({len(items)})"
        if "\n" not in loop and len(indent + loop) < _LONGEST - 36:
            return f"nn.ModuleList({loop})"
        rows = f"{indent}    {single}\n{indent}    for _ in range({len(items)})\n"
        return f"nn.ModuleList(\n{rows}{indent})"
    flat = ", ".join(items)
    if "\n" not in flat and len(indent + flat) < _LONGEST - 36:
        return f"nn.ModuleList([{flat}])"
    rows = "".join(f"{indent}    {item},\n" for item in items)
    return f"nn.ModuleList([\n{rows}{indent}])"


def init_lines(modules: Sequence[Value]) -> list[str]:
    tree: dict[Any, Any] = {}
    for module in modules:
        branch = tree
        for key in module["path"][:-1]:
            branch = branch.setdefault(key, {})
        branch[module["path"][-1]] = str(module["module"])
    lines = [
        row for name, x in tree.items() for row in f"self.{name} = {_constructor(x)}".split("\n")
    ]
    drawn = (x for x in modules if x["module"].init)
    return lines + [f"start_with({x.op.form(x)}, {x['module'].init})" for x in drawn]


def quoted_names(modules: Iterable[Value]) -> str:
    """As in the `state_dict`."""
    return ", ".join(f'"{".".join(map(str, x["path"]))}"' for x in modules)


def checkpoint_lines(program: Program) -> list[str]:
    """`program` is as it was checked."""
    lines = []
    if calls := owners(program):
        lines.append("calls = {")
        lines += [f'    "{name}": {json.dumps(x)},' for name, x in calls.items()]
        lines += ["}", "keep_owners(self, calls)"]
    if program.switched_off:
        lines.append(f"skip_on_loading(self, {', '.join(map(json.dumps, program.switched_off))})")
    return lines
