"""The whole picture, and its SVG text."""

from __future__ import annotations

import io
import re
import textwrap
import warnings
from collections.abc import Sequence
from typing import Any

from matplotlib import style
from matplotlib.figure import Figure

from blueprint.explain.diagram import MARK
from blueprint.frontend.diagnostics import printable
from blueprint.testing.pictures.marks import FAINT, INK, RED
from blueprint.testing.pictures.panels import draw_inputs, draw_outputs
from blueprint.testing.scenes import Scene

_STYLE: dict[str, Any] = {
    "text.parse_math": False,  # a user's name may hold dollar signs
    "svg.fonttype": "none",
    "svg.hashsalt": "blueprint",  # or each run gives other ids
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "text.color": INK,
    "axes.titlesize": 10,
    "axes.edgecolor": FAINT,
}


def _wrapped(text: str, columns: int, lines: int) -> str:
    return textwrap.fill(printable(text), columns, max_lines=lines, placeholder=" ...")


def _page(scene: Scene, title: str, remarks: Sequence[str]) -> Figure:
    figure = Figure(figsize=(10, 6.4))
    cells = figure.add_gridspec(
        2, 3, left=0.06, right=0.92, top=0.86, bottom=0.08, wspace=0.42, hspace=0.36
    )
    figure.text(0.03, 0.97, _wrapped(title, 100, 2), va="top", size=11, weight="bold", color=RED)
    changed, mates = cells[0, 1], []
    if scene.mates:
        parts = changed.subgridspec(2, len(scene.mates), height_ratios=(3, 2), hspace=0.4)
        changed = parts[0, :]
        mates = [figure.add_subplot(parts[1, n]) for n in range(len(scene.mates))]
    inputs = figure.add_subplot(cells[0, 0]), figure.add_subplot(changed)
    outputs = [figure.add_subplot(cells[1, n]) for n in range(3)]
    draw_inputs(scene, *inputs, mates)
    draw_outputs(scene, *outputs)
    # A colour bar stands where these labels would.
    for ax in (*inputs[1:], *outputs[1:]):
        ax.set_ylabel("")
    if scene.has_gaps:
        remarks = [*remarks, "grey: padding, not compared, or not finite"]
    corner = cells[0, 2].get_position(figure)
    text = "\n\n".join(_wrapped(x, 40, 6) for x in remarks)
    figure.text(corner.x0 - 0.02, corner.y1, text, va="top")
    return figure


def page_as_svg(scene: Scene, title: str, remarks: Sequence[str]) -> str:
    text = io.StringIO()
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        # The viewer's fonts draw the text, and not matplotlib's.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        metadata = dict.fromkeys(("Date", "Creator", "Format", "Type"))
        _page(scene, title, remarks).savefig(text, format="svg", metadata=metadata)
    # Nothing may come before an XML declaration, so the mark takes its place.
    svg = "<svg" + text.getvalue().partition("<svg")[2]
    return f"{MARK}\n" + re.sub(r"(?m)^ +| +$", "", svg)
