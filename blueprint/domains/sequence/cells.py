"""Rewrites of a hand-written cell, which leave as little as they can in the step loop."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce
from itertools import groupby, pairwise

from blueprint.ir import build, steps
from blueprint.ir import pointwise as pw
from blueprint.ir import primitives as p
from blueprint.ir.graph import Body, Primitive, Value, originating, users, walk
from blueprint.ir.patterns import is_learned_sum
from blueprint.ir.rewrite import Rule, Shared, rebuilt, remapped_body

GATES = Primitive("gates", "{0}.split({widths}, -1)")


def _projected_outside(value: Value, inside: set[Value]) -> Value:
    """The same value, as what reads a state plus what does not, where that saves work."""
    if value.op is p.LINEAR and value["groups"] == 1 and value.args[0].op is p.CONCAT:
        joined, matrix = value.args
        terms: dict[bool, list[Value]] = {True: [], False: []}
        start = 0
        for recurs, group in groupby(_parts(joined), key=inside.__contains__):
            parts = list(group)
            x = parts[0] if len(parts) == 1 else build.concat(parts)
            columns = build.channels(matrix, start, start + x.width)
            terms[recurs].append(build.linear(x, columns, value.width))
            start += x.width
        if terms[False]:
            return reduce(
                build.add, [*terms[True][1:], reduce(build.add, terms[False])], terms[True][0]
            )
    if value.op is pw.ADD and value.args[0].op is pw.ADD and value.args[1].site is None:
        (recurring, known), offset = value.args[0].args, value.args[1]
        if known not in inside and known.site and offset not in inside and is_learned_sum(known):
            return build.add(recurring, build.add(known, offset))
    return value


def _parts(x: Value) -> list[Value]:
    return [part for arg in x.args for part in _parts(arg)] if x.op is p.CONCAT else [x]


def _hoist_projections(value: Value, shared: Shared) -> Value | None:
    if value.op is not steps.SCAN:
        return None
    step: Body = value["step"]
    nodes, count = value.args[0], value["states"]
    carried = [replace(x, op=steps.CARRIED, site=nodes) for x in step.parameters[:count]]
    new = dict(zip(step.parameters, (*carried, *value.args[count + 1 :]), strict=True))
    new |= {x.site: nodes for x in step.parameters if x.site}
    given = set(new.values()) - set(carried)
    inside, changed = set(carried), False
    for old in walk(step.results, stop=new.__contains__):
        new[old] = plain = rebuilt(old, new)
        if not inside.isdisjoint(plain.args):
            with originating(old.origin):
                new[old] = _projected_outside(plain, inside)
            changed |= new[old] is not plain
            for x in walk([new[old]], stop=lambda x: x in inside or x in given):
                (given if inside.isdisjoint(x.args) else inside).add(x)
    if not changed:
        return None
    results = [new[x] for x in step.results]
    labels = {new[x]: name for x, name in step.labels.items()}
    live = dict.fromkeys([*carried, *walk(results, stop=lambda x: x not in inside)])
    return steps.scan(carried, results, live, labels)


def _gates(whole: Value, readers: list[Value]) -> dict[Value, Value]:
    """Its slices as the parts of one split, if there are several and none overlap."""
    slices = [x for x in readers if x.op is p.SLICE]
    cuts = sorted({0, whole.width, *(x[end] for x in slices for end in ("start", "stop"))})
    parts = list(pairwise(cuts))
    if len(slices) < 2 or any((x["start"], x["stop"]) not in parts for x in slices):
        return {}
    widths = tuple(stop - start for start, stop in parts)
    gates = Value(GATES, (whole,), attrs={"widths": widths})
    return {x: build.pick(gates, cuts.index(x["start"]), x) for x in slices}


def _split_gates(value: Value, shared: Shared) -> Value | None:
    # The gradient of each slice is a tensor of the whole width, but that of a split is one `cat`.
    if value.op is not steps.SCAN:
        return None
    step: Body = value["step"]
    picks: dict[Value, Value] = {}
    for whole, readers in users(walk(step.results)).items():
        picks |= _gates(whole, readers)
    if not picks:
        return None
    new: dict[Value, Value] = {}
    for old in walk(step.results):
        chosen = picks.get(old, old)
        for x in walk([chosen], stop=new.__contains__):
            new[x] = rebuilt(x, new)
        new[old] = new[chosen]
    return replace(value, attrs={**value.attrs, "step": remapped_body(step, new)})


RULES = (
    Rule("split", "W [x_i, h_j] = W1 x_i + W2 h_j, with W1 x before the loop", _hoist_projections),
    Rule("recognise", "a cell's gates are one split", _split_gates),
)
