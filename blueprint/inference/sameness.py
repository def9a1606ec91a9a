"""Whether two programs do the same thing with the same weights."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import fields, is_dataclass

from blueprint.checker.analysis import Model
from blueprint.groups.representations import Rep
from blueprint.ir.graph import Op, Tensor, Value, walk
from blueprint.ir.pointwise import Pointwise
from blueprint.passes.residues import with_residues_zeroed


def as_computed(part: object) -> Hashable:
    """An operation or a type, without what it says of a grid's point group.

    A `vector` on a grid lists the claimed generators, which changes none of its numbers. How many
    components a regular field has, and in which order, does hang on the group.
    """
    if isinstance(part, Tensor):
        return tuple(map(as_computed, part))
    if isinstance(part, Rep) and part.plain_name != "regular":
        is_of_grid = not part.parts and all(x.group == "point" for x in part.generators)
        return (part.plain_name, part.group, part.size) if is_of_grid else part
    if isinstance(part, Op) and is_dataclass(part) and not isinstance(part, Pointwise):
        return type(part), *(as_computed(getattr(part, x.name)) for x in fields(part) if x.compare)
    return part


class _Numbering:
    """Equal operations of equal arguments get one number, whichever program they are in."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}

    def of(self, results: Iterable[Value]) -> dict[Value, int]:
        found: dict[Value, int] = {}
        for value in walk(results):
            key = (as_computed(value.op), *(found[arg] for arg in value.args))
            found[value] = self._numbers.setdefault(key, len(self._numbers))
        return found


def finished_values(model: Model) -> list[Value]:
    """After the layers are lowered, claims still have a say in these two steps."""
    program = with_residues_zeroed(model.program, model.residues)
    return model.signature.domain.finish(program).values


def are_same(values: list[Value], others: list[Value]) -> bool:
    numbering = _Numbering()
    return list(numbering.of(values).values()) == list(numbering.of(others).values())


def first_difference(values: Iterable[Value], others: Iterable[Value]) -> Value | None:
    """The first of the values that has no equal among the others."""
    numbering = _Numbering()
    known = set(numbering.of(others).values())
    return next((x for x, number in numbering.of(values).items() if number not in known), None)
