"""One sample of any domain: its node sets, and its tensors."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from blueprint.ir.declarations import OWN, Field


@dataclass(frozen=True)
class Sample:
    """One graph, image or the like. Its tensors have no batch axis, and node axes come first.

    An edge list counts as lying `per` the site that has a row for each of its columns.
    """

    size: tuple[int, ...]  # of the domain's own set
    tensors: Mapping[Field, Tensor]
    sets: Mapping[str, int] = field(default_factory=dict)  # the further ones, but for unions

    @property
    def edge_counts(self) -> dict[str, int]:
        return {f.per: x.shape[1] for f, x in self.tensors.items() if f.kind == "edges"}

    @property
    def row_counts(self) -> dict[str, int]:
        return {OWN: math.prod(self.size), **self.sets, **self.edge_counts, "sample": 1}

    def axes(self, nodes: str) -> tuple[int, ...]:
        return self.size if nodes == OWN else (self.sets[nodes],)

    def resized(self, nodes: str, count: int) -> Sample:
        if nodes == OWN:
            return replace(self, size=(count,))
        return replace(self, sets={**self.sets, nodes: count})


def numbered_sets(listing: Field, x: Tensor) -> list[str]:
    """For each row of a list of edges or faces, the set whose nodes it numbers."""
    senders, receivers = listing.ends
    return [senders, *[receivers] * (len(x) - 1)]


def reordered(field: Field, x: Tensor, orders: Mapping[str, Tensor]) -> Tensor:
    """At each site in `orders`, new row k is old row `orders[site][k]`."""
    if field.kind != "edges":
        return x[orders[field.per]] if field.per in orders else x
    rows = zip(numbered_sets(field, x), x[:, orders[field.per]], strict=True)
    return torch.stack([orders[nodes].argsort()[row] for nodes, row in rows])
