"""`permutation`: each set that has no order, and each edge list, is listed in another."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from blueprint.ir.declarations import OWN, Field
from blueprint.testing.choices import Choices
from blueprint.testing.worlds.base import Case, Element, World, brief
from blueprint.testing.worlds.sample import Sample, reordered


@dataclass(frozen=True)
class Renumbering(Element):
    """At each site, new row k is old row `orders[site][k]`."""

    orders: Mapping[str, Tensor]
    rounds = False

    def move(self, field: Field, x: Tensor) -> Tensor:
        return reordered(field, x, self.orders)

    def __str__(self) -> str:
        changed = [
            f"{'nodes' if site == OWN else site} in the order {brief(order)}"
            for site, order in self.orders.items()
            if not torch.equal(order, order.sort().values)
        ]
        return "list " + ", and ".join(changed or ["everything in the same order"])


def draw_orders(world: World, choices: Choices, sample: Sample) -> dict[str, Tensor]:
    ways = ("reverse", "keep", "shuffle", "shuffle")
    chosen = {name: choices.pick_or(ways, if_large="shuffle") for name in world.renumbered_sets}
    chosen |= dict.fromkeys(sample.edge_counts, choices.pick_or(ways, if_large="shuffle"))
    choices.reseed()

    def order(count: int, how: str) -> Tensor:
        kept = torch.arange(count)
        return {"keep": kept, "reverse": kept.flip(0), "shuffle": choices.shuffled(count)}[how]

    if set(chosen.values()) == {"keep"}:
        chosen |= dict.fromkeys(world.renumbered_sets, "shuffle")
    return {site: order(sample.row_counts[site], how) for site, how in chosen.items()}


def renumbering_case(world: World, choices: Choices) -> Case:
    sample = world.sample(choices)
    orders = draw_orders(world, choices, sample)
    # Half the time edges stay sorted by receiver, for the layers that take no others.
    if world.listings and not (world.bounds.strict or choices.flag()):
        for listing in world.listings:
            receivers = reordered(listing, sample.tensors[listing], orders)[1]
            orders[listing.per] = orders[listing.per][receivers.argsort(stable=True)]
    return sample, Renumbering(orders)
