"""The kinds of example that each check is tried on. Each shows faults that the others hide."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Style:
    share: float = 1.0  # how many to draw, as a part of `examples`
    ties: bool = False  # repeated values, regular graphs and symmetric shapes
    scale: float = 1.0  # the size of values, offsets and shifts
    nodes: int | None = None  # a large sample has about this many, and a hub of half of them
    elongated: bool = False  # a large grid or mesh is long and thin
    cut: tuple[int, int] | None = None  # a sequence keeps so many steps, and ends after so many
    float32: bool = False

    @property
    def hub(self) -> int:
        """How many neighbours the hub of a large sample has."""
        return (self.nodes or 0) // 2 + 8


ORDINARY = Style()

# The first failure is the one reported, so the most readable come first.
STYLES = (
    ORDINARY,
    Style(share=1.2, ties=True),
    Style(share=0.4, scale=10),
    Style(share=0.3, scale=100),
    Style(share=0.8, scale=1000),
    Style(share=0.2, scale=0.001),
    Style(share=0.3, float32=True),
    Style(share=0.04, nodes=1000),
    Style(share=0.04, nodes=1000, elongated=True),
)
