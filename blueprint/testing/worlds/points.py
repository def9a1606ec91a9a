"""What acts on the nodes of sets, graphs and meshes alike: renumbering and rigid motion."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from blueprint.ir.declarations import Claim, Field
from blueprint.testing.choices import Choices
from blueprint.testing.styles import Style
from blueprint.testing.worlds.base import Case, Element, Sample, World, brief
from blueprint.testing.worlds.values import IN_SPACE

_PARTS = {
    "T": ("translation",),
    "SO": ("rotation",),
    "O": ("rotation", "mirror"),
    "SE": ("translation", "rotation"),
    "E": ("translation", "rotation", "mirror"),
}


def site_of(listing: Field) -> str:
    """The site whose rows are the columns of an edge list."""
    return "edges" if listing.name == "edge_index" else listing.name


@dataclass(frozen=True)
class Renumbering(Element):
    """At each site, new row k is old row `orders[site][k]`."""

    orders: Mapping[str, Tensor]
    rounds = False

    def move(self, field: Field, x: Tensor) -> Tensor:
        if field.kind == "edges":
            return self.orders["node"].argsort()[x[:, self.orders[site_of(field)]]]
        return x[self.orders[field.per]] if field.per in self.orders else x

    def __str__(self) -> str:
        changed = [
            f"{'nodes' if site == 'node' else site} in the order {brief(order)}"
            for site, order in self.orders.items()
            if not torch.equal(order, order.sort().values)
        ]
        return "list " + ", and ".join(changed or ["everything in the same order"])


def draw_orders(choices: Choices, sample: Sample) -> dict[str, Tensor]:
    counts = {"node": sample.size[0]}
    counts |= {site_of(f): x.shape[1] for f, x in sample.tensors.items() if f.kind == "edges"}
    ways = ("reverse", "keep", "shuffle", "shuffle")
    nodes, edges = (choices.pick_or(ways, if_large="shuffle") for _ in range(2))
    choices.reseed()

    def order(count: int, how: str) -> Tensor:
        kept = torch.arange(count)
        return {"keep": kept, "reverse": kept.flip(0), "shuffle": choices.shuffled(count)}[how]

    if nodes == "keep" and (edges == "keep" or len(counts) == 1):
        nodes = "shuffle"
    return {site: order(n, nodes if site == "node" else edges) for site, n in counts.items()}


@dataclass(frozen=True)
class Motion(Element):
    """Takes the position x to `matrix @ x + shift`."""

    matrix: Tensor
    shift: Tensor

    @property
    def mirrors(self) -> bool:
        return bool(torch.linalg.det(self.matrix) < 0)

    def move(self, field: Field, x: Tensor) -> Tensor:
        if field.kind in IN_SPACE:
            # A matrix product could round two equal rows differently.
            x = sum((x[..., n, None] * column for n, column in enumerate(self.matrix.T)), x * 0)
        if field.kind == "position":
            return x + self.shift
        return -x if field.kind.startswith("pseudo") and self.mirrors else x

    def __str__(self) -> str:
        steps = []
        if not torch.equal(self.matrix, torch.eye(len(self.matrix), dtype=self.matrix.dtype)):
            steps.append(f"{'mirror' if self.mirrors else 'rotate'} by {brief(self.matrix)}")
        if self.shift.any():
            steps.append(f"translate by {brief(self.shift)}")
        return ", then ".join(steps) or "leave space as it is"


def draw_rotation(choices: Choices, dimension: int) -> Tensor:
    """Uniform over SO(n)."""
    q, r = torch.linalg.qr(choices.normal(dimension, dimension))
    q = q * r.diagonal().sign()
    q[:, 0] *= torch.linalg.det(q).sign()
    return q


def draw_motion(choices: Choices, group: str, dimension: int) -> Motion:
    """One part of the group alone, so that a failure names it, or all of them at once."""
    parts = choices.pick_or([*((part,) for part in _PARTS[group]), _PARTS[group]], _PARTS[group])
    choices.reseed()
    matrix, shift = draw_rotation(choices, dimension), 2 * choices.normal(dimension)
    shift *= choices.style.scale
    if "rotation" not in parts:
        matrix = torch.eye(dimension, dtype=torch.float64)
    if "mirror" in parts:
        matrix[0] = 0 - matrix[0]
    return Motion(matrix, shift if "translation" in parts else torch.zeros_like(shift))


class Points(World):
    def draws(self, style: Style) -> bool:
        return not style.elongated

    def orders(self, choices: Choices, sample: Sample) -> dict[str, Tensor]:
        return draw_orders(choices, sample)

    def case(self, choices: Choices, claim: Claim) -> Case:
        sample = self.sample(choices)
        if claim.name == "permutation":
            return sample, Renumbering(self.orders(choices, sample))
        return sample, draw_motion(choices, claim.name, self.dimension)
