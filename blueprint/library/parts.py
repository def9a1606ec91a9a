"""Functions of bundles."""

from __future__ import annotations

from collections.abc import Callable

from blueprint.frontend.diagnostics import Refusal
from blueprint.frontend.syntax.tree import Expr
from blueprint.groups.representations import SCALAR
from blueprint.ir import build
from blueprint.ir.bundles import parts_of
from blueprint.ir.graph import Tensor, Value
from blueprint.library.table import FUNCTIONS, Call


def part_by_part(call: Call, x: Value, lower: Callable[[Call, Value], Value]) -> Value:
    """A learned function of a bundle. Each part's weights go by its type, as in `w.vector`."""
    return call.domain.bundle.of(lower(call.part(part.rep.name), part) for part in x.args)


def part_of_type(call: Call, x: Value, wanted: Tensor) -> Value:
    """The counts in the type play no role."""
    found = call.domain.bundle.by_type([x])
    keys = [call.domain.bundle.key(part.rep) for part in wanted.parts]
    for key, part in zip(keys, wanted.parts, strict=True):
        if key not in found or part.affine or part.categories:
            raise Refusal(f"{x.tensor} has no part of the type {part.kind}")
    return call.domain.bundle.of(map(found.get, keys)) if wanted.rep.parts else found[keys[0]]


@FUNCTIONS.add("bundles")
def bundle(call: Call, *parts: Value) -> Value:
    """One value with these parts, in this order. Those of one type lie side by side."""
    return call.domain.bundle.of(parts)


@FUNCTIONS.add("bundles")
def gate(call: Call, x: Value, *, act: Expr | None = None) -> Value:
    """`act` (by default silu) of the scalars. The last of these, one for each channel of the other
    parts, then scale those channels and are dropped."""
    scalars = next((part for part in parts_of(x) if part.rep is SCALAR), None)
    gated = sum(part.width for part in parts_of(x) if part is not scalars)
    if scalars is None or scalars.width < gated:
        raise Refusal(
            f"gate needs a scalar for each of the other {gated} channels, and this is {x.tensor}",
            "ask the `linear` before it for more scalars",
        )
    active = call.invoke("silu", scalars) if act is None else call.apply(act, scalars)
    if active.tensor != scalars.tensor:
        raise Refusal(f"`act` must keep the type {scalars.tensor}, but gives {active.tensor}")
    kept = start = active.width - gated
    results = []
    for part in parts_of(x):
        if part is not scalars:
            results.append(build.mul(part, build.channels(active, start, start + part.width)))
            start += part.width
        elif kept:
            results.append(build.channels(active, 0, kept))
    return call.domain.bundle.of(results)
