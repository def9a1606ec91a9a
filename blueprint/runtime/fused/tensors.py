"""Tensors, as a kernel needs them."""

import math
import mmap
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
    return in_memory(tensors) and all(x.is_cpu for x in tensors)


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
    if size < 1 << 22 or not like.is_cpu:
        return like.new_empty(size=shape)
    try:
        pages = mmap.mmap(-1, size + -size % (1 << 21), flags=mmap.MAP_PRIVATE)
        pages.madvise(mmap.MADV_HUGEPAGE)
    except (OSError, AttributeError):
        return like.new_empty(shape)
    storage = torch.frombuffer(pages, dtype=like.dtype).untyped_storage()
    strides = [math.prod(shape[n + 1 :]) for n in range(len(shape))]
    return like.new_empty(0).set_(storage, 0, shape, strides)
