"""A batch norm in C, together with a sum and a ReLU after it."""

import struct
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from blueprint.runtime.core.checks import tracing
from blueprint.runtime.core.layer_calls import is_unhooked
from blueprint.runtime.core.norms import BatchNorm, track, trains_on_many_rows
from blueprint.runtime.fused.kernel import FusedKernel
from blueprint.runtime.fused.tensors import materialised
from blueprint.runtime.grid.cells import Cells
from blueprint.runtime.grid.joined_calls import normed_conv
from blueprint.runtime.native.loops import GeneralLoops
from blueprint.runtime.native.products import runs_as_written

LEAST_OVERWRITTEN = 2**16  # fewer numbers cost less to copy than the layer does to examine


class BatchNormKernel(FusedKernel):
    """It takes x, the gain, the shift and any value to add. Its site is the layer, and the rows.

    It updates the layer's running statistics, which its twin doesn't.
    """

    def __init__(self, width: int, adds: bool, rectifies: bool, eps: float, source: str) -> None:
        takes = [("edge", width), ("constant", width), ("constant", width), ("edge", width)]
        super().__init__(
            takes=takes[: 3 + adds],
            gives=[("edge", width)],
            loops=GeneralLoops(source),
            saves=[("constant", 2, width)],
            keeps=(0, 1) if rectifies else (1,),
        )
        self.rectifies, self.eps = rectifies, eps
        layer = struct.pack("3qd", width, adds, rectifies, eps)
        self.layer = torch.tensor(struct.unpack("4q", layer), device="cpu")

    def sizes(self, site: Any) -> dict[str, int]:
        return {"node": 0, "sender": 0, "edge": site[1]}

    def forward(self, site: Any, wanted: int, inputs: Sequence[Tensor]) -> list[Tensor]:
        # A checkpoint's second run may stop right after this, and torch's norm tracks that run too.
        (norm, rows), (y, moments) = site, super().forward(site, wanted, inputs)
        track(norm, moments[0, 0], moments[0, 1] * (rows / (rows - 1)))
        return [y, moments]

    def tables(self, site: Any) -> Sequence[Tensor | None]:
        return self.layer, None, None, None

    def rows_in_one_piece(self, x: Tensor) -> Tensor:
        return materialised(x).contiguous()

    def twin(self, site: Any, x: Tensor, gain: Tensor, shift: Tensor, *plus: Tensor) -> Any:
        y = sum(plus, F.batch_norm(x, None, None, gain, shift, True, 0, self.eps))
        return (y.relu() if self.rectifies else y,)


def is_plain_norm(norm: Any, tensors: Sequence[Tensor]) -> bool:
    """Whether a call of the layer may be left out, or its result overwritten."""
    if not (runs_as_written(tensors) and type(norm) is BatchNorm and is_unhooked(norm)):
        return False
    return tensors[0].dtype == tensors[-1].dtype and tensors[0].shape == tensors[-1].shape


def is_worth_a_kernel(norm: Any, x: Tensor, is_alone: bool) -> bool:
    """If 16 divides the width, torch is as fast, and only the steps after the norm can gain."""
    if (
        not norm.training
        or type(norm) is not BatchNorm
        or tracing()
        or not trains_on_many_rows(norm, x)
    ):
        return False
    is_large = x.shape[0] >= 2**11 and x.numel() >= 2**18
    return x.shape[1] % 16 > 0 or (is_large and not is_alone)


def after_norm(norm: Any, y: Tensor, plus: Tensor | None, relu: bool) -> Tensor:
    is_large = not (torch.is_grad_enabled() or tracing()) and y.numel() >= LEAST_OVERWRITTEN
    if is_large and is_plain_norm(norm, [y] if plus is None else [y, plus]):
        y = y if plus is None else y.add_(plus)
        return y.relu_() if relu else y
    y = y if plus is None else y + plus
    return torch.relu(y) if relu else y


class BatchNorms:
    """Each method gives a norm's result, with `plus` added, and then perhaps through a ReLU."""

    def __init__(self, source: str) -> None:
        self.source, self.kernels = source, dict[Any, BatchNormKernel]()

    def of_value(
        self, x: Tensor, norm: Any, plus: Tensor | None = None, relu: bool = False
    ) -> Tensor:
        others, is_alone = () if plus is None else (plus,), plus is None and not relu
        if not (is_worth_a_kernel(norm, x, is_alone) and is_plain_norm(norm, [x, *others])):
            return after_norm(norm, norm(x), plus, relu)
        rows, width = x.shape
        if (kernel := self.kernels.get(key := (width, plus is not None, relu, norm.eps))) is None:
            kernel = self.kernels[key] = BatchNormKernel(*key, self.source)
        site, inputs = (norm, rows), (x, norm.weight, norm.bias, *others)
        is_fit = kernel.suits(site, inputs) and kernel.accepts(site, inputs)
        if not (is_fit and kernel.is_ready(None, inputs, 0)):
            return after_norm(norm, norm(x), plus, relu)
        return kernel(kernel.twin, site, *inputs)[0]

    def of_conv(
        self,
        x: Tensor,
        cells: Cells,
        conv: Any,
        norm: Any,
        plus: Tensor | None = None,
        relu: bool = False,
    ) -> Tensor:
        if norm.training:
            return self.of_value(cells.through(conv, x), norm, plus, relu)
        return after_norm(norm, normed_conv(x, cells, conv, norm), plus, relu)
