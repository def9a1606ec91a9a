"""Reverse-mode differentiation, from values to values.

A derivative made this way is ordinary forward code: it needs no autograd, is rewritten and fused
like the rest, and traces.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce

from blueprint.ir import build, ops
from blueprint.ir.graph import Originating, Value, current_origin, walk
from blueprint.ir.loops import Scan
from blueprint.ir.pullbacks import pullback
from blueprint.ir.rewrite import in_layer_order

# The parts of a gradient, by the range of channels that each is for.
Parts = dict[tuple[int, int], Value]
Naming = Callable[[Value], str]


def _joined(x: Value, parts: Parts) -> Value:
    """Parts that don't overlap are laid side by side, and the rows of them are added."""
    rows, left = [], dict(parts)
    while left:
        row, reached = [], 0
        for start, stop in sorted(left):
            if start > reached:
                row.append(build.zeros(x, start - reached))
            if start >= reached:
                row.append(left.pop((start, stop)))
                reached = stop
        if reached < x.width:
            row.append(build.zeros(x, x.width - reached))
        rows.append(build.concat(row))
    return reduce(build.add, rows)


def _as_backward_of(step: Value, result: Value, name: Naming | None) -> Originating:
    """Gradients belong to the `grad` that asked for them, in the round of the step undone."""
    origin = current_origin()
    if origin is None or step.origin is None or name is None:
        return Originating(origin)
    undone = step.origin.calls[len(origin.calls) :]
    calls = (*origin.calls, *(call._replace(backward=call.backward + 1) for call in undone))
    return Originating(origin._replace(calls=calls, hint=f"d_{name(result)}"))


def backpropagate(
    steps: Sequence[Value],
    seeds: Iterable[tuple[Value, Value]],
    leaves: Sequence[Value],
    name: Naming | None = None,
) -> dict[Value, Value]:
    """The gradient by each leaf that has one, given that by some of the steps or leaves.

    `steps` are the values between the leaves and the seeds, each after its arguments.
    """
    found: dict[Value, Parts] = {x: {} for x in (*leaves, *steps)}

    def add(x: Value, term: Value, channels: tuple[int, int]) -> None:
        parts = found[x]
        parts[channels] = build.add(parts[channels], term) if channels in parts else term

    for x, seed in seeds:
        if x in found:
            add(x, seed, (0, x.width))
    for step in reversed(steps):
        if not found[step]:
            continue
        with _as_backward_of(step, step, name):
            g = _joined(step, found[step])
        for number, arg in enumerate(step.args):
            if arg not in found:
                continue
            with _as_backward_of(step, arg, name):
                if isinstance(step.op, ops.Slice):
                    add(arg, g, (step.op.start, step.op.stop))
                elif term := pullback(step.op, step, g, number):
                    add(arg, term, (0, arg.width))
    return {x: _joined(x, found[x]) for x in leaves if found[x]}


def between(x: Value, y: Value) -> list[Value]:
    """The values through which a small change of x reaches y, each after its arguments."""

    def is_fixed(z: Value) -> bool:
        # The checker refuses a path through a cell, so x moves none of its results that y reads.
        return z.is_structure or bool(z.categories) or isinstance(z.op, Scan)

    moved = {x: None}
    for value in walk([y], stop=lambda z: z is x or is_fixed(z)):
        if not moved.keys().isdisjoint(value.args):
            moved[value] = None
    return list(moved) if y in moved else []


def differentiated(values: Iterable[Value]) -> set[Value]:
    """All that lies between a field and its energy, for each `grad` among these values."""
    operands = (value.args[:2] for value in values if value.op.differentiates)
    return {step for energy, field in operands for step in between(field, energy)[1:]}


def gradient(y: Value, x: Value, name: Naming | None = None) -> Value:
    """The derivative of the sum of y by x, with all that doesn't follow from x held fixed."""
    seed = build.to_site(build.literal(1), y.site)
    moved = dict.fromkeys(between(x, y)[1:])
    # Layer by layer, the gradient of a shared value adds up in a way that a loop can repeat.
    steps = [step for step in in_layer_order(moved) if step in moved]
    found: Mapping[Value, Value] = backpropagate(steps, [(y, seed)], [x], name)
    return found.get(x) or build.to_site(build.zeros(x), x.site)
