"""The `groups` of a spec: for each type, how each generator acts."""

from __future__ import annotations

import math
from collections.abc import Mapping
from operator import mul

from blueprint import limits
from blueprint.checker.evaluator import Evaluator
from blueprint.checker.faults import Faults, placed
from blueprint.checker.names import check_name, check_weights_name
from blueprint.domains.base import ALL_KINDS, Domain
from blueprint.frontend.diagnostics import Refusal
from blueprint.frontend.spec.reader import Document, KeyPath
from blueprint.frontend.syntax.parser import parse_formula
from blueprint.groups.actions import Action
from blueprint.groups.finite import DeclaredGroup, Move, types_of

# A coarser matrix would leave an error that `verify` can measure.
_ORTHOGONAL_TO = 1e-12
_FORMS = "write a signed permutation such as [3, -1, 2], or a matrix such as [[0, -1], [1, 0]]"


def _number(evaluator: Evaluator, document: Document, path: KeyPath) -> float:
    if type(written := document.data_at(path)) in (int, float):
        return written
    with placed(document.span(path)):
        return evaluator.number(parse_formula(document.values[path]))


_ROWS = "if it is a row of a matrix, put the rows in one more pair of brackets"


def _signed_permutation(numbers: list[float]) -> Move:
    size = len(numbers)
    if size > limits.COMPONENTS:
        raise Refusal(f"a type may have {limits.COMPONENTS:,} components", kind="limit")
    sources = set(map(abs, numbers))
    if missing := set(range(1, size + 1)) - sources:
        advice = f"list each of 1 to {size} once, with a minus where the sign changes"
        if 0 in sources and len(sources) == size:
            advice = "components are counted from 1, so that each can have a sign; " + _ROWS
        elif any(number % 1 for number in numbers) or 0 in sources:
            advice = _ROWS
        raise Refusal(f"this generator is no permutation: it lacks {min(missing)}", advice)
    return tuple(map(int, numbers))


def _orthogonal_matrix(rows: list[list[float]]) -> Move:
    size = len(rows)
    for row in rows:
        if len(row) != size:
            shape = f"it has {size} rows, and one of {len(row)} numbers"
            raise Refusal(f"this matrix is not square: {shape}", _FORMS)
    if size > limits.COMPONENTS_UNDER_MATRICES:
        message = f"a matrix may have {limits.COMPONENTS_UNDER_MATRICES} rows"
        raise Refusal(message, "split the type, or give a signed permutation", "limit")
    for a, first in enumerate(rows, 1):
        for b, second in enumerate(rows[:a], 1):
            product = sum(map(mul, first, second))
            error = abs(product - 1 if a == b else product)
            if error <= _ORTHOGONAL_TO:
                continue
            cause = f"rows {b} and {a} have the product {product:.13g}"
            if a == b:
                cause = f"row {a} has the length {math.sqrt(product):.13g}"
            advice = "its rows must have length 1, and stand at right angles"
            if error < 0.02:
                advice = "in place of rounded numbers, write formulas such as cos(2 * pi / 3)"
            raise Refusal(f"this matrix is not orthogonal: {cause}", advice)
    return tuple(tuple(map(float, row)) for row in rows)


def _generator(evaluator: Evaluator, document: Document, path: KeyPath) -> Move:
    def numbers(row: KeyPath) -> list[float]:
        return [_number(evaluator, document, (*row, n)) for n in range(len(document.data_at(row)))]

    entries = document.data_at(path)
    are_rows = {isinstance(entry, list) for entry in entries}
    if len(are_rows) != 1:
        raise Refusal("a generator is a list of numbers, or a list of rows", _FORMS)
    if are_rows == {False}:
        return _signed_permutation(numbers(path))
    return _orthogonal_matrix([numbers((*path, n)) for n in range(len(entries))])


def _check_type_name(name: str) -> None:
    if check_name(name) in ALL_KINDS:
        raise Refusal(f"`{name}` is a built-in type", "choose another name", "name")
    check_weights_name(name)  # a bundle's weights go by the names of its parts


class _Reader:
    def __init__(self, evaluator: Evaluator, document: Document, faults: Faults) -> None:
        self.evaluator, self.document, self.faults = evaluator, document, faults
        self.sizes: dict[str, int] = {}
        self.generators = 0

    def _action(self, group: str, kind: str) -> Action:
        moves = []
        for number in range(len(self.document.data["groups"][group][kind])):
            path = ("groups", group, kind, number)
            with self.faults.caught(self.document.span(path)):
                moves.append(_generator(self.evaluator, self.document, path))
                if (size := len(moves[-1])) != self.sizes.setdefault(kind, size):
                    known = f"`{kind}` has {self.sizes[kind]}"
                    raise Refusal(f"this generator moves {size} components, but {known}")
        return tuple(moves)

    def types(self, group: str) -> dict[str, Action]:
        written, types = self.document.data["groups"][group], {}
        if not written or not all(written.values()):
            raise Refusal("a group needs a type, and each type a generator", _FORMS)
        first, count = next((kind, len(moves)) for kind, moves in written.items())
        self.generators += count
        if self.generators > limits.GENERATORS:
            advice = "leave out those that are products of others"
            raise Refusal(f"a spec may have {limits.GENERATORS} generators", advice, "limit")
        for kind, moves in written.items():
            with self.faults.caught(self.document.key_span(("groups", group, kind))):
                _check_type_name(kind)
                if len(moves) != count:
                    raise Refusal(
                        f"the number of generators is {len(moves)} here, and {count} for `{first}`",
                        "each type lists them all, in one order. One that leaves a type as it is "
                        "is written [1, 2, ...]. A matrix needs one more pair of brackets",
                    )
                types[kind] = self._action(group, kind)
        return types


def read_groups(
    evaluator: Evaluator, domain: Domain, document: Document, faults: Faults
) -> Mapping[str, DeclaredGroup]:
    groups, reader, before = {}, _Reader(evaluator, document, faults), faults.refusals
    for name in document.data.get("groups") or ():
        with faults.caught(document.key_span(("groups", name))):
            domain.check_group_name(check_name(name))
            groups[name] = DeclaredGroup(name, reader.types(name))
    if faults.refusals > before:
        faults.stop_on_errors()
    types = tuple(types_of(groups.values()).values())
    for name, group in groups.items():
        with faults.caught(document.key_span(("groups", name))):
            domain.generated_by(group.generators, types)
    return groups
