"""Tensors and graphs, as a C kernel needs them."""

import ctypes
import math
import mmap
from collections.abc import Sequence

import torch
from torch import Tensor

from blueprint.runtime.core.groups import Groups
from blueprint.runtime.core.internals import count_dispatch_modes, has_storage, is_lazy_zero
from blueprint.runtime.core.twins import transformed


def in_cpu_memory(tensors: Sequence[Tensor]) -> bool:
    """Whether these are ordinary tensors, and nothing needs to see the operations on them."""
    return (
        not transformed()
        and not count_dispatch_modes()
        and not torch.jit.is_tracing()
        and all(
            type(x) in (Tensor, torch.nn.Parameter) and x.is_cpu and has_storage(x) for x in tensors
        )
    )


def materialised(x: Tensor) -> Tensor:
    """With its numbers in memory. Torch puts off a negation, and gives some zeros no memory."""
    return x.clone() if x.is_neg() or is_lazy_zero(x) else x


def dense_rows(x: Tensor) -> Tensor:
    """The same numbers, with each row in one piece. Rows may lie any distance apart."""
    x = materialised(x)
    if x.is_contiguous() or x[0].is_contiguous():
        return x
    return x[0].contiguous().expand_as(x) if x.stride(0) == 0 else x.contiguous()


def unfilled(shape: Sequence[int], like: Tensor) -> Tensor:
    """A large one lies in huge pages, which are far cheaper to touch and to read at random."""
    size = math.prod(shape) * like.element_size()
    if size < 1 << 22:
        return like.new_empty(shape)
    try:
        pages = mmap.mmap(-1, size + -size % (1 << 21), flags=mmap.MAP_PRIVATE)
        pages.madvise(mmap.MADV_HUGEPAGE)
    except (OSError, AttributeError):
        return like.new_empty(shape)
    storage = torch.frombuffer(pages, dtype=like.dtype).untyped_storage()
    strides = [math.prod(shape[n + 1 :]) for n in range(len(shape))]
    return like.new_empty(0).set_(storage, 0, shape, strides)


def sorted_edges(edges: Groups, ends: str, library: ctypes.CDLL) -> list[Tensor | None]:
    """The receivers, the senders, and the edges sorted by each of them that is in `ends`."""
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
    by_j = edges.remember("by_j", lambda: sort(j, i, *sizes[::-1])) if "j" in ends else None
    return [i, j, by_i, by_j]
