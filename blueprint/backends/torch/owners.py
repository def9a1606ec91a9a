"""Marks by which a checkpoint knows a call that has no name, wherever an edit has moved it.

They follow the checked IR, so spaces, keywords, params and the order of a sum's terms don't count.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable

from blueprint.ir import ops
from blueprint.ir import pointwise as pw
from blueprint.ir.declarations import ModulePath, dotted
from blueprint.ir.graph import Value, users
from blueprint.ir.ops.constants import module_of
from blueprint.ir.program import Program


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:6]


def _weights_of(x: Value) -> Value | None:
    x = x.args[0] if isinstance(x.op, ops.Weight) else x
    return x if isinstance(x.op, ops.Submodule) else None


class _Marks:
    def __init__(self, program: Program) -> None:
        self.labels, self.readers = program.labels, users(program.values)
        self.formulas: dict[Value, str] = {}  # back to the nearest names
        for x in program.values:
            fields = [getattr(x.op, name, None) for name in ("end", "how", "start")]
            formula = _digest(x.op.name, fields, self._operands(x, x.args))
            self.formulas[x] = self.labels.get(x, formula)

    def _operands(self, x: Value, args: Iterable[Value | None]) -> list[str]:
        parts = [self.formulas[arg] if arg else "" for arg in args if not arg or arg.width]
        return sorted(parts) if x.op in (pw.ADD, pw.MUL) else parts

    def of(self, steps: list[Value]) -> tuple[str, str, str]:
        """What a call reads; with what reads it; and with all that follows, up to a name."""
        first, x = steps[0], steps[-1]
        marks = [_digest(first.op.name, self._operands(first, first.args))]
        while x not in self.labels and self.readers[x]:
            reader = self.readers[x][0]
            others = (None if arg is x else arg for arg in reader.args)
            marks.append(_digest(marks[-1], reader.op.name, self._operands(reader, others)))
            x = reader
        return marks[0], marks[min(1, len(marks) - 1)], _digest(marks[-1], self.labels.get(x))


def owners(program: Program) -> dict[str, tuple[str, ...]]:
    """For each numbered name, its call as written, and its marks from coarse to fine."""
    if len(program.unnamed) < 2:
        return {}
    steps: dict[ModulePath, list[Value]] = {}
    for x in program.values:
        is_constant = isinstance(x.op, ops.Weight) and module_of(x).role == "constant"
        used = [x] if is_constant else () if isinstance(x.op, ops.Weight) else x.args
        for module in filter(None, map(_weights_of, used)):
            is_own = is_constant or module_of(module).role != "constant"
            assert isinstance(module.op, ops.Submodule)
            path = module.op.path
            for name in (path[:n] for n in range(1, len(path) + 1) if is_own):
                if name in program.unnamed:
                    steps.setdefault(name, []).append(x)  # type: ignore[arg-type]
    if len(steps) < 2:
        return {}
    marks = _Marks(program)
    found: dict[str, tuple[str, ...]] = {}
    for name in filter(steps.__contains__, program.unnamed):
        if any(isinstance(key, int) and key > 0 for key in name):
            continue  # a definition's calls are the same in every round
        first = steps[name][0].origin
        round_one = [x for x in steps[name] if first and x.origin and x.origin.stage == first.stage]
        found[dotted(name)] = (program.unnamed[name], *marks.of(round_one or steps[name]))
    return found
