"""Learned maps that commute with a finite group. Values are [rows, components, channels]."""

import functools
import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from blueprint.groups.actions import Action
from blueprint.runtime.core.checks import can_remember
from blueprint.runtime.core.derived import derived
from blueprint.runtime.core.functions import grouped_linear
from blueprint.runtime.core.internals import count_dispatch_modes
from blueprint.runtime.core.invariants import Invariants, invariants_of
from blueprint.runtime.core.linear_by import linear_by
from blueprint.runtime.core.modules import draw_as_linear

MOST_GATHERED = 2**17  # more numbers are quicker to copy in whole rows


def as_matrices(basis: Invariants, weight: Tensor, fields: tuple[int, int], blocks: int) -> Tensor:
    copies = basis.expand(weight.reshape(*fields, basis.count))
    copies = copies.unflatten(3, (blocks, -1)).permute(3, 0, 4, 2, 1, 5)
    return copies.flatten(4).flatten(0, 2)


def by_blocks(copies: Tensor, blocks: int) -> Tensor:
    return copies.unflatten(1, (blocks, -1)).transpose(0, 1).flatten().contiguous()


def as_biases(basis: Invariants, bias: Tensor, fields: tuple[int, int], blocks: int) -> Tensor:
    return by_blocks(basis.expand(bias.reshape(fields[0], -1)), blocks)


@functools.lru_cache(maxsize=32)
def sources_of(arrange: Any, basis: Invariants, count: int, *sizes: Any) -> tuple[Tensor, Any]:
    """For each number that `arrange` gives, the weight that it is a multiple of, and any factor."""
    with torch.device("cpu"), torch.inference_mode(False):
        numbers = torch.arange(count, dtype=torch.float64)
        factors = arrange(basis, torch.ones_like(numbers), *sizes)
        places = (arrange(basis, numbers, *sizes) / factors).nan_to_num().round().long()
        return places.contiguous(), None if basis.factors is None else factors


def expanded(arrange: Any, basis: Invariants, weight: Tensor, *sizes: Any) -> Tensor:
    """`arrange` takes a dozen operations. For a small layer on a CPU, one lookup does the same."""
    if not (can_remember() and weight.is_cpu) or count_dispatch_modes():
        return arrange(basis, weight, *sizes)
    count = weight.numel()
    is_copying = basis.taps is not None and basis.taps.shape[1] == 1
    if not (is_copying and 0 < count * math.prod(basis.sizes) <= MOST_GATHERED * basis.count):
        return arrange(basis, weight, *sizes)
    places, factors = sources_of(arrange, basis, count, *sizes)
    copies = weight.flatten().index_select(0, places.flatten()).view(places.shape)
    return copies if factors is None else copies * factors.to(copies.dtype)


class GroupLayer(nn.Module):
    """For each pair of channels, a weight for each equivariant map from `source` to `target`.

    `group` is the regular representation, and a type that is left out is a scalar. A map to regular
    fields holds the kernel of the identity element, and each other element uses a moved copy.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        group: Action,
        source: Action | None = None,
        target: Action | None = None,
        identity: int = 0,
        groups: int = 1,
        bias: bool = True,
        labels: int = 0,
        window: Action | None = None,
        window_shape: tuple[int, ...] = (),
    ) -> None:
        super().__init__()
        scalar = ((1,),) * len(group)
        actions = (target or scalar, source or scalar, window or scalar)
        self.group, self.identity, self.order, self.groups = group, identity, len(group[0]), groups
        self.basis = invariants_of(group, actions, identity if target == group else 0)
        self.bias_basis = invariants_of(group, actions[:1]) if bias else None
        stored: tuple[int, ...] = () if self.basis.count == 1 else (self.basis.count,)
        if target == group:
            stored = (len(source[0]), *window_shape) if source else window_shape
        leading = (labels, outputs) if labels else (outputs,)
        self.blocks, self.fields = labels or groups, (math.prod(leading), inputs // groups)
        self.weight = nn.Parameter(torch.empty(*leading, inputs // groups, *stored))
        biases = self.bias_basis.count if self.bias_basis else 0
        shape = (*leading, biases) if biases > 1 else leading
        self.bias = nn.Parameter(torch.empty(shape)) if biases else None
        self.reset_parameters()

    def summands(self) -> int:
        """How many products make one output."""
        return self.fields[1] * self.basis.sizes[1]

    def reset_parameters(self) -> None:
        draw_as_linear(self.summands(), self.weight, self.bias)

    def matrices(self) -> Tensor:
        """[outputs, the window's filters, inputs], between `as_channels` of input and output."""
        return expanded(as_matrices, self.basis, self.weight, self.fields, self.blocks)

    def biases(self, bias: Tensor | None) -> Tensor | None:
        """One for each of those outputs."""
        if bias is None:
            return None
        if self.bias_basis is None:
            return by_blocks(bias.expand(self.basis.sizes[0], -1), self.blocks)
        return expanded(as_biases, self.bias_basis, bias, self.fields, self.blocks)

    def as_channels(self, x: Tensor) -> Tensor:
        """Fields as plain channels, in which each of `groups` is contiguous."""
        if x.dim() > 2 and self.groups > 1:
            x = x.unflatten(2, (self.groups, -1)).transpose(1, 2)
        return x.flatten(1)

    def as_fields(self, x: Tensor) -> Tensor:
        if self.groups == 1:
            return x.reshape(x.shape[0], self.basis.sizes[0], x.shape[1] // self.basis.sizes[0])
        return x.unflatten(1, (self.groups, self.basis.sizes[0], -1)).transpose(1, 2).flatten(2)

    def extra_repr(self) -> str:
        return f"{list(self.weight.shape)}, shared by {self.order} group elements"


class GroupLinear(GroupLayer):
    def forward(self, x: Tensor, label: Tensor | None = None) -> Tensor:
        x, bias = self.as_channels(x), self.biases(self.bias)
        matrix = derived(self, "matrices", self.matrices).squeeze(1)
        if label is not None:
            bias = None if bias is None else bias.view(self.blocks, -1)
            return self.as_fields(linear_by(x, label, matrix.unflatten(0, (self.blocks, -1)), bias))
        if self.groups == 1:
            return self.as_fields(F.linear(x, matrix, bias))
        x = grouped_linear(x, matrix, self.groups)
        return self.as_fields(x if bias is None else x + bias)
