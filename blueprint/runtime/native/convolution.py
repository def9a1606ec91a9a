"""A convolution in C, in a basis where it needs fewer multiplications."""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from blueprint.runtime.fused.kernel import FusedKernel
from blueprint.runtime.fused.tensors import dense_rows, materialised, unfilled
from blueprint.runtime.grid.cells import Cells
from blueprint.runtime.native.loops import GeneralLoops

Site = tuple[Cells, int]  # and the dilation


def in_panels(matrices: Tensor) -> Tensor:
    """One after another, each in panels of 32 columns, or else with rows padded to 16 numbers."""
    n = matrices.shape[-1]
    if n % 32 == 0:
        return matrices.unflatten(-1, (-1, 32)).transpose(-2, -3).flatten()
    return (F.pad(matrices, (0, -n % 16)) if n % 16 else matrices).flatten()


class ConvolutionKernel(FusedKernel):
    """It takes x, a kernel that starts with its outputs and inputs, and a bias. `sizes` and
    `dimensions` are those of convolution.c."""

    def __init__(
        self, takes: Any, gives: Any, sizes: dict[str, int], dimensions: list[int], source: str
    ) -> None:
        sizes = sizes | {"COMPONENTS": math.prod(gives[0][1:-1])}
        head = "".join(f"#define {name} {number}L\n" for name, number in sizes.items())
        head += f"#define SPACES {len(dimensions)}\n"
        head += f"#define DIMENSIONS {', '.join(map(str, dimensions))}\n"
        super().__init__(takes, gives, GeneralLoops(head + source))

    def matrices(self, kernel: Tensor, of_adjoint: bool = False) -> Tensor:
        """Each subspace's, `in_panels`."""
        raise NotImplementedError

    def basis(self, like: Tensor) -> Tensor | None:
        return None

    def suits(self, site: Site, inputs: Sequence[Tensor]) -> bool:
        return True

    def convolved(self, site: Site, x: Tensor, matrices: Tensor, bias: Tensor) -> Tensor:
        y, bias = unfilled((x.shape[0], *self.gives[0][1:]), x), materialised(bias).contiguous()
        self.run("forward", site, 0, [dense_rows(x), matrices, self.basis(x), bias, y])
        return y

    def forward(self, site: Site, wanted: int, inputs: Sequence[Tensor]) -> list[Tensor]:
        x, kernel, bias = inputs
        return [self.convolved(site, x, self.matrices(kernel), bias)]

    def backward(
        self, site: Site, wanted: int, saved: Sequence[Tensor], seeds: Sequence[Tensor]
    ) -> list[Tensor | None]:
        (x, kernel, bias), seed = saved, dense_rows(seeds[0])
        with torch.inference_mode(False), torch.enable_grad(), torch.autocast("cpu", enabled=False):
            kernel = kernel.detach().requires_grad_()
            adjoint = self.matrices(kernel, of_adjoint=True)
        by_x = unfilled(x.shape, x) if wanted & 1 else None
        by_adjoint = torch.zeros_like(adjoint) if wanted & 2 else None
        by_bias = bias.new_zeros(bias.shape) if wanted & 4 else None
        slots = [seed, adjoint, self.basis(x), dense_rows(x), by_x, by_adjoint, by_bias]
        self.run("backward", site, 0, slots)
        by_kernel = torch.autograd.grad(adjoint, kernel, by_adjoint)[0] if wanted & 2 else None
        return [by_x, by_kernel, by_bias]
