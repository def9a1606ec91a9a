"""What a generated `forward` or `backward` calls to launch its kernels. Nothing here waits."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from blueprint.runtime.core.groups import Groups

LONGEST_WINDOW = 64
LONGEST_POOL_WINDOW = 256  # a longer sum would lose digits in float32
SUMMING_PROGRAMS = 2048  # each leaves a sum of its own, and so many keep a GPU busy
INTERPRETED_ROWS = 512  # the interpreter's time goes by its programs, and not by their rows


def edge_ends(edges: Groups) -> list[Tensor]:
    """The senders and the receivers. Even a wrong one points into the tensors."""

    def clamped() -> list[Tensor]:
        # No kernel reads a pool's senders, which are its rows.
        sender, senders = (
            getattr(edges, "sender", edges.index),
            getattr(edges, "senders", edges.size),
        )
        return [sender.long().clamp(0, senders - 1), edges.index.long().clamp(0, edges.size - 1)]

    return edges.remember("clamped", clamped)


def edges_by(edges: Groups, end: str) -> list[Tensor]:
    """Where each node's edges start. Then, sorted by this end, both ends and the edges' numbers."""

    def sort() -> list[Tensor]:
        j, i = edge_ends(edges)
        near, far = (i, j) if end == "i" else (j, i)
        nodes = edges.size if end == "i" else getattr(edges, "senders", edges.size)
        near, number = near.int().sort(stable=True)
        places = torch.arange(nodes + 1, dtype=torch.int32, device=near.device)
        return [torch.searchsorted(near, places), near, far.index_select(0, number), number]

    return edges.remember(("sorted", end), sort)


class LaunchGrid:
    """So many programs, each with a tile of `rows`. A kernel takes `graph` first."""

    def __init__(self, like: Tensor, programs: int, graph: Sequence[Any], **options: Any) -> None:
        self.like, self.programs, self.graph, self.options = like, programs, graph, options

    def __call__(self, kernel: Any, *tensors: Any, **constants: int) -> None:
        if self.programs:
            kernel[(self.programs,)](*self.graph, *tensors, **self.options, **constants)

    def sums(self, width: int) -> Tensor:
        return self.like.new_empty(self.programs, width)


class Launcher:
    """Work is cut up by the sizes alone, and no two rows write to one place, so bits repeat."""

    def __init__(self, module: Any, site: Any, sizes: dict[str, int], like: Tensor) -> None:
        self.module, self.site, self.sizes, self.like = module, site, sizes, like
        self.flag: Tensor | None = None

    def empty(self, rows: str, width: int) -> Tensor:
        return self.like.new_empty(self.sizes[rows], width)

    def fault(self) -> Tensor:
        if self.flag is None:
            self.flag = self.like.new_zeros(1, dtype=torch.int32)
        return self.flag

    def grid(self, items: int, graph: Sequence[Any], rows: int, threads: int) -> LaunchGrid:
        real = (
            self.module.tl.float32 if self.like.dtype == torch.float32 else self.module.tl.float64
        )
        if self.module.IS_INTERPRETED:
            rows = min(1 << items.bit_length(), INTERPRETED_ROWS)
        # With fused multiply-adds, a * b - b * a isn't 0.
        options = {"num_warps": threads // 32, "enable_fp_fusion": False}
        if not torch.version.hip:
            options["maxnreg"] = 255  # or else ptxas spills to fit more programs
        return LaunchGrid(self.like, -(-items // rows), graph, REAL=real, ROWS=rows, **options)

    def each_row(self, kind: str, ends: str, rows: int, threads: int, sums: bool) -> LaunchGrid:
        count, length = self.sizes[kind], 1
        if sums:
            length = min(1 + count // rows // SUMMING_PROGRAMS, LONGEST_WINDOW)
        tables = [edge_ends(self.site)["ji".index(end)] for end in ends]
        return self.grid(-(-count // length), [*tables, count, length], rows, threads)

    def windows(self, end: str) -> tuple[int, int, int]:
        """The nodes at this end, the windows of sorted edges, and their length.

        A small graph has short ones, to be shared out. A few huge pools have long ones, since one
        row merges all of a node's.
        """
        start, near = edges_by(self.site, end)[:2]
        nodes, edges = len(start) - 1, len(near)
        balanced = min(math.isqrt(edges // max(nodes, 1)), LONGEST_POOL_WINDOW)
        length = max(min(edges // 256, LONGEST_WINDOW), balanced, 2)
        return nodes, -(-edges // length), length

    def slots(self, end: str, width: int) -> Tensor:
        return self.like.new_empty(self.windows(end)[1], width)

    def each_run(self, end: str, rows: int, threads: int) -> LaunchGrid:
        nodes, windows, length = self.windows(end)
        tables = edges_by(self.site, end)
        return self.grid(nodes + windows, [*tables, nodes, len(tables[1]), length], rows, threads)

    def each_hub(self, end: str, rows: int, threads: int) -> LaunchGrid:
        _, windows, length = self.windows(end)
        start, near = edges_by(self.site, end)[:2]
        return self.grid(windows, [start, near, len(near), length], rows, threads)
