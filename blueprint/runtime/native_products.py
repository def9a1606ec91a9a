"""Matrix products on the nodes, for the CPU."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from blueprint.runtime.native_kernel import FusedKernel
from blueprint.runtime.native_tensors import in_cpu_memory, unfilled


def runs_as_written(tensors: Sequence[Tensor]) -> bool:
    is_recast = torch.compiler.is_compiling() or torch.is_autocast_enabled("cpu")
    return not is_recast and in_cpu_memory(tensors)


def sum_of_products(*terms: Any) -> Tensor:
    """The sum of the terms, in one buffer. A pair (x, weight) stands for `F.linear(x, weight)`."""
    products = [term for term in terms if isinstance(term, tuple)]
    others = [term for term in terms if not isinstance(term, tuple)]
    x, weight = products[0]
    tensors = [*(factor for pair in products for factor in pair), *others]
    if not runs_as_written([x for x in tensors if isinstance(x, Tensor)]) or x.shape[0] < 1024:
        return functools.reduce(torch.add, [F.linear(*pair) for pair in products] + others)
    total = unfilled((x.shape[0], weight.shape[0]), x)
    for number, (x, weight) in enumerate(products):
        total.addmm_(x, weight.T, beta=min(number, 1))
    for other in others:
        total.add_(other)
    return total


class SparseInput(FusedKernel):
    """`F.linear` of data that may be mostly 0, as a bag of words is."""

    def __init__(self, inputs: int, width: int, source: str) -> None:
        sizes = f"#define INPUTS {inputs}L\n#define WIDTH {width}L\n"
        takes = [("node", inputs), ("constant", inputs * width)]
        super().__init__(takes, [("node", width)], sizes + source)

    def product(self, x: Tensor, weight: Tensor) -> Tensor:
        return self(lambda rows, x, matrix: (x @ matrix,), x.shape[0], x, weight.T)[0]

    def suits(self, site: int, inputs: Sequence[Tensor]) -> bool:
        x = inputs[0]
        if not runs_as_written(inputs) or x.requires_grad or x.numel() < 2**20:
            return False
        some_rows = x[:: site // 32 + 1]
        return bool(16 * some_rows.count_nonzero() < some_rows.numel())

    def sizes(self, site: int) -> dict[str, int]:
        return {"node": site, "edge": site}
