"""The panels of a picture: the two inputs, the two outputs, and their difference."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable

from blueprint.frontend.diagnostics import printable
from blueprint.ir.declarations import OWN, Field
from blueprint.testing.pictures.marks import Array, Marks, Scale, as_array, peak
from blueprint.testing.pictures.points import draw_points, places_of, position_of
from blueprint.testing.pictures.views import View, has_points, table_view, view_of
from blueprint.testing.scenes import Scene
from blueprint.testing.worlds.types import IN_SPACE


def _title(ax: Axes, text: str) -> None:
    ax.set_title(textwrap.fill(printable(text), 36, max_lines=2, placeholder=" ..."))


def _say(ax: Axes, text: str) -> None:
    ax.text(0.5, 0.5, text, ha="center", va="center", transform=ax.transAxes)
    ax.set_axis_off()


def _scale(marks: Sequence[Marks], is_difference: bool = False) -> Scale:
    sizes = (np.linalg.norm(x.values, axis=-1) if x.is_arrows else x.values for x in marks)
    return Scale(peak(sizes), is_difference)


def _legend(ax: Axes, marks: Marks, scale: Scale) -> None:
    if marks.is_arrows:
        ax.set_xlabel(f"longest arrow: {scale.most:.3g}")
        return
    bar = ax.figure.colorbar(ScalarMappable(**scale.colors), ax.inset_axes((1.04, 0.1, 0.04, 0.8)))
    ticks = [0, scale.most] if scale.is_difference else [-scale.most, 0, scale.most]
    bar.set_ticks(ticks, labels=[f"{x:.2g}" for x in ticks])


def _shown_input(scene: Scene) -> Field | None:
    """One that the change touches, if any. Positions and edges show in how nodes are drawn."""
    before, after = scene.before.tensors, scene.padded.tensors
    is_cloud = has_points(scene.domain, scene.before)
    layout = position_of(scene.before) if is_cloud else None
    fields = [f for f, x in before.items() if f.kind != "edges" and f != layout and x.numel()]
    if layout and not torch.equal(before[layout], after[layout]):
        fields = [f for f in fields if f.per == OWN]

    def rank(f: Field) -> tuple[bool, ...]:
        return torch.equal(before[f], after[f]), f.per != OWN, f.kind not in IN_SPACE

    best = min(fields, key=rank, default=None)
    is_dull = best is not None and best.per != OWN and rank(best)[0]
    return None if is_cloud and is_dull else best


def draw_inputs(scene: Scene, first: Axes, second: Axes, mates: Sequence[Axes]) -> None:
    field = _shown_input(scene)
    panels = [
        (first, scene.before, None, "input"),
        (second, scene.padded, scene.order, "changed input"),
    ]
    panels += [(ax, x, None, "") for ax, x in zip(mates, scene.mates, strict=True)]
    if field is None:
        position = position_of(scene.before)
        for ax, sample, order, title in panels:
            if has_points(scene.domain, sample):
                draw_points(ax, None, Scale(1), sample, order)
            else:
                _say(ax, f"{sample.size[0]} nodes, with no values")
            _title(ax, f"{title} {position.name if position else ''}" if title else "batch mate")
        return
    strongest, drawn = as_array(scene.before.tensors[field]), []
    for ax, sample, order, title in panels:
        x = as_array(sample.tensors[field])
        view = view_of(scene.domain, sample, field, x, order)
        drawn.append((ax, view, marks := view.marks(field, x, strongest)))
        _title(ax, f"{title} {marks.label}" if title else "batch mate")
    scale = _scale([marks for *_, marks in drawn])
    for ax, view, marks in drawn:
        view.draw(ax, marks, scale)
    for ax in (second, *mates) if mates else ():
        ax.set(xticks=[], yticks=[], xlabel="", ylabel="")
    _legend(first, drawn[0][2], scale)


def _gap(expected: Array, actual: Array) -> Array:
    """NaN where nothing is asked, and infinite where a number was lost."""
    return np.where(np.isnan(actual) & ~np.isnan(expected), np.inf, actual - expected)


def _from_nodes(scene: Scene, marks: Marks) -> Marks:
    """A position is an arrow from its node, as one from the origin would change under a shift."""
    if not (marks.is_arrows and marks.field.kind == "position" and position_of(scene.after)):
        return marks
    values = marks.values - places_of(scene.after)
    return replace(marks, values=values, index=f"{marks.index}, from each node")


def _draw_difference(ax: Axes, view: View, marks: Marks) -> None:
    is_lost = np.isinf(marks.values)
    if is_lost.any():
        lost = is_lost.any(-1, keepdims=True) if marks.is_arrows else is_lost
        view.draw(ax, Marks(marks.field, lost.astype(float)), Scale(1, is_difference=True))
        _title(ax, "where it is not finite")
        return
    if not marks.is_arrows:
        marks = replace(marks, values=np.abs(marks.values))
    view.draw(ax, marks, scale := _scale([marks], is_difference=True))
    _legend(ax, marks, scale)
    _title(ax, "where they disagree")


def draw_outputs(scene: Scene, first: Axes, second: Axes, third: Axes) -> None:
    field = scene.output
    if field is None or scene.actual is None:
        for ax, text in ((first, ""), (second, "the model returned no output"), (third, "")):
            _say(ax, text)
        return
    actual = as_array(scene.actual)
    # With nothing to compare with, the output was not finite even before the change.
    expected = np.zeros_like(actual) if scene.expected is None else as_array(scene.expected)
    view = table_view(field, actual)
    if scene.is_placed:
        view = view_of(scene.domain, scene.after, field, actual, scene.order)
    gap = _gap(expected, actual) if expected.shape == actual.shape else None
    shown = {"expected": (first, expected), "actual": (second, actual)}
    if scene.expected is None:
        _say(shown.pop("expected")[0], "not finite, even before the change")
    marks = {
        name: _from_nodes(scene, view.marks(field, x, actual if gap is None else gap))
        for name, (_, x) in shown.items()
    }
    scale = _scale(list(marks.values()))
    for name, (ax, _) in shown.items():
        view.draw(ax, marks[name], scale)
        _title(ax, f"{name} {marks[name].label}")
    _legend(second, marks["actual"], scale)
    if gap is None:
        _say(third, f"the shapes differ:\n{list(expected.shape)} and {list(actual.shape)}")
    else:
        _draw_difference(third, view, view.marks(field, gap, gap))
