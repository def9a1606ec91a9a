"""`radius` and `knn` by a k-d tree in C, and in plain torch wherever C can't serve."""

import ctypes
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from blueprint.runtime.fused.tensors import in_cpu_memory
from blueprint.runtime.graph.search import KNN_TIE, search_by_blocks
from blueprint.runtime.native.cache import load_or_warn


def c_argument(x: Any) -> Any:
    if isinstance(x, Tensor):
        return ctypes.c_void_p(x.data_ptr())
    return ctypes.c_double(x) if isinstance(x, float) else ctypes.c_int64(x)


class KdTree:
    """Finds what `search_by_blocks` finds, in the same order."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.libraries: dict[int, ctypes.CDLL | None] = {}

    def library(self, dimension: int) -> ctypes.CDLL | None:
        if dimension not in self.libraries:
            self.libraries[dimension] = load_or_warn(
                f"#define DIMENSION {dimension}\n{self.source}"
            )
        return self.libraries[dimension]

    def __call__(
        self, points: Tensor, sample: Tensor, size: int, r: float, k: int
    ) -> tuple[Tensor, Tensor]:
        rows, dimension = points.shape
        library = self.library(dimension) if in_cpu_memory([points, sample]) else None
        if library is None:
            return search_by_blocks(points, sample, size, r, k)
        sample, nodes = sample.long().sort(stable=True)
        starts = F.pad(sample.bincount(minlength=size).cumsum(0), (1, 0))
        points = points.double().index_select(0, nodes).contiguous()
        # Starting a thread costs more than searching a few points.
        lanes, k = min(torch.get_num_threads(), rows // 1000 + 1), min(k, rows)
        boxes, limits = points.new_empty(rows // 12 + 1, 2, 2, dimension), points.new_empty(rows)
        forest = (points, nodes, boxes, sample, starts, limits)
        degrees, heaps = torch.empty_like(nodes), points.new_empty(lanes, k)
        arguments = (*forest, degrees, heaps, rows, size, k, lanes, float(r), KNN_TIE)
        library.count_neighbors(*map(c_argument, arguments))
        offsets = F.pad(degrees.cumsum(0), (1, 0))
        senders, receivers = (nodes.new_empty(int(offsets[-1])) for _ in range(2))
        library.list_neighbors(
            *map(c_argument, (*forest, offsets, senders, receivers, rows, lanes))
        )
        return senders, receivers
