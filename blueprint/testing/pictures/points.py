"""Graphs, point clouds and meshes: nodes in the plane, with colours or arrows."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from torch import Tensor

from blueprint.ir.declarations import OWN, Field
from blueprint.testing.pictures.marks import (
    FAINT,
    INK,
    Array,
    Marks,
    Scale,
    as_array,
    draw_arrows,
    peak,
)
from blueprint.testing.worlds.sample import Sample

_MOST_NUMBERED, _MOST_OUTLINED = 16, 100
_MOST_SHAPES = 500  # beyond so many nodes and edges, pixels make a smaller file
# Right, up and towards the eye. It looks along no axis or diagonal, where lattices line up.
_CAMERA = np.linalg.qr(np.array([[0.9, -0.2, 0.4], [0.4, 0.4, -0.8], [0, 0.9, 0.45]]))[0].T
_CAMERA *= np.sign(_CAMERA[[0, 1, 2], [0, 2, 2]])[:, None]


def position_of(sample: Sample) -> Field | None:
    return next((f for f in sample.tensors if f.kind == "position" and f.per == OWN), None)


def listings_of(sample: Sample) -> list[Array]:
    """The edge lists and faces among the domain's own nodes."""
    return [
        x.numpy() for f, x in sample.tensors.items() if f.kind == "edges" and f.ends == (OWN, OWN)
    ]


def places_of(sample: Sample, order: Tensor | None = None) -> Array:
    """Without positions, nodes lie on a circle, and keep their places when they are renumbered."""
    if field := position_of(sample):
        x = as_array(sample.tensors[field])
        return x if x.ndim == 2 else x[:, 0]
    count = sample.size[0]
    angles = 2 * np.pi * (np.arange(count) if order is None else order.numpy()) / max(1, count)
    return np.stack([-np.cos(angles), np.sin(angles)], 1)


def _seen(x: Array) -> Array:
    """[n, 3], from the camera. Of more than three dimensions, the last three are seen."""
    return x[:, -3:] @ _CAMERA.T if x.shape[1] > 2 else np.pad(x, ((0, 0), (0, 3 - x.shape[1])))


def _draw_listing(ax: Axes, seen: Array, listing: Array, size: float) -> None:
    corners = seen[listing.T]
    if len(listing) == 3:
        corners = corners[corners[..., 2].mean(1).argsort()]
        faces = list(corners[..., :2])
        ax.add_collection(PolyCollection(faces, fc="#e8f0fa", ec=FAINT, lw=0.6, alpha=0.8))
        return
    lines = corners[..., :2]
    ax.add_collection(LineCollection(list(lines), colors=FAINT, linewidths=0.7, zorder=1))
    if len(seen) <= _MOST_NUMBERED:
        along = lines[:, 1] - lines[:, 0]
        lengths = np.linalg.norm(along, axis=1, keepdims=True)
        heads = 0.07 * size * along / np.where(lengths > 0, lengths, 1)
        draw_arrows(ax, lines[:, 0] + 0.7 * along - heads, heads, FAINT)
        loops = lines[listing[0] == listing[1], 0]
        ax.plot(*(loops - 0.04 * size).T, "o", ms=11, mfc="none", mec=FAINT, mew=0.7, zorder=1)


def draw_points(
    ax: Axes, marks: Marks | None, scale: Scale, sample: Sample, order: Tensor | None
) -> None:
    places = places_of(sample, order)
    seen = _seen(places)
    flat, real = seen[:, :2], seen[np.isfinite(seen).all(1), :2]
    low, high = (real.min(0), real.max(0)) if len(real) else np.zeros((2, 2))
    size, centre = peak([high - low]), (low + high) / 2
    listings = listings_of(sample)
    if len(seen) + sum(x.shape[1] for x in listings) > _MOST_SHAPES:
        ax.set_rasterization_zorder(4.5)
    for listing in listings:
        _draw_listing(ax, seen, listing, size)
    dots: dict[str, Any] = {
        "s": np.clip(900 / max(1, len(seen)), 6, 110),
        "edgecolors": INK,
        "lw": 0.5 if len(seen) <= _MOST_OUTLINED else 0,
        "zorder": 3,
    }
    reach = 0.65 * size
    if marks is None or marks.is_arrows:
        dots["s"] /= 4
        ax.scatter(flat[:, 0], flat[:, 1], color=INK, **dots)
    else:
        ax.scatter(
            flat[:, 0], flat[:, 1], c=marks.values[:, 0], plotnonfinite=True, **dots, **scale.colors
        )
    if marks is not None and marks.is_arrows:
        draw_arrows(ax, flat, _seen(marks.values)[:, :2] * (0.35 * size / scale.most), scale.ink)
        reach = 0.87 * size
    if len(seen) <= _MOST_NUMBERED:
        for number, (x, y) in enumerate(flat):
            ax.annotate(str(number), (x, y), (6, 5), textcoords="offset points", size=8, zorder=5)
    ax.set(
        xlim=(centre[0] - reach, centre[0] + reach),
        ylim=(centre[1] - reach, centre[1] + reach),
        aspect="equal",
    )
    ax.set(xticks=[], yticks=[])
    if position_of(sample) and len(real):
        # The view follows the nodes, so only this shows a shift.
        mean = ", ".join(f"{x:.3g}" for x in np.nanmean(places, 0)[:4])
        ax.text(0.03, 0.03, f"centre ({mean})", size=7, transform=ax.transAxes)
