"""Rewrites that keep work out of the step loop, and the cost of `past` linear in the length."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce
from itertools import groupby

from blueprint.ir import build, steps
from blueprint.ir import pointwise as pw
from blueprint.ir import primitives as p
from blueprint.ir.graph import Body, Primitive, Value, originating, walk
from blueprint.ir.rewrite import Rule, Shared, rebuilt

RUNNING = Primitive("running", "running_{how}({0}, {1})", ordered=True)

# Between `PAD` and `UNPAD` a tensor is [batch, step, channels], which no other rule may touch.
PAD = Primitive("padded", "{1}.pad({0})")
RUN = Primitive("padded", "{1}({0})[0]", ordered=True)
UNPAD = Primitive("unpad", "{1}.unpad({0})")
LAST = Primitive("last", "last_step({0}, {1})", ordered=True)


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
        if known not in inside and known.site and offset not in inside:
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


def _run_along(value: Value, shared: Shared) -> Value | None:
    if value.op not in (p.AGGREGATE, p.DEGREE) or value.args[-1].op is not p.PAST:
        return None
    nodes = value.args[-1].args[0]
    if value.op is p.DEGREE:
        return build.add(Value(p.INDEX, (nodes,), nodes, 1), 1)
    message, how = value.args[0], value["how"]
    if message.op is not p.GATHER or message["end"] != "j" or how in ("std", "first"):
        return None
    x = message.args[0]
    return x if how == "last" else replace(value, op=RUNNING, args=(x, nodes))


def _stay_padded(value: Value, shared: Shared) -> Value | None:
    if value.op is p.RECUR and value.place == "node":
        x, nodes, module = value.args
        # What a cell leaves past a sequence's end is finite, and no real step of the next reads it.
        padded = x.args[0] if x.op is UNPAD else Value(PAD, (x, nodes))
        return replace(value, op=UNPAD, args=(Value(RUN, (padded, module)), nodes), attrs={})
    if value.op is p.POOL and value["how"] == "last" and value.args[0].op is UNPAD:
        return replace(value, op=LAST, args=value.args[0].args, attrs={})
    return None


RULES = (
    Rule(
        "split",
        "W concat(x_i, h_j) = W1 x_i + W2 h_j, with W1 x outside the loop",
        _hoist_projections,
    ),
    Rule("recognise", "f_j aggregated over past is a running sum, mean, max or min", _run_along),
    Rule(
        "recognise", "lstm and gru are torch's kernels, on a batch that stays padded", _stay_padded
    ),
)
