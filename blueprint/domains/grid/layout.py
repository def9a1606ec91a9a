"""A grid's tensors have their channels first, as in torch.nn."""

from __future__ import annotations

from blueprint.domains.layout import Layout
from blueprint.ir import ops
from blueprint.ir.graph import Value


class GridLayout(Layout):
    def __init__(self, cells: Value, first_input: str) -> None:
        super().__init__(cells, first_input, ops.Axes.CHANNELS_FIRST)

    def knows_order(self, nodes: Value) -> bool:
        """Coarse cells have an order too, so a node output may be at any scale."""
        return True
