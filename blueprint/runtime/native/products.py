"""Matrix products on the nodes, for the CPU."""

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from blueprint.runtime.core.layer_calls import is_unhooked
from blueprint.runtime.fused.kernel import FusedKernel
from blueprint.runtime.fused.tensors import in_cpu_memory, unfilled
from blueprint.runtime.native.loops import CLoops

LEAST_ROWS = 1024  # fewer gain nothing from a buffer of their own
Products = dict[Tensor, list[Tensor]]  # for each value, its matrix and any bias


def runs_as_written(tensors: Sequence[Tensor]) -> bool:
    is_recast = torch.compiler.is_compiling() or torch.is_autocast_enabled("cpu")
    return not is_recast and in_cpu_memory(tensors)


def plain_weights(layer: Any, kind: Any = nn.Linear) -> list[Tensor]:
    """The matrix and any bias of a layer, unless a user has hooked or replaced it."""
    if isinstance(layer, Tensor):
        return [layer]
    if type(layer) is not kind or not is_unhooked(layer):
        return []
    matrix, bias = layer.weight, layer.bias
    return [matrix] if bias is None else [matrix, bias]


def applied(x: Tensor, layer: Any) -> Tensor:
    return F.linear(x, layer) if isinstance(layer, Tensor) else layer(x)


def in_one_buffer(products: Products) -> Tensor:
    x, (matrix, *_) = next(iter(products.items()))
    total = unfilled((x.shape[0], matrix.shape[0]), x)
    for number, (x, (matrix, *_)) in enumerate(products.items()):
        total.addmm_(x, matrix.T, beta=min(number, 1))
    biases = [bias for _, *own in products.values() for bias in own]
    return total.add_(functools.reduce(operator.add, biases)) if biases else total


def sum_of_products(*terms: Any, summed: Callable[[Products], Tensor] | None = None) -> Tensor:
    """The sum of the terms, in one buffer. A pair is a value and any layer or matrix to apply.

    `summed` is a better way than BLAS to add up the products.
    """
    pairs, others = [], []
    for term in terms:
        if not isinstance(term, tuple):
            others.append(term)
        elif term[1] is None:
            others.append(term[0])
        else:
            pairs.append(term)
    # A compiled model must not ask for a size.
    if pairs and not (summed or torch.compiler.is_compiling()):
        summed = in_one_buffer if pairs[0][0].shape[0] >= LEAST_ROWS else None
    if pairs and summed and (products := plain_products(pairs)):
        return functools.reduce(Tensor.add_, others, summed(products))
    return functools.reduce(operator.add, [applied(*pair) for pair in pairs] + others)


def plain_products(pairs: Sequence[tuple[Tensor, Any]]) -> Products | None:
    """The weights that meet one value are added first."""
    products: Products = {}
    for x, layer in pairs:
        weights = plain_weights(layer)
        if not (weights and runs_as_written([x, weights[0]])):
            return None
        both = itertools.zip_longest(products.get(x, ()), weights)
        products[x] = [b if a is None else a if b is None else a + b for a, b in both]
    return products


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
