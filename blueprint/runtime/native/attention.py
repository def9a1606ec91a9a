"""Dot-product attention in C."""

import struct
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from blueprint.runtime.fused.kernel import FusedKernel
from blueprint.runtime.fused.tensors import materialised
from blueprint.runtime.native.loops import GeneralLoops
from blueprint.runtime.native.products import runs_as_written

LEAST_SCORES = 2**15  # with fewer, a kernel's call costs more than it gains
LEAST_QUERIES = 16  # they lie across the lanes
LARGEST_HEAD = 2**18  # keys and values of more numbers leave the cache, and torch is as fast


def pays_in_c(q: Tensor, v: Tensor) -> bool:
    """Going backward C shares out only whole heads, while BLAS can share out a lone one."""
    (samples, heads, queries, width), (keys, values) = q.shape, v.shape[2:]
    if samples * heads * queries * keys < LEAST_SCORES or samples * heads == 1:
        return False
    return queries >= min(LEAST_QUERIES, keys) and keys * (width + values) <= LARGEST_HEAD


def with_dense_channels(x: Tensor) -> Tensor:
    x = materialised(x)
    return x if x.stride(-1) == 1 else x.contiguous()


def unfilled_heads(shape: Sequence[int], like: Tensor) -> Tensor:
    """[sample, head, row, channel], in which a row's heads lie side by side."""
    return torch.empty_permuted(shape, (0, 2, 1, 3), dtype=like.dtype, device=like.device)


class AttentionKernel(FusedKernel):
    """It takes queries, keys, values and any bias, each as [sample, head, row, channel]. Its site
    is whether it is causal, and the scale of the scores."""

    def __init__(self, source: str) -> None:
        super().__init__([("head",)] * 4, [("head",)], GeneralLoops(source))

    def serves(self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> bool:
        given = [q, k, v] if mask is None else [q, k, v, mask]
        if not runs_as_written(given) or q.dtype not in (torch.float32, torch.float64):
            return False
        if not q.dtype == k.dtype == v.dtype or not q.shape[:2] == k.shape[:2] == v.shape[:2]:
            return False
        if k.shape[3] != q.shape[3] or k.shape[2] != v.shape[2] or 0 in (q.numel(), v.numel()):
            return False
        return pays_in_c(q, v) and self.is_ready(None, given, 0)

    def attention(
        self, plain: Callable[..., Tensor], site: tuple[bool, float], mask: Any, *given: Tensor
    ) -> Tensor:
        """Only for what it `serves`."""
        q, k, _ = given
        if mask is not None:
            bias = mask if mask.is_floating_point() else torch.where(mask, 0.0, -torch.inf)
            given = (*given, bias.to(q.dtype).expand(*q.shape[:3], k.shape[2]))
        return self(lambda site, *inputs: [plain(*inputs)], site, *given)[0]

    def accepts(self, site: Any, inputs: Sequence[Tensor]) -> bool:
        return True

    def sizes(self, site: Any) -> dict[str, int]:
        return {"node": 0, "sender": 0, "edge": 0}

    def run(self, name: str, site: Any, wanted: int, tensors: Sequence[Any]) -> None:
        """The tensors are the arrays of a `call` in attention.c."""
        (is_causal, scale), (q, k, v), loops = site, tensors[:3], self.loops
        assert isinstance(loops, GeneralLoops)
        numbers = [*q.shape[:3], *k.shape[2:], v.shape[3], is_causal]
        numbers += struct.unpack("q", struct.pack("d", scale))
        for x in tensors:
            numbers += (0, 0, 0, 0) if x is None else (x.data_ptr(), *x.stride()[:3])
        loops.launch(name, site, loops.libraries[q.dtype, 0], numbers)

    def laid_out(self, tensors: Sequence[Tensor]) -> list[Any]:
        return [*map(with_dense_channels, tensors), None][:4]

    def forward(self, site: Any, wanted: int, inputs: Sequence[Tensor]) -> list[Tensor]:
        result = unfilled_heads((*inputs[0].shape[:3], inputs[2].shape[3]), inputs[0])
        self.run("forward", site, wanted, [*self.laid_out(inputs), result])
        return [result]

    def backward(
        self, site: Any, wanted: int, saved: Sequence[Tensor], seeds: Sequence[Tensor]
    ) -> list[Tensor | None]:
        found = [
            unfilled_heads(x.shape, x) if wanted >> n & 1 else None for n, x in enumerate(saved)
        ]
        tensors = [*self.laid_out(saved), with_dense_channels(seeds[0]), *found, None]
        self.run("backward", site, wanted, tensors)
        return found
