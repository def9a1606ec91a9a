"""A `linear` whose weights each row's label chooses, in C."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from blueprint.runtime.core.groups import Groups
from blueprint.runtime.core.layer_calls import is_unhooked
from blueprint.runtime.core.linear_by import LinearBy, linear_by
from blueprint.runtime.core.memory import remembered
from blueprint.runtime.fused.kernel import SampleKernel
from blueprint.runtime.native.loops import CLoops
from blueprint.runtime.native.products import runs_as_written


class LinearByKernel(SampleKernel):
    """`row` is the shape of a row of the input. A turned kernel multiplies by the transposes."""

    def __init__(
        self, row: tuple[int, ...], outputs: int, labels: int, source: str, is_turned: bool = False
    ) -> None:
        takes = [("edge", *row), ("constant", labels * outputs * row[-1])]
        super().__init__(takes, [("edge", *row[:-1], outputs)], CLoops(source))
        self.labels, self.is_turned = labels, is_turned
        self.shape = [math.prod(row[:-1]), row[-1], outputs, is_turned]

    @functools.cached_property
    def shape_for_c(self) -> Tensor:
        return torch.tensor(self.shape, device="cpu")

    def is_ready(self, twin: Any, inputs: Sequence[Tensor], wanted: int) -> bool:
        return super().is_ready(twin, inputs, 0)

    def run(self, name: str, site: Any, wanted: int, tensors: Sequence[Any]) -> None:
        super().run(name, site, 0, [*tensors, self.shape_for_c])

    def in_torch(self, x: Tensor, label: Tensor, matrices: Tensor) -> Tensor:
        return linear_by(x, label, matrices.mT if self.is_turned else matrices)

    def twin(self, rows: Groups, x: Tensor, matrices: Tensor) -> tuple[Tensor]:
        return (self.in_torch(x, rows.index, matrices),)

    def by_label(self, label: Tensor) -> Groups:
        return remembered("label rows", lambda x: Groups(x, self.labels), label, self.labels)

    def product(self, x: Tensor, matrices: Tensor, label: Tensor) -> Tensor:
        if not runs_as_written([x, matrices, label]):
            return self.in_torch(x, label, matrices)
        return self(self.twin, self.by_label(label), x, matrices)[0]

    def applied(self, x: Tensor, layer: Any, label: Tensor) -> Tensor:
        is_plain = type(layer) is LinearBy and is_unhooked(layer)
        if not (is_plain and runs_as_written([x, label])):
            return layer(x, label)
        matrices = layer.weight
        if len(matrices) != self.labels:
            return layer(x, label)
        rows, bias = self.by_label(label), layer.bias
        (y,) = self(self.twin, rows, x, matrices)
        return y if bias is None else y + rows.spread(bias)
