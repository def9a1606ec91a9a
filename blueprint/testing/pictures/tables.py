"""Rows of numbers: a sequence, a line of cells, and whatever has no shape of its own."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from blueprint.testing.pictures.marks import INK, Marks, Scale, draw_cells

_MOST_WRITTEN = 6  # rows and columns, for the numbers to fit in their cells


def draw_table(ax: Axes, marks: Marks, scale: Scale, across: str, down: str = "channel") -> None:
    """Each row of the tensor is a column, so that time runs to the right."""
    table = marks.values.T
    if not table.size:
        ax.text(0.5, 0.5, "no rows", ha="center", transform=ax.transAxes)
        ax.set_axis_off()
        return
    draw_cells(ax, table, scale, aspect="auto")
    ax.set(xlabel=across, ylabel=down)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    if not across:
        ax.set_xticks([])
    if max(table.shape) <= _MOST_WRITTEN:
        for (row, column), x in np.ndenumerate(table):
            if np.isfinite(x):
                color = "white" if abs(x) > 0.6 * scale.most else INK
                ax.text(column, row, f"{x:.3g}", ha="center", va="center", color=color, size=7)
