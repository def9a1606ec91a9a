"""Sets: padded batches of unordered nodes."""

from __future__ import annotations

from collections.abc import Sequence

from blueprint.domains.layout import Layout, padded_layout
from blueprint.domains.points import Points
from blueprint.ir.declarations import Argument, Field


class Set(Points):
    name = "set"
    structure = (Argument("mask", optional=True),)

    def enter(self, inputs: Sequence[Field]) -> Layout:
        return padded_layout(inputs, self.sets)


DOMAIN = Set
