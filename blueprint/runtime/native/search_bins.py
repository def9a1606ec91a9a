"""The search for periodic images in C, and in plain torch wherever C can't serve."""

import ctypes
import functools

from torch import Tensor

from blueprint.runtime.fused.tensors import in_cpu_memory, materialised, unfilled
from blueprint.runtime.graph.search_images import Found, search_ghosts
from blueprint.runtime.native.cache import load_or_warn
from blueprint.runtime.native.search_tree import c_argument


class BinSearch:
    """Finds what `search_ghosts` finds, in another order."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.degree = 64  # a guess at an atom's neighbours, which grows with each wrong one

    @functools.cached_property
    def library(self) -> ctypes.CDLL | None:
        if library := load_or_warn(self.source):
            library.find_images.restype = ctypes.c_int64
        return library

    def __call__(
        self, points: Tensor, sample: Tensor, roles: Tensor, table: Tensor, r: float
    ) -> Found:
        if not in_cpu_memory([points, sample, table]) or self.library is None:
            return search_ghosts(points, sample, roles, table, r)
        given = [materialised(x).contiguous() for x in (points, sample.long(), roles, table)]
        room = min(self.degree, 256) * len(points)
        while True:
            found = unfilled((room,), roles), unfilled((room,), roles), unfilled((room, 3), points)
            arguments = (*given, len(points), len(table), float(r), room, *found)
            count = self.library.find_images(*map(c_argument, arguments))
            if count < 0:
                raise MemoryError("there is no memory left for a search")
            if count <= room:
                return found[0][:count], found[1][:count], found[2][:count]
            room, self.degree = count, 2 * count // len(points)
