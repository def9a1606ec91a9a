"""A second way through each part of a model that reads a layer's weights.

    if are_plain(self, "near"):
        h = neighbor_sum(F.linear(x, self.near.weight), edges) + self.near.bias
    else:
        (h,) = self._calling_layers1(x, edges)

A spec is compiled twice: `fast` with all its rewrites, and `calling` with every layer called. Most
of the spec's values are in both, and there the two can change places. A fallback is the smallest
part between such values that holds a reading, so the other layers keep their rewrites.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

from blueprint.ir import primitives as p
from blueprint.ir.graph import Body, Value, users, walk
from blueprint.ir.program import Fallback, Program
from blueprint.ir.rewrite import outline

_NOT_COMPUTED = (*p.INLINE, p.ARGUMENT)


def _with_bodies(value: Value) -> Iterator[Value]:
    yield value
    for body in (item for item in value.attrs.values() if isinstance(item, Body)):
        for inner in walk(body.results):
            yield from _with_bodies(inner)


def _layers_used(value: Value) -> Iterator[tuple[Value, bool]]:
    """Each layer that the value uses, and whether it is called."""
    for x in _with_bodies(value):
        for arg in x.args if x.op is not p.WEIGHT else ():
            if arg.op is p.WEIGHT:
                yield arg.args[0], False
            elif arg.op is p.MODULE:
                yield arg, x.op.calls


def layers_read(values: Iterable[Value]) -> list[Value]:
    read = (layer for x in values for layer, is_called in _layers_used(x) if not is_called)
    return sorted(set(read), key=lambda layer: layer["number"])


def _twins(fast: Program, calling: Program) -> dict[Value, Value]:
    """For values of `fast`, the equal ones of `calling`."""
    left = {x for x in fast.values if x.op not in (*_NOT_COMPUTED, p.SAMPLES)}
    right, twins = set(calling.values), {}
    for first, x in fast.traced.items():
        if x in left and (y := calling.traced[first]) in right:
            twins[x] = y
            left.remove(x)
            right.remove(y)
    return twins


def _tied(values: Iterable[Value], paired: set[Value]) -> set[Value]:
    """The unpaired values that can't be computed twice, or that use a layer, and what follows."""
    tied: set[Value] = set()
    for x in values:
        if x in paired or x.op in _NOT_COMPUTED:
            continue
        if x.op.stochastic or any(_layers_used(x)) or not tied.isdisjoint(x.args):
            tied.add(x)
    return tied


def _cycles(roots: Iterable[Value], needs: Callable[[Value], list[Value]]) -> list[list[Value]]:
    """The strongly connected components of a graph, by Kosaraju's two walks."""
    order = walk(roots, reads=needs)
    needed_by: dict[Value, list[Value]] = {x: [] for x in order}
    for x in order:
        for y in needs(x):
            needed_by[y].append(x)
    placed: set[Value] = set()
    components = []
    for x in reversed(order):
        if x not in placed:
            components.append(walk([x], stop=placed.__contains__, reads=needed_by.__getitem__))
            placed.update(components[-1])
    return components


def _parts(fast: Program, calling: Program, twins: Mapping[Value, Value]) -> list[list[Value]]:
    """The sets of values of `fast` that read a layer, and that must be swapped as a whole."""
    place = {x: number for number, x in enumerate(fast.values)}
    readers, others = users(fast.values), users(calling.values)
    # The two programs share values that no pass changed. Twins count as one value.
    as_fast = {y: x for x, y in twins.items()}
    tied = _tied(fast.values, set(twins)) | _tied(calling.values, set(as_fast))

    def needs(x: Value) -> list[Value]:
        found: list[Value] = []
        if x in place:
            found += [*x.args, *readers[x]] if x in tied else x.args
        if (y := twins.get(x, x)) in others:
            linked = [*y.args, *others[y]] if x in tied else y.args
            found += (as_fast.get(z, z) for z in linked)
        return [y for y in found if y.op not in _NOT_COMPUTED]

    while True:
        components = _cycles(fast.outputs.values(), needs)
        parts = [sorted(filter(place.__contains__, x), key=place.__getitem__) for x in components]
        parts = [part for part in parts if layers_read(part)]
        # Only a value with a twin can leave its part.
        leaking = {
            x
            for part in map(set, parts)
            for x in part
            if x not in twins and not part.issuperset(readers[x])
        }
        if not leaking:
            return parts
        tied |= leaking


def with_fallbacks(fast: Program, calling: Program) -> Program:
    assert not layers_read(calling.values), "a rewrite has taken a called layer apart"
    twins = _twins(fast, calling)
    as_fast = {y: x for x, y in twins.items()}
    parts, readers = _parts(fast, calling, twins), users(fast.values)

    def inputs_of(part: list[Value]) -> list[Value]:
        """In `calling`."""
        own = {twins[x]: None for x in part if x in twins}

        def is_given(y: Value) -> bool:
            return y.op is p.ARGUMENT or (y in as_fast and y not in own)

        return list({arg: None for y in walk(own, is_given) for arg in y.args if is_given(arg)})

    inputs = [inputs_of(part) for part in parts]
    read_elsewhere = {*fast.outputs.values(), *(as_fast.get(y) for given in inputs for y in given)}
    fallbacks = []
    for part, given in zip(parts, inputs, strict=True):
        inside = set(part)
        results = [x for x in part if x in read_elsewhere or not inside.issuperset(readers[x])]
        body = outline("calling_layers", [twins[x] for x in results], given, calling.labels)
        own_inputs = tuple(as_fast.get(y, y) for y in given)
        layers = tuple(layers_read(part))
        fallbacks.append(Fallback(layers, tuple(part), own_inputs, tuple(results), body))
    return replace(fast, fallbacks=tuple(fallbacks))
