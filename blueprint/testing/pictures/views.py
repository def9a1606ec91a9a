"""Which kind of drawing suits a field of a sample."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from matplotlib.axes import Axes
from torch import Tensor

from blueprint.ir.declarations import OWN, PAIRS, Field
from blueprint.testing.pictures.marks import Array, Marks, Scale, by_channel, one_channel
from blueprint.testing.pictures.points import draw_points, listings_of
from blueprint.testing.pictures.rasters import draw_image, draw_sphere, draw_volume
from blueprint.testing.pictures.tables import draw_table
from blueprint.testing.worlds.sample import Sample
from blueprint.testing.worlds.types import IN_SPACE


@dataclass(frozen=True)
class View:
    draw: Callable[[Axes, Marks, Scale], None]
    axes: int = 1  # of the rows
    has_all_channels: bool = False
    with_arrows: bool = False

    def marks(self, field: Field, x: Array, strongest: Array) -> Marks:
        if not self.has_all_channels:
            return one_channel(field, x, self.axes, strongest, self.with_arrows)
        return Marks(field, by_channel(x if self.axes else x[None], 1))


def _draw_pairs(ax: Axes, marks: Marks, scale: Scale) -> None:
    draw_table(ax, Marks(marks.field, marks.values[..., 0].T), scale, "sender", "receiver")


def table_view(field: Field, x: Array, rows: str = "row") -> View:
    """Any tensor has this one."""
    if field.per == PAIRS:
        return View(_draw_pairs, 2)
    if field.per == "sample" or not x.ndim:
        return View(partial(draw_table, across=""), 0, has_all_channels=True)
    return View(partial(draw_table, across=rows), has_all_channels=True)


def has_points(domain: str, sample: Sample) -> bool:
    is_in_space = any(f.kind in IN_SPACE and f.per == OWN for f in sample.tensors)
    return domain in ("graph", "set", "mesh") and (is_in_space or bool(listings_of(sample)))


def view_of(domain: str, sample: Sample, field: Field, x: Array, order: Tensor | None) -> View:
    if field.per != OWN:
        return table_view(field, x, "edge" if field.per == "edges" else field.per)
    if domain == "sphere":
        return View(draw_sphere, 2)
    if domain == "grid" and len(sample.size) > 1:
        return (
            View(draw_image, 2, with_arrows=True) if len(sample.size) == 2 else View(draw_volume, 3)
        )
    if has_points(domain, sample) and len(x) == sample.size[0]:
        return View(partial(draw_points, sample=sample, order=order), with_arrows=True)
    return table_view(field, x, {"sequence": "step", "grid": "cell"}.get(domain, "node"))
