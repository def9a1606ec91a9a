"""A kernel's loops in C."""

import ctypes
import struct
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from blueprint.runtime.core.groups import Groups
from blueprint.runtime.core.internals import assume_constant_result
from blueprint.runtime.fused.loops import NEGATIVE_ROOT, Loops
from blueprint.runtime.fused.tensors import materialised
from blueprint.runtime.graph.edges import Edges
from blueprint.runtime.graph.relations import checked_between
from blueprint.runtime.native.cache import load_or_warn


def sorted_edges(edges: Groups, by_both: bool, library: ctypes.CDLL) -> list[Tensor | None]:
    """The receivers, the senders, and the edges sorted by receiver, and perhaps by sender."""
    # No kernel reads a pool's senders, which are its rows.
    both = edges.index, getattr(edges, "sender", edges.index)
    i, j = edges.remember("ends", lambda: [materialised(x).long().contiguous() for x in both])

    sizes = edges.size, getattr(edges, "senders", edges.size)

    def sort(near: Tensor, far: Tensor, nodes: int, others: int) -> Tensor:
        table = torch.zeros(nodes + 2 * edges.rows + 64, dtype=torch.int32, device="cpu")
        numbers = (nodes, others, edges.rows, near.data_ptr(), far.data_ptr(), table.data_ptr())
        is_whole = near.shape == far.shape == (edges.rows,)
        if not is_whole or library.sort_edges(*map(ctypes.c_long, numbers)):
            raise ValueError("an edge joins a node that doesn't exist")
        return table

    by_i = edges.remember("by_i", lambda: sort(i, j, *sizes))
    return [i, j, by_i, sort(j, i, *sizes[::-1]) if by_both else None]


def slots_of(tensors: Sequence[Tensor | None]) -> list[int]:
    """Each one's address, and then the step between its rows."""
    slots: list[int] = []
    for x in tensors:
        slots += (0, 0) if x is None else (x.data_ptr(), x.stride()[0])
    return slots


class CLoops(Loops):
    def __init__(self, source: str, ends: str = "", matrices: Sequence[int] = ()) -> None:
        super().__init__(source, ends, matrices)
        self.libraries: dict[tuple[torch.dtype, int], ctypes.CDLL | None] = {}

    def is_ready(self, twin: Any, inputs: Sequence[Tensor], wanted: int) -> bool:
        return inputs[0].is_cpu and self.compiles(inputs[0].dtype, wanted)

    @assume_constant_result
    def compiles(self, dtype: torch.dtype, wanted: int) -> bool:
        if (dtype, wanted) not in self.libraries:
            real = "float" if dtype == torch.float32 else "double"
            head = f"typedef {real} real;\n#define WANTED {wanted}L\n"
            self.libraries[dtype, wanted] = load_or_warn(head + self.source)
        return self.libraries[dtype, wanted] is not None

    def run(self, name: str, site: Any, wanted: int, tensors: Sequence[Any]) -> None:
        self.launch(name, site, self.libraries[tensors[0].dtype, wanted], slots_of(tensors))

    def launch(self, name: str, site: Any, library: Any, slots: Sequence[int]) -> None:
        if (tables := self.kernel.tables(site)) is None:
            key = "tables", name == "backward" and "j" in self.ends
            if (tables := site.memo.get(key)) is None:
                tables = site.memo[key] = sorted_edges(site, key[1], library)
        sizes = self.kernel.sizes(site)
        graph = [torch.get_num_threads(), sizes["node"], sizes["sender"], sizes["edge"]]
        for x in tables:
            graph.append(0 if x is None else x.data_ptr())
        function = getattr(library, name)
        status = function(struct.pack("8q", *graph), struct.pack(f"{len(slots)}q", *slots))
        if status == 1:
            raise ValueError(NEGATIVE_ROOT)
        if status:
            raise MemoryError("there is no memory left for a kernel's scratch space")

    def packed(self, edges: Edges, wanted: int) -> list[Tensor]:
        return [edges.sender, edges.index]

    def unpacked(self, graph: Sequence[Tensor], senders: int, receivers: int) -> Edges:
        return checked_between(torch.stack(list(graph)), "the edges", senders, receivers)


class GeneralLoops(CLoops):
    """They see at each call which gradients are wanted, so one library serves all cases."""

    def is_ready(self, twin: Any, inputs: Sequence[Tensor], wanted: int) -> bool:
        return inputs[0].is_cpu and self.compiles(inputs[0].dtype, 0)

    def run(self, name: str, site: Any, wanted: int, tensors: Sequence[Any]) -> None:
        self.launch(name, site, self.libraries[tensors[0].dtype, 0], slots_of(tensors))
