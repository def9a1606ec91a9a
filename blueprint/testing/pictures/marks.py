"""The part of a tensor that one panel shows, and the scale that panels share."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from numpy.typing import NDArray
from torch import Tensor

from blueprint.ir.declarations import Field
from blueprint.testing.worlds.types import IN_SPACE

Array = NDArray[Any]

INK, FAINT, BLANK, BLUE, RED = "#1f2933", "#9aa5b1", "#cfd4da", "#1d4e89", "#b3261e"
_MOST_RESAMPLED = 64  # cells along an axis


def as_array(x: Tensor) -> Array:
    """With NaN for whatever is not finite."""
    return x.detach().double().nan_to_num(math.nan, math.nan, math.nan).numpy()


def peak(arrays: Iterable[Array]) -> float:
    """The largest finite size, or 1 if there is none to scale by."""
    return max((float(np.abs(x[np.isfinite(x)]).max(initial=0)) for x in arrays), default=0) or 1.0


def by_channel(x: Array, axes: int) -> Array:
    """[*rows, channels], where the rows have so many axes."""
    return x.reshape(*x.shape[:axes], math.prod(x.shape[axes:]))


@dataclass(frozen=True)
class Marks:
    """`values` is [*rows, channels], or [*rows, components] for arrows."""

    field: Field
    values: Array
    is_arrows: bool = False
    index: str = ""  # which channel it is, if the others are left out

    @property
    def label(self) -> str:
        return self.field.name + self.index


def one_channel(field: Field, x: Array, axes: int, strongest: Array, with_arrows: bool) -> Marks:
    """The channel in which `strongest` is largest. A vector counts as one, given arrows."""
    is_arrows = with_arrows and field.kind in IN_SPACE
    channels = x.shape[axes : -1 if is_arrows else None]
    sizes = np.nan_to_num(np.abs(strongest), posinf=np.inf)
    sizes = sizes.max(tuple(range(axes)), initial=0).reshape(math.prod(channels), -1).max(1)
    place = np.unravel_index(sizes.argmax(), channels) if channels else ()
    values = x[(*[slice(None)] * axes, *place)]
    index = f"[{', '.join(map(str, place))}]" if math.prod(channels) > 1 else ""
    return Marks(field, values if is_arrows else values[..., None], is_arrows, index)


@dataclass(frozen=True)
class Scale:
    """White is 0, red is `most`, and blue its negative. A difference has no sign."""

    most: float
    is_difference: bool = False

    @property
    def colors(self) -> dict[str, Any]:
        name, least = ("Reds", 0) if self.is_difference else ("RdBu_r", -self.most)
        return {
            "cmap": colormaps[name].with_extremes(bad=BLANK),
            "norm": Normalize(least, self.most),
        }

    @property
    def ink(self) -> str:
        return RED if self.is_difference else BLUE


def draw_cells(
    ax: Axes, values: Array, scale: Scale, opacity: Array | float = 1, **options: Any
) -> None:
    # Some viewers blur a small image, and resampling a large one would drop cells.
    interpolation = "nearest" if max(values.shape) <= _MOST_RESAMPLED else "none"
    colors = scale.colors
    if isinstance(opacity, np.ndarray):
        # An image that is not resampled ignores an `alpha` for each cell.
        values = colors["cmap"](colors["norm"](values))
        values[..., 3], opacity = opacity, 1
    ax.imshow(
        values,
        interpolation=interpolation,
        alpha=None if opacity == 1 else opacity,
        **colors,
        **options,
    )


def draw_arrows(ax: Axes, starts: Array, arrows: Array, color: str) -> None:
    """Both are [n, 2], in the units of the axes."""
    kept = np.isfinite(starts + arrows).all(1) & (arrows != 0).any(1)
    if kept.any():
        parts = (*starts[kept].T, *arrows[kept].T)
        ax.quiver(
            *parts, color=color, angles="xy", scale_units="xy", scale=1, width=0.009, zorder=4
        )
