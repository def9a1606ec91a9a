"""A finite group's small `linear`, in C, from its weights as they are stored."""

import weakref
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from blueprint.runtime.core.group_fourier import fourier_basis
from blueprint.runtime.core.group_layers import GroupLinear
from blueprint.runtime.core.invariants import Invariants
from blueprint.runtime.core.layer_calls import is_unhooked
from blueprint.runtime.fused.kernel import RowKernel
from blueprint.runtime.native.loops import GeneralLoops
from blueprint.runtime.native.products import runs_as_written

MOST_IN_MATRICES = 2**17  # larger ones leave the cache, and stay with BLAS
MOST_TO_EXPAND = 2**21  # multiplications, which each call repeats
MOST_IN_BASIS = 2**15


def written_out(basis: Invariants) -> Tensor:
    """[target, source, map]"""
    maps = basis.expand(torch.eye(basis.count, dtype=torch.float64))
    return maps.reshape(basis.sizes[0], -1, basis.count)


def in_fourier_basis(layer: GroupLinear, maps: Tensor) -> tuple[Tensor, list[Tensor]] | None:
    """The transform and each space's part of the maps, if they have such parts and that pays."""
    outputs, inputs = layer.fields
    if not layer.order == maps.shape[0] == maps.shape[1] or inputs * outputs < 8 * (
        inputs + outputs
    ):
        return None
    fourier = fourier_basis(layer.group, layer.identity)
    dimensions = [x.shape[2] for x in fourier.blocks for _ in range(x.shape[1])]
    turned = torch.einsum("ah,hku,bk->abu", fourier.transform, maps, fourier.transform)
    is_inside = torch.block_diag(*(torch.ones(d, d) for d in dimensions)) > 0
    if len(dimensions) == 1 or turned[~is_inside].abs().max() > 1e-12:
        return None
    rows = turned.split(dimensions)
    return fourier.transform, [x.split(dimensions, 1)[n] for n, x in enumerate(rows)]


class GroupLinearKernel(RowKernel):
    """It takes x, the weights and any biases. The tables are those of group_linear.c."""

    def __init__(self, layer: GroupLinear, has_bias: bool, source: str) -> None:
        self.maps, (outputs, inputs) = written_out(layer.basis), layer.fields
        targets, sources, count = self.maps.shape
        self.bias_basis = self.maps.new_zeros(targets, 0)
        if has_bias and layer.bias_basis:
            self.bias_basis = written_out(layer.bias_basis)[:, 0]
        transform, blocks = in_fourier_basis(layer, self.maps) or (None, [self.maps])
        parts = [self.bias_basis] if transform is None else [transform, transform @ self.bias_basis]
        numbers = torch.cat([x.flatten() for x in (*parts, *(x.transpose(0, 1) for x in blocks))])
        sizes = [sources, targets, inputs, outputs, count, self.bias_basis.shape[1], len(blocks)]
        sizes += (n for x in blocks for n in (x.shape[1], x.shape[0]))
        self.own_tables = torch.tensor(sizes), numbers.float(), numbers, None
        entries = inputs * outputs * sum(x.shape[0] * x.shape[1] for x in blocks)
        self.pays = entries <= MOST_IN_MATRICES and entries * count <= MOST_TO_EXPAND
        takes = [("edge", sources, inputs), ("constant", outputs * inputs * count)]
        if has_bias:
            takes.append(("constant", outputs * self.bias_basis.shape[1]))
        super().__init__(
            takes=takes, gives=[("edge", targets, outputs)], loops=GeneralLoops(source)
        )

    def tables(self, site: int) -> Sequence[Tensor | None]:
        return self.own_tables

    def twin(self, site: int, x: Tensor, weight: Tensor, bias: Any = None) -> tuple[Tensor]:
        _, targets, outputs = self.gives[0]
        weight = weight.reshape(outputs, -1, self.maps.shape[2])
        matrix = torch.einsum("hku,oiu->hoki", self.maps.to(weight), weight).flatten(2)
        if bias is not None:
            bias = (self.bias_basis.to(bias) @ bias.reshape(outputs, -1).T).flatten()
        return (
            F.linear(x.flatten(1), matrix.flatten(0, 1), bias).unflatten(1, (targets, outputs)),
        )


class GroupProducts:
    """Calls a layer, or where that is faster and the layer is plain, runs it in C."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.kernels = weakref.WeakKeyDictionary[Invariants, dict[Any, GroupLinearKernel | None]]()

    def kernel_for(self, layer: GroupLinear, has_bias: bool) -> GroupLinearKernel | None:
        targets, sources, _ = layer.basis.sizes
        if layer.blocks > 1 or targets * sources * layer.basis.count > MOST_IN_BASIS:
            return None
        with torch.device("cpu"), torch.inference_mode(False):
            kernel = GroupLinearKernel(layer, has_bias, self.source)
        return kernel if kernel.pays and (layer.bias_basis or not has_bias) else None

    def linear(self, x: Tensor, layer: Any) -> Tensor:
        if not (runs_as_written([x]) and type(layer) is GroupLinear and is_unhooked(layer)):
            return layer(x)
        weight, bias = layer.weight, layer.bias
        known, key = (
            self.kernels.setdefault(layer.basis, {}),
            (layer.fields, layer.blocks, bias is None),
        )
        if key not in known:
            known[key] = self.kernel_for(layer, bias is not None)
        kernel: GroupLinearKernel | None = known[key]
        if kernel is None or not kernel.is_ready(None, [x], 0):
            return layer(x)
        weights = (weight,) if bias is None else (weight, bias)
        return kernel(kernel.twin, x.shape[0], x if x.dim() > 2 else x.unsqueeze(1), *weights)[0]
