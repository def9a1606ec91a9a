"""How the symmetry group acts on one channel of a value."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Group = Literal["space", "gauge", "point"]


@dataclass(frozen=True)
class Rep:
    """A representation.

    A value that a group acts on has a component axis: its tensor is [rows, size, channels].
    Any other is [rows, channels], and a category is [rows] integers. Constants have no rows.
    """

    group: Group | None = None
    size: int = 1
    order: int = 0  # of the irreducible representation: 1 for vectors and tangents
    odd: bool = False  # takes a further sign in a mirror
    affine: bool = False  # moves with a translation
    far: bool = False  # on an edge, written in the sender's frame
    categories: int = 0

    @property
    def has_components(self) -> bool:
        return self.group is not None

    @property
    def turns(self) -> bool:
        """Whether the group mixes the components, and does not just reorder them."""
        return self.order > 0

    @property
    def name(self) -> str:
        if self.categories:
            return "category"
        if self.affine:
            return "position"
        names = {None: "scalar", "space": "vector", "gauge": "tangent", "point": "regular"}
        return "pseudo" * self.odd + names[self.group]


SCALAR = Rep()
PSEUDOSCALAR = Rep(odd=True)
TANGENT = Rep("gauge", 2, order=1)


def vector(dimension: int, odd: bool = False) -> Rep:
    return Rep("space", dimension, order=1, odd=odd)


def position(dimension: int) -> Rep:
    return Rep("space", dimension, order=1, affine=True)


def regular(group_order: int) -> Rep:
    return Rep("point", group_order)


def category(count: int) -> Rep:
    return Rep(categories=count)
