"""From images with their channels first to rows, and back, in C."""

from typing import Any

import torch
from torch import Tensor

from blueprint.runtime.fused.kernel import FusedKernel
from blueprint.runtime.fused.tensors import in_cpu_memory, materialised, unfilled
from blueprint.runtime.native.loops import CLoops

LEAST_TRANSPOSED = 2**16  # torch is as fast on fewer numbers


class Layouts(FusedKernel):
    """Its site is the shape of a batch of matrices."""

    def __init__(self, source: str) -> None:
        super().__init__([], [], CLoops(source))

    def sizes(self, site: Any) -> dict[str, int]:
        return {"node": site[0], "sender": site[1], "edge": site[2]}

    def suits(self, site: Any, inputs: Any) -> bool:
        (x,) = inputs
        if torch.compiler.is_compiling() or not in_cpu_memory(inputs):
            return False
        is_large = x.numel() >= LEAST_TRANSPOSED and x.dtype in (torch.float32, torch.float64)
        return is_large and x.is_contiguous() and self.is_ready(None, inputs, 0)

    def transposed(self, x: Tensor) -> Tensor:
        """`x.mT`, which is contiguous if C has made it."""
        return Transposition.apply(self, x) if self.suits(None, [x]) else x.mT

    def as_rows(self, images: Tensor, cells: Any) -> Tensor:
        return self.transposed(images.flatten(2)).flatten(0, 1)

    def as_images(self, rows: Tensor, cells: Any) -> Tensor:
        planes = self.transposed(rows.unflatten(0, (cells.size, cells.length)))
        return planes.unflatten(2, cells.shape[1:])


class Transposition(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, layouts: Layouts, x: Tensor) -> Tensor:
        ctx.layouts, y = layouts, unfilled(x.mT.shape, x)
        layouts.run("forward", x.shape, 0, [materialised(x), y])
        return y

    @staticmethod
    def backward(ctx: Any, seed: Tensor) -> tuple[None, Tensor]:
        return None, ctx.layouts.transposed(seed)
