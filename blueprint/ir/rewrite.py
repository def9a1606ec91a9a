"""Rebuilding a graph: by rules, by substitution, or with a part cut out as a function."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from blueprint.ir.account import Firing
from blueprint.ir.graph import (
    Function,
    Parameter,
    Relation,
    Tensor,
    Type,
    Value,
    in_place_of,
    walk,
)
from blueprint.ir.loops import Scopes
from blueprint.ir.program import Program


class Context:
    """What a rule may ask about the program around a value."""

    def __init__(self) -> None:
        self.scopes = Scopes()
        self.readings: Counter[Value] = Counter()

    def is_shared(self, x: Value) -> bool:
        """Whether x is read more than once, so that it would be computed anyway."""
        return self.readings[x] > 1


@dataclass(frozen=True)
class Rule:
    """`apply(value, context)` gives an equal value, or None."""

    name: str
    algebra: str
    apply: Callable[[Value, Context], Value | None]


def count_readings(values: Sequence[Value]) -> Counter[Value]:
    """How often each value is read. A reader in a loop that the value lies outside counts twice."""
    readings = Counter(arg for value in values for arg in value.args)
    if any(value.op.opens_loop for value in values):
        scopes = Scopes()
        readings.update(arg for x in values for arg in x.args if scopes.is_read_repeatedly(arg, x))
    return readings


def rebuilt(value: Value, new: Mapping[Value, Value]) -> Value:
    """The value, reading the new versions of its arguments."""
    args = tuple([new.get(arg, arg) for arg in value.args])
    if args == value.args:
        return value
    return Value(value.op, args, value.origin, value.loop, value.as_written, value.is_wide)


def substitute(roots: Iterable[Value], changes: Mapping[Value, Value]) -> dict[Value, Value]:
    """The new version of everything under the roots, once `changes` are put in as they are."""
    new = dict(changes)
    for value in walk(roots, stop=changes.__contains__):
        new[value] = rebuilt(value, new)
    return new


def remapped(program: Program, new: Mapping[Value, Value]) -> Program:
    labels: dict[Value, str] = {}
    for value, label in program.labels.items():
        labels.setdefault(new.get(value, value), label)
    outputs = {name: new.get(value, value) for name, value in program.outputs.items()}
    traced = {first: new.get(value, value) for first, value in program.traced.items()}
    return replace(program, outputs=outputs, labels=labels, traced=traced)


def transform(program: Program, change: Callable[[Value, Value], Value]) -> Program:
    """Each value replaced by `change(old, the same with new arguments)`, arguments first."""
    new: dict[Value, Value] = {}
    for value in program.values:
        with in_place_of(value):
            new[value] = change(value, rebuilt(value, new))
    return remapped(program, new)


def merging_key(value: Value) -> Any:
    """The key for common-subexpression elimination: values with one key are equal."""
    if value.op.stochastic or value.op.opens_loop:
        return value
    return value.op, value.args, value.as_written, value.is_wide


def in_layer_order(values: Iterable[Value]) -> list[Value]:
    """Each after its arguments and otherwise by layer, so that merging keeps the earliest."""
    return walk(sorted(values, key=lambda x: x.origin.stage if x.origin else 0))


def merged(program: Program) -> Program:
    """With each set of equal values computed once.

    A field under `grad` stays apart, since a value that only equals it is held fixed.
    """
    fields = program.grad_fields
    known: dict[Any, Value] = {}
    new: dict[Value, Value] = {}
    for old in in_layer_order(program.values):
        value = rebuilt(old, new)
        new[old] = value if old in fields else known.setdefault(merging_key(value), value)
    return remapped(program, new)


def rewrite(program: Program, rules: Sequence[Rule]) -> tuple[Program, list[Firing]]:
    """Applies the rules until none fits, and merges equal values."""
    firings: list[Firing] = []
    known: dict[Any, Value] = {}
    settled: dict[Value, Value] = {}
    old_readings, context = count_readings(program.values), Context()

    def settle_one(value: Value) -> Value:
        key = merging_key(value)
        if key in known:
            return known[key]
        known[key] = value
        with in_place_of(value):
            for rule in rules:
                if (better := rule.apply(value, context)) is not None:
                    firings.append(Firing(rule.name, rule.algebra, value.origin))
                    known[key] = settle(better)
                    break
        return known[key]

    def settle(root: Value) -> Value:
        for value in walk([root], stop=settled.__contains__):
            result = settle_one(rebuilt(value, settled))
            settled[value] = settled[result] = result
            context.readings[result] += old_readings[value]
        return settled[root]

    for value in in_layer_order(program.values):
        settle(value)
    return remapped(program, settled), firings


def _with_sites(type: Type, new: Mapping[Value, Value]) -> Type:
    if isinstance(type, Tensor) and type.site:
        return type.on(new.get(type.site, type.site))
    if isinstance(type, Relation):
        source, target = (new.get(x, x) for x in (type.source, type.target))
        return replace(type, source=source, target=target)
    return type


def outline(
    name: str, results: Sequence[Value], inputs: Sequence[Value], labels: Mapping[Value, str]
) -> Function:
    """The function from `inputs` to `results`. Every path from a result must end at an input,
    a weight or a number."""
    new: dict[Value, Value] = {}
    # Node sets come first and then relations, as the types of the others name them.
    for x in sorted(inputs, key=lambda x: (not x.is_structure, isinstance(x.type, Relation))):
        parameter = Parameter(inputs.index(x), _with_sites(x.type, new), x.op.is_count)
        new[x] = Value(parameter, (), x.origin)
    parameters = tuple(new[x] for x in inputs)
    for value in walk(results, stop=set(inputs).__contains__):
        new[value] = rebuilt(value, new)
    inner_labels = {copy: labels[value] for value, copy in new.items() if value in labels}
    return Function(name, parameters, tuple(new[x] for x in results), inner_labels)
