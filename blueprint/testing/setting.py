"""From a spec to the inputs that its model takes."""

from __future__ import annotations

import math
import operator
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch

from blueprint.checker.boundary import arguments
from blueprint.checker.signature import Overrides, Signature, read_signature
from blueprint.frontend.diagnostics import SpecError
from blueprint.frontend.spec import SpecLike
from blueprint.ir.declarations import OWN
from blueprint.report import Report, judge
from blueprint.testing.choices import Choices
from blueprint.testing.limits import cutoff_of, limits_of
from blueprint.testing.worlds import WORLDS
from blueprint.testing.worlds.base import World
from blueprint.testing.worlds.batches import with_reals
from blueprint.testing.worlds.bounds import Bounds

Size = int | Sequence[int] | None


def read_loosely(spec: SpecLike, params: Overrides) -> tuple[Signature, Report | None]:
    """Layers may be missing or wrong. Where they are well typed, they tell the sizes that work."""
    signature = read_signature(spec, params)
    with suppress(SpecError):
        return signature, judge(spec, params, unchecked=True)
    return signature, None


def world_for(
    signature: Signature,
    report: Report | None,
    size: Size = None,
    radius: float | None = None,
    strict: bool = False,
    large: bool = False,
    takes_pbc: bool = True,
) -> World:
    world = WORLDS[signature.domain.name]
    if unknown := {x.per for x in (*signature.inputs, *signature.outputs)} - world.sites(signature):
        raise ValueError(f"nothing is per `{min(unknown)}` on this {signature.domain.name}")
    bounds = Bounds(strict=strict)
    if report:
        sizes = report.sizes
        bounds = Bounds(
            sizes.extent, sizes.nodes, sizes.most_nodes, sizes.multiple, sizes.radius, strict
        )
        bounds = replace(bounds, cutoff=cutoff_of(report) or bounds.cutoff)
    if report and signature.domain.sets:
        bounds = replace(bounds, sets=limits_of(report))
        # The own set's limit may be its share of a union's. A grid's are by axis and scale.
        if world.own_kind != "raster":
            own = bounds.limit(OWN)
            bounds = replace(bounds, nodes=own.exactly, most_nodes=own.most)
    if radius is not None:
        bounds = replace(bounds, radius=math.ceil(radius), cutoff=radius or bounds.cutoff)
    if size is not None:
        sides = tuple(map(operator.index, size if isinstance(size, Sequence) else [size]))
        axes = world.node_axes(signature)
        if len(sides) not in (1, axes) or min(sides) < 1:
            wanted = f"a positive number, or {axes} of them" if axes > 1 else "a positive number"
            raise ValueError(f"size must be {wanted}, but is {size}")
        bounds = replace(bounds, size=sides * (axes // len(sides)))
    return world(signature, replace(bounds, large=large, always_periodic=not takes_pbc))


def real_inputs(signature: Signature, edges_only: bool = False) -> frozenset[str]:
    """The inputs that can be made positive, for formulas such as `log`."""
    scalars = (x for x in signature.inputs if x.kind == "scalar")
    others = (OWN, "sample", *signature.domain.sets)
    return frozenset(x.name for x in scalars if not edges_only or x.per not in others)


def accepted(
    signature: Signature, report: Report | None, given: Mapping[str, Any]
) -> dict[str, Any]:
    """Those of the arguments that the spec's module takes, in its order."""
    parameters = report.program.arguments if report else arguments(signature)
    return {x.name: given[x.name] for x in parameters if x.name in given}


def example_inputs(
    spec: SpecLike,
    params: Overrides = None,
    seed: int = 0,
    size: Size = None,
    *,
    samples: int = 2,
    padded: bool = False,
    dtype: torch.dtype = torch.float64,
) -> dict[str, Any]:
    """Keyword arguments for the spec's module: a batch of `samples`, the same for one seed.

    `size` is a sample's number of own nodes, or a grid's sides. Edge fields are positive. `padded`
    gives sets and sequences a mask.
    """
    signature, report = read_loosely(spec, params)
    world = world_for(signature, report, size, strict=True)
    source = Choices.seeded(seed).source
    # The upper half of each range: no graph without edges, no image of one cell.
    choices = Choices(
        lambda low, high: source((low + high) // 2, high),
        seed,
        positive=real_inputs(signature, True),
    )
    batch = world.batch(choices, samples, padded)
    return with_reals(accepted(signature, report, batch.arguments), lambda x: x.to(dtype))
