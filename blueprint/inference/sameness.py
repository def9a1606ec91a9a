"""Whether two programs do the same thing with the same weights."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from blueprint.checker.analysis import Model
from blueprint.ir.graph import Value, walk


class _Numbering:
    """Equal operations of equal arguments get one number, whichever program they are in."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}

    def of(self, results: Iterable[Value]) -> dict[Value, int]:
        found: dict[Value, int] = {}
        for value in walk(results):
            key = (value.op, *(found[arg] for arg in value.args))
            found[value] = self._numbers.setdefault(key, len(self._numbers))
        return found


def finished_values(model: Model) -> list[Value]:
    """A claim shapes a model twice: as its layers are lowered, and as its domain finishes it."""
    return model.signature.domain.finish(model.program).values


def are_same(values: list[Value], others: list[Value]) -> bool:
    numbering = _Numbering()
    return list(numbering.of(values).values()) == list(numbering.of(others).values())


def first_difference(values: Iterable[Value], others: Iterable[Value]) -> Value | None:
    """The first of the values that has no equal among the others."""
    numbering = _Numbering()
    known = set(numbering.of(others).values())
    return next((x for x, number in numbering.of(values).items() if number not in known), None)
