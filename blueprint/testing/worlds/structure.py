"""The node sets and sites of a spec, as `verify` sees them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from blueprint.checker.signature import Signature
from blueprint.domains.layout import argument_for
from blueprint.ir.declarations import OWN, PAIRS, Field
from blueprint.testing.worlds.bounds import Bounds
from blueprint.testing.worlds.types import channel_axes, is_geometric


class Structure:
    own_kind: ClassVar[str]  # graph, set, sequence or raster

    def __init__(self, signature: Signature, bounds: Bounds) -> None:
        self.signature, self.bounds = signature, bounds
        self.dimension = signature.domain.dimension
        self.sets = signature.domain.sets
        self.kinds = {OWN: self.own_kind} | {n: x.kind for n, x in self.sets.items() if not x.parts}
        self.listings = [replace(x, per=x.name) for x in signature.inputs if x.kind == "edges"]

    @classmethod
    def sites(cls, signature: Signature) -> set[str]:
        """The sites, such as nodes or edges, that an input or output may have a row for."""
        listed = (x.name for x in signature.inputs if x.kind == "edges")
        return {OWN, "sample", PAIRS, *signature.domain.sets, *listed}

    @classmethod
    def node_axes(cls, signature: Signature) -> int:
        return 1

    def sets_of(self, *kinds: str) -> list[str]:
        return [name for name, kind in self.kinds.items() if kind in kinds]

    def parts(self, site: str) -> tuple[str, ...]:
        """The sets that a union joins, or any other site alone."""
        return self.sets[site].parts or (site,) if site in self.sets else (site,)

    @property
    def padded_sets(self) -> list[str]:
        return self.sets_of("set", "sequence")

    @property
    def renumbered_sets(self) -> list[str]:
        return self.sets_of("graph", "set")

    def arguments_for(self, name: str, sets: Sequence[str]) -> tuple[str, ...]:
        """Such as `mask` and `text_mask`. The own set needs none where it goes unused."""
        used = {OWN} if not self.sets or self.signature.domain.name == "mesh" else set()
        for x in (*self.signature.inputs, *self.signature.outputs):
            sites = x.ends if x.kind == "edges" or x.per == PAIRS else [x.per]
            used |= {part for site in sites for part in self.parts(site)}
        return tuple(argument_for(x, name) for x in sets if x in used or x != OWN)

    @property
    def has_geometry(self) -> bool:
        return any(map(is_geometric, self.signature.inputs))

    @property
    def is_crystal(self) -> bool:
        return self.signature.domain.claimed("lattice") is not None

    def channel_axes(self, field: Field) -> tuple[int, ...]:
        return channel_axes(field, self.dimension)
