"""A second way through each part of a model that reads a layer's weights.

    if are_plain(self, "near"):
        h = neighbor_sum(F.linear(x, self.near.weight), edges) + self.near.bias
    else:
        h = self._h_by_calls(x, edges)

A spec is compiled twice: `fast` with all its rewrites, and `calling` with every layer called. Most
of the spec's values are in both, and there the two can change places. A fallback is the smallest
part between such values that holds a reading, so the other layers keep their rewrites.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

from blueprint.ir import loops, ops
from blueprint.ir.graph import Value, walk
from blueprint.ir.names import Names
from blueprint.ir.program import Fallback, Program
from blueprint.ir.rewrite import outline


def _is_computed(x: Value) -> bool:
    return not (x.op.inline or isinstance(x.op, ops.Argument))


def _operands(x: Value) -> list[Value]:
    """The computed values that x reads, also through those that are written out in place."""
    return [y for arg in x.args for y in ([arg] if _is_computed(arg) else _operands(arg))]


def _readers(program: Program) -> dict[Value, list[Value]]:
    found: dict[Value, list[Value]] = {x: [] for x in program.values if _is_computed(x)}
    for x in found:
        for operand in _operands(x):
            found[operand].append(x)
    return found


def with_functions(values: Iterable[Value]) -> Iterator[Value]:
    """These values, and those of the functions that they call."""
    for value in values:
        yield value
        for function in value.op.functions:
            yield from with_functions(walk(function.results))


def _layers_used(value: Value) -> Iterator[tuple[Value, bool]]:
    """Each layer that the value uses, and whether it is called."""
    for x in with_functions([value]):
        for arg in () if isinstance(x.op, ops.Weight) else x.args:
            if isinstance(arg.op, ops.Weight):
                yield arg.args[0], False
            elif isinstance(arg.op, ops.Submodule):
                yield arg, x.op.calls


def layers_read(values: Iterable[Value]) -> list[Value]:
    read = (layer for x in values for layer, is_called in _layers_used(x) if not is_called)
    return list(dict.fromkeys(read))


def _twins(fast: Program, calling: Program) -> dict[Value, Value]:
    """For values of `fast`, the equal ones of `calling`."""
    left, right = (set(filter(_is_computed, x.values)) for x in (fast, calling))
    twins = {}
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
        if x in paired or not _is_computed(x):
            continue
        is_unique = x.op.stochastic or x.op.opens_loop
        if is_unique or any(_layers_used(x)) or not tied.isdisjoint(_operands(x)):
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
    readers, others = _readers(fast), _readers(calling)
    # The two programs share values that no pass changed. Twins count as one value.
    as_fast = {y: x for x, y in twins.items()}
    tied = _tied(fast.values, set(twins)) | _tied(calling.values, set(as_fast))

    def needs(x: Value) -> list[Value]:
        found: list[Value] = []
        if x in readers:
            found += [*_operands(x), *readers[x]] if x in tied else _operands(x)
        if (y := twins.get(x, x)) in others:
            linked = [*_operands(y), *others[y]] if x in tied else _operands(y)
            found += (as_fast.get(z, z) for z in linked)
        return found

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
        if leaking <= tied:
            return parts
        tied |= leaking


def _loops_around(x: Value, scopes: loops.Scopes) -> set[Value]:
    found, counter = set(), scopes[x]
    while counter:
        found.add(counter)
        counter = counter.loop
    return found


def _loops_crossed(part: list[Value], scopes: loops.Scopes) -> set[Value]:
    """The loops that must switch as a whole: those that hold only some of the part, and cells,
    which would otherwise ask at every step."""
    around = [_loops_around(x, scopes) for x in part]
    shared = {x for x in set.intersection(*around) if isinstance(x.op, loops.Round)}
    return set.union(*around) - shared


def _paired_parts(fast: Program, calling: Program) -> tuple[dict[Value, Value], list[list[Value]]]:
    twins, scopes = _twins(fast, calling), loops.Scopes()
    while True:
        parts = _parts(fast, calling, twins)
        crossed = {counter for part in parts for counter in _loops_crossed(part, scopes)}
        inside = [
            x
            for x in twins
            if not crossed.isdisjoint(_loops_around(x, scopes))
            or (isinstance(x.op, loops.Loop) and x.args[0] in crossed)
        ]
        if not inside:
            return twins, parts
        for x in inside:
            del twins[x]


def with_fallbacks(fast: Program, calling: Program) -> Program:
    assert not layers_read(calling.values), "a rewrite has taken a called layer apart"
    twins, parts = _paired_parts(fast, calling)
    names = Names(fast.labels, fast.values)
    as_fast, readers = {y: x for x, y in twins.items()}, _readers(fast)

    def inputs_of(part: list[Value]) -> list[Value]:
        """In `calling`."""
        own = {twins[x]: None for x in part if x in twins}

        def is_given(y: Value) -> bool:
            return isinstance(y.op, ops.Argument) or (y in as_fast and y not in own)

        return list({arg: None for y in walk(own, is_given) for arg in y.args if is_given(arg)})

    calling_labels = dict(calling.labels)
    inputs = [inputs_of(part) for part in parts]
    read_elsewhere = {*fast.outputs.values(), *(as_fast.get(y) for given in inputs for y in given)}
    fallbacks = []
    for part, given in zip(parts, inputs, strict=True):
        inside = set(part)
        results = [x for x in part if x in read_elsewhere or not inside.issuperset(readers[x])]
        name = f"{names(results[-1])}_by_calls"
        function = outline(
            name,
            [twins[x] for x in results],
            given,
            calling_labels | {y: names(as_fast.get(y, y)) for y in given},
        )
        own_inputs = tuple(as_fast.get(y, y) for y in given)
        layers = tuple(layers_read(part))
        fallbacks.append(Fallback(layers, tuple(part), own_inputs, tuple(results), function))
    return replace(fast, fallbacks=tuple(fallbacks))
