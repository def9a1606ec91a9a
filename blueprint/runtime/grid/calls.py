"""Calling a convolution's layer where its own padding and dilation don't do what is needed."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from blueprint.runtime.grid.cells import Cells, inside
from blueprint.runtime.grid.windows import Windows


def call_convolution(
    layer: Any, cells: Cells, x: Tensor, size: int, dilation: int, built_dilation: int
) -> Tensor:
    margin = size // 2 * dilation
    # Torch has one padding mode for all axes, and neither wraps nor mirrors more than once.
    (boundary, *others), reach = set(cells.boundaries), min(cells.extent)
    fits = margin < reach if boundary == "reflect" else margin <= reach
    if dilation == built_dilation and fits and not others:
        return cells.through(layer, x)
    # Pad each axis here, and list its cells so that the layer's steps reach the right ones.
    image, places = cells.unpack(x), []
    for axis, (n, boundary) in enumerate(zip(cells.extent, cells.boundaries, strict=True), 1):
        order = (cells.steps(n + 2 * margin) % dilation).argsort(stable=True)
        places.append(order.argsort()[margin : margin + n] * built_dilation)
        source = order.repeat_interleave(built_dilation) - margin
        if boundary == "zeros":
            image = F.pad(image.movedim(axis, -1), (0, 2 * margin)).movedim(-1, axis)
        image = image.index_select(axis, inside(source, image.shape[axis], boundary))
    image = layer(image.movedim(-1, 1)).movedim(1, -1)
    for axis, place in enumerate(places, 1):
        image = image.index_select(axis, place)
    return cells.pack(image)


def call_on_windows(layer: Any, edges: Windows, x: Tensor, built_dilation: int) -> Tensor:
    """Each edge's row goes through the layer as a window of its own, which is 0 elsewhere."""
    offsets = edges.displacements(edges.index) * built_dilation
    margin = max(edges.offsets[-1]) * built_dilation
    windows = x.new_zeros(x.shape[0], *[2 * margin + 1] * offsets.shape[1], x.shape[1])
    rows = torch.arange(x.shape[0], device=x.device)
    windows = windows.index_put((rows, *(offsets + margin).unbind(1)), x)
    image = layer(windows.movedim(-1, 1)).flatten(2)
    return image[:, :, image.shape[2] // 2]
