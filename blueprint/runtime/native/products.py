"""Matrix products on the nodes, for the CPU."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from blueprint.runtime.core.layer_calls import is_unhooked
from blueprint.runtime.fused.kernel import FusedKernel
from blueprint.runtime.fused.tensors import in_cpu_memory, unfilled
from blueprint.runtime.native.loops import CLoops

LEAST_ROWS = 1024  # fewer gain nothing from a buffer of their own


def runs_as_written(tensors: Sequence[Tensor]) -> bool:
    is_recast = torch.compiler.is_compiling() or torch.is_autocast_enabled("cpu")
    return not is_recast and in_cpu_memory(tensors)


def plain_weights(layer: Any) -> list[Tensor]:
    """The matrix and any bias of a layer, unless a user has hooked or replaced it."""
    if isinstance(layer, Tensor):
        return [layer]
    if type(layer) is not nn.Linear or not is_unhooked(layer):
        return []
    return [x for x in (layer.weight, layer.bias) if x is not None]


def applied(x: Tensor, layer: Any) -> Tensor:
    return F.linear(x, layer) if isinstance(layer, Tensor) else layer(x)


def sum_of_products(*terms: Any) -> Tensor:
    """The sum of the terms, in one buffer. A pair is a value and any layer or matrix to apply."""
    pairs, others = [], []
    for term in terms:
        if not isinstance(term, tuple):
            others.append(term)
        elif term[1] is None:
            others.append(term[0])
        else:
            pairs.append(term)
    # A compiled model must not ask for a size.
    if pairs and not torch.compiler.is_compiling() and pairs[0][0].shape[0] >= LEAST_ROWS:
        inputs, weights = [x for x, _ in pairs], [plain_weights(layer) for _, layer in pairs]
        if all(weights) and runs_as_written([*inputs, *(own[0] for own in weights)]):
            return in_one_buffer(inputs, weights, others)
    return functools.reduce(operator.add, [applied(*pair) for pair in pairs] + others)


def in_one_buffer(inputs: list[Tensor], weights: list[list[Tensor]], others: list[Any]) -> Tensor:
    """The matrices that meet one value are added first, and so are the biases."""
    matrices: dict[Tensor, Tensor] = {}
    for x, (matrix, *bias) in zip(inputs, weights, strict=True):
        matrices[x] = matrices[x] + matrix if x in matrices else matrix
        others += bias
    biases = [x for x in others if getattr(x, "ndim", 0) < 2]
    others = [x for x in others if getattr(x, "ndim", 0) >= 2]
    if biases:
        others.append(functools.reduce(operator.add, biases))
    total = unfilled((inputs[0].shape[0], weights[0][0].shape[0]), inputs[0])
    for number, (x, matrix) in enumerate(matrices.items()):
        total.addmm_(x, matrix.T, beta=min(number, 1))
    for other in others:
        total.add_(other)
    return total


def is_mostly_zero(x: Tensor) -> bool:
    some_rows = x[:: x.shape[0] // 32 + 1]
    return bool(16 * some_rows.count_nonzero() < some_rows.numel())


class SparseInput(FusedKernel):
    """`F.linear` of data that may be mostly 0, as a bag of words is."""

    def __init__(self, inputs: int, width: int, source: str) -> None:
        sizes = f"#define INPUTS {inputs}L\n#define WIDTH {width}L\n"
        takes = [("node", inputs), ("constant", inputs * width)]
        super().__init__(takes, [("node", width)], CLoops(sizes + source))

    def product(self, x: Tensor, layer: Any) -> Tensor:
        if not (self.suits(x.shape[0], [x]) and is_mostly_zero(x) and plain_weights(layer)):
            return applied(x, layer)
        matrix, *bias = plain_weights(layer)
        (total,) = self(lambda rows, x, matrix: (x @ matrix,), x.shape[0], x, matrix.T)
        return total + bias[0] if bias else total

    def suits(self, site: int, inputs: Sequence[Tensor]) -> bool:
        x = inputs[0]
        return runs_as_written(inputs) and not x.requires_grad and x.numel() >= 2**20

    def sizes(self, site: int) -> dict[str, int]:
        return {"node": site, "sender": site, "edge": site}
