"""The search for periodic images in C, and in plain torch wherever C can't serve."""

import ctypes
import functools
from typing import Any

import torch
from torch import Tensor

from blueprint.runtime.fused.tensors import in_cpu_memory, materialised, unfilled
from blueprint.runtime.graph.search_images import Found, search_ghosts
from blueprint.runtime.native.cache import load_or_warn


class BinSearch:
    """Finds what `search_ghosts` finds, in another order."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.degree = 64  # a guess at an atom's neighbours, which grows with each wrong one

    @functools.cached_property
    def library(self) -> ctypes.CDLL | None:
        if library := load_or_warn(self.source):
            pointer, number = ctypes.c_void_p, ctypes.c_int64
            sizes: list[Any] = [number, number, ctypes.c_double, number, number, number]
            library.find_images.argtypes = [pointer] * 4 + sizes + [pointer] * 3
            library.find_images.restype = number
        return library

    def __call__(
        self, points: Tensor, sample: Tensor, roles: Tensor, table: Tensor, r: float, like: Tensor
    ) -> Found:
        if not in_cpu_memory([points, sample, table]) or self.library is None:
            return search_ghosts(points, sample, roles, table, r, like)
        given = [materialised(x).contiguous() for x in (points, sample.long(), roles, table)]
        is_single = like.dtype == torch.float32
        sizes = points.shape[0], table.shape[0], r, torch.get_num_threads(), is_single
        wide = like if is_single else points
        room = min(self.degree, 256) * sizes[0]
        while True:
            found = unfilled((room,), roles), unfilled((room,), roles), unfilled((room, 3), wide)
            inputs, outputs = map(Tensor.data_ptr, given), map(Tensor.data_ptr, found)
            count = self.library.find_images(*inputs, *sizes, room, *outputs)
            if count < 0:
                raise MemoryError("there is no memory left for a search")
            if count <= room:
                return found[0][:count], found[1][:count], found[2][:count].to(like.dtype)
            room, self.degree = count, 2 * count // len(points)
