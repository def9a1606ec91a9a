"""Rebuilding a graph: by rules, by substitution, or with a part cut out as a function."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from blueprint.ir import primitives as p
from blueprint.ir.graph import Body, Origin, Value, originating, walk
from blueprint.ir.program import Program

Shared = Callable[[Value], bool]


@dataclass(frozen=True)
class Rule:
    """`apply(value, shared)` gives an equal value, or None.

    `shared(x)` says whether x has more than one reader, so that it would be computed anyway.
    """

    name: str
    algebra: str
    apply: Callable[[Value, Shared], Value | None]


@dataclass(frozen=True)
class Firing:
    rule: Rule
    origin: Origin | None


def rebuilt(value: Value, new: Mapping[Value, Value]) -> Value:
    """The value, reading the new versions of its arguments and site."""
    args = tuple(new.get(arg, arg) for arg in value.args)
    site = value.site and new.get(value.site, value.site)
    if site is value.site and args == value.args:
        return value
    return replace(value, args=args, site=site)


def substitute(roots: Iterable[Value], changes: Mapping[Value, Value]) -> dict[Value, Value]:
    """The new version of everything under the roots, once `changes` are put in as they are."""
    new = dict(changes)
    for value in walk(roots, stop=changes.__contains__, sites=True):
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
    for value in walk(program.outputs.values(), sites=True):
        with originating(value.origin):
            new[value] = change(value, rebuilt(value, new))
    return remapped(program, new)


def remapped_body(body: Body, new: Mapping[Value, Value]) -> Body:
    parameters, results = ([new.get(x, x) for x in xs] for xs in (body.parameters, body.results))
    labels = {new.get(x, x): name for x, name in body.labels.items()}
    return Body(body.name, tuple(parameters), tuple(results), labels)


def identity(value: Value) -> Any:
    """Values with one identity are equal."""
    if value.op.stochastic:
        return value
    attrs = tuple((name, type(item), item) for name, item in value.attrs.items())
    return value.op, value.args, value.site, value.width, value.rep, attrs


def rewrite(program: Program, rules: Sequence[Rule]) -> tuple[Program, list[Firing]]:
    """Applies the rules until none fits, and merges equal values."""
    firings: list[Firing] = []
    known: dict[Any, Value] = {}
    settled: dict[Value, Value] = {}
    old_readers = Counter(arg for value in program.values for arg in value.args)
    readers: Counter[Value] = Counter()

    def settle_one(value: Value) -> Value:
        key = identity(value)
        if key not in known:
            known[key] = value
            for rule in rules:
                with originating(value.origin):
                    better = rule.apply(value, lambda x: readers[x] > 1)
                if better is not None:
                    firings.append(Firing(rule, value.origin))
                    known[key] = settle(better)
                    break
        return known[key]

    def settle(root: Value) -> Value:
        for value in walk([root], stop=settled.__contains__, sites=True):
            result = settle_one(rebuilt(value, settled))
            settled[value] = settled[result] = result
            readers[result] += old_readers[value]
        return settled[root]

    # Of equal values, the one from the earliest layer is kept.
    for value in sorted(program.values, key=lambda x: x.origin.stage if x.origin else 0):
        settle(value)
    return remapped(program, settled), firings


def outline(
    name: str, results: Sequence[Value], inputs: Sequence[Value], labels: Mapping[Value, str]
) -> Body:
    """The function from `inputs` to `results`. Every path from a result must end at an input,
    a weight or a number."""
    parameters = {value: replace(value, op=p.PARAMETER, args=(), attrs={}) for value in inputs}
    # Sites stay as they were: they say where the rows lie, and are never evaluated.
    new: dict[Value, Value] = dict(parameters)
    for value in walk(results, stop=parameters.__contains__):
        new[value] = replace(value, args=tuple(new[arg] for arg in value.args))
    inner_labels = {copy: labels[value] for value, copy in new.items() if value in labels}
    return Body(name, tuple(parameters.values()), tuple(new[x] for x in results), inner_labels)
