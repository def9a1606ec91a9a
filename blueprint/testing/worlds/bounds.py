"""Which inputs a model is meant to take."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Limit:
    """On the number of a set's nodes in one sample."""

    exactly: int | None = None
    most: int | None = None
    may_be_empty: bool = True


@dataclass(frozen=True)
class Bounds:
    size: tuple[int, ...] | None = None  # of the node axes, where the caller fixes them
    nodes: int | None = None
    most_nodes: int | None = None
    multiple: int = 1
    radius: int | None = None
    # Blueprint's own modules promise more than others: batches in any order, NaN as padding,
    # a set without nodes.
    strict: bool = False
    large: bool = False  # whether some samples have enough nodes to pass a cap on neighbours
    cutoff: float = 4.0  # in a crystal, how far the model looks for neighbours
    always_periodic: bool = False  # the model can't be told that an axis isn't
    sets: Mapping[str, Limit] = field(default_factory=dict)

    def limit(self, nodes: str) -> Limit:
        return self.sets.get(nodes, Limit())
