"""Images, volumes and spheres."""

from __future__ import annotations

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Ellipse
from matplotlib.ticker import MaxNLocator

from blueprint.testing.pictures.marks import FAINT, Marks, Scale, draw_arrows, draw_cells

_MOST_ARROWS = 16  # along an axis
_MAP_HEIGHT = 120  # in pixels


def draw_image(ax: Axes, marks: Marks, scale: Scale) -> None:
    values = marks.values
    shades = np.linalg.norm(values, axis=-1) if marks.is_arrows else values[..., 0]
    draw_cells(ax, shades, scale, 0.3 if marks.is_arrows else 1)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    if marks.is_arrows:
        step = math.ceil(max(shades.shape) / _MOST_ARROWS)
        cells = np.moveaxis(np.indices(shades.shape), 0, -1)
        # Component k lies along axis k, and axis 0 runs down the page.
        starts, arrows = (x[::step, ::step, ::-1].reshape(-1, 2) for x in (cells, values))
        draw_arrows(ax, starts, arrows * (0.5 * step / scale.most), scale.ink)


def draw_volume(ax: Axes, marks: Marks, scale: Scale) -> None:
    """Every slice along the first axis, in reading order."""
    depth, height, width = marks.values.shape[:3]
    columns = math.ceil(math.sqrt(depth * height / width))
    rows = math.ceil(depth / (columns := min(columns, depth)))
    sheet = np.full((rows * (height + 1) - 1, columns * (width + 1) - 1), np.nan)
    opacity = np.zeros_like(sheet)
    for n, cells in enumerate(marks.values[..., 0]):
        top, left = n // columns * (height + 1), n % columns * (width + 1)
        place = np.s_[top : top + height, left : left + width]
        sheet[place], opacity[place] = cells, 1
    draw_cells(ax, sheet, scale, opacity)
    ax.set(xticks=[], yticks=[], xlabel="slices along axis 0", frame_on=False)


def draw_sphere(ax: Axes, marks: Marks, scale: Scale) -> None:
    """In Mollweide's projection, which keeps areas. North is up, and longitude 0 at the left."""
    rows, columns = marks.values.shape[:2]
    y, x = np.meshgrid(
        *(np.linspace(-1, 1, n + 2)[1:-1] for n in (_MAP_HEIGHT, 2 * _MAP_HEIGHT)), indexing="ij"
    )
    angle = np.arcsin(y)
    down = 0.5 + np.arcsin((2 * angle + np.sin(2 * angle)) / np.pi) / np.pi
    around = (1 + x / np.cos(angle)) / 2
    cells = marks.values[(down * rows).astype(int), np.rint(around * columns).astype(int) % columns]
    draw_cells(ax, cells[..., 0], scale, (x * x + y * y <= 1).astype(float), extent=(-2, 2, -1, 1))
    ax.add_patch(Ellipse((0, 0), 4, 2, fill=False, edgecolor=FAINT, clip_on=False))
    ax.set_axis_off()
