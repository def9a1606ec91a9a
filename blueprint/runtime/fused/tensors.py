"""Tensors, as a kernel needs them."""

import ctypes
import functools
import mmap
import operator
from collections.abc import Sequence

import torch
from torch import Tensor

from blueprint.runtime.core.internals import (
    count_dispatch_modes,
    has_storage,
    in_jit_trace,
    is_lazy_zero,
)
from blueprint.runtime.core.twins import transformed

ORDINARY_TENSORS = frozenset({Tensor, torch.nn.Parameter})


def in_memory(tensors: Sequence[Tensor]) -> bool:
    """Whether these are ordinary tensors, and nothing needs to see the operations on them."""
    if transformed() or count_dispatch_modes() or in_jit_trace():
        return False
    return ORDINARY_TENSORS.issuperset(map(type, tensors)) and all(map(has_storage, tensors))


def in_cpu_memory(tensors: Sequence[Tensor]) -> bool:
    return in_memory(tensors) and all(map(operator.attrgetter("is_cpu"), tensors))


def materialised(x: Tensor) -> Tensor:
    """With its numbers in memory. Torch puts off a negation, and gives some zeros no memory."""
    return x.clone() if x.is_neg() or is_lazy_zero(x) else x


def dense_rows(x: Tensor) -> Tensor:
    """The same numbers, with each row in one piece. Rows may lie any distance apart."""
    x = materialised(x)
    if x.is_contiguous() or x[0].is_contiguous():
        return x
    return x[0].contiguous().expand_as(x) if x.stride(0) == 0 else x.contiguous()


@functools.cache
def c_library() -> ctypes.CDLL:
    return ctypes.CDLL(None)


def unfilled(shape: Sequence[int], like: Tensor) -> Tensor:
    """A large one asks for huge pages, which are far cheaper to touch and to read at random.

    Below 8 MB a processor can keep track of all the small ones.
    """
    x = like.new_empty(size=shape)
    if x.nbytes >= 1 << 23 and x.is_cpu and hasattr(mmap, "MADV_HUGEPAGE"):
        skipped = -x.data_ptr() % mmap.PAGESIZE
        start, size = ctypes.c_void_p(x.data_ptr() + skipped), ctypes.c_size_t(x.nbytes - skipped)
        c_library().madvise(start, size, mmap.MADV_HUGEPAGE)
    return x
