"""Products with small matrices, in C. Each row's label may choose its matrix."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from blueprint.runtime.core.checks import tracing
from blueprint.runtime.core.linear_by import LinearBy, linear_by
from blueprint.runtime.core.memory import remembered
from blueprint.runtime.fused.kernel import FusedKernel
from blueprint.runtime.native.cache import cpu_features
from blueprint.runtime.native.loops import GeneralLoops
from blueprint.runtime.native.products import (
    Products,
    applied,
    plain_weights,
    runs_as_written,
    sum_of_products,
)

LEAST_MULTIPLICATIONS = 2**21  # with fewer, a kernel's call costs more than it gains
LEAST_ROWS_IN_C = 64  # C shares out only the rows among threads, and BLAS the columns too


@functools.cache
def blas_is_narrow() -> bool:
    """MKL uses AVX-512 only on Intel's processors. Only AMD's have SSE4a."""
    return torch.backends.mkl.is_available() and {"sse4a", "avx512dq"} <= {*cpu_features().split()}


class ProductShape(NamedTuple):
    """`row` is the shape of a row of the input. A product that `continues` is added to the last."""

    row: tuple[int, ...]
    outputs: int
    is_turned: bool
    has_bias: bool
    continues: bool


class LabelRuns:
    """The rows sorted by label, and each label that occurs, with the end of its run."""

    def __init__(self, label: Tensor) -> None:
        self.label, (ordered, self.order) = label, label.sort(stable=True)
        self.labels, counts = ordered.unique_consecutive(return_counts=True)
        self.ends, self.rows = counts.cumsum(0), len(label)
        present = [0, *self.labels.tolist()]
        self.largest = max(present) if min(present) == 0 else torch.inf


def label_runs(label: Tensor) -> LabelRuns:
    return remembered("label runs", LabelRuns, label, None)


class ProductsKernel(FusedKernel):
    """It takes each product's input, matrix and any bias. Its site is `LabelRuns`, or if there are
    no `labels`, the number of rows."""

    def __init__(self, shapes: Sequence[Any], labels: int, source: str) -> None:
        self.products, self.labels = [ProductShape(*x) for x in shapes], labels
        takes: list[tuple[Any, ...]] = []
        matrices, table, copies = [], [], labels or 1
        for row, outputs, is_turned, has_bias, continues in self.products:
            matrices.append(len(takes) + 1)
            takes += [("edge", *row), ("constant", copies * outputs * row[-1])]
            if has_bias:
                takes.append(("constant", copies * outputs))
            components = row[0] if len(row) > 1 else 1
            table += [components, row[-1], outputs, is_turned, has_bias, continues]
        gives = [("edge", *x.row[:-1], x.outputs) for x in self.products if not x.continues]
        super().__init__(takes, gives, GeneralLoops(source, matrices=matrices))
        self.numbers = [*table, 0]

    @functools.cached_property
    def table(self) -> Tensor:
        return torch.tensor(self.numbers, device="cpu")

    def suits(self, site: Any, inputs: Sequence[Tensor]) -> bool:
        return super().suits(site, inputs) and (not self.labels or site.largest < self.labels)

    def sizes(self, site: Any) -> dict[str, int]:
        if not self.labels:
            return {"node": 1, "sender": 1, "edge": site}
        return {"node": self.labels, "sender": site.labels.numel(), "edge": site.rows}

    def tables(self, site: Any) -> Sequence[Tensor | None]:
        if not self.labels:
            return self.table, None, None, None
        return self.table, site.order, site.labels, site.ends

    def twin(self, site: Any, *inputs: Tensor) -> list[Tensor]:
        sums: list[Tensor] = []
        left = iter(inputs)
        for shape in self.products:
            x, matrix, bias = next(left), next(left), next(left) if shape.has_bias else None
            matrix = matrix.mT if shape.is_turned else matrix
            y = linear_by(x, site.label, matrix, bias) if self.labels else F.linear(x, matrix, bias)
            sums.append(sums.pop() + y if shape.continues else y)
        return sums


class SmallProducts:
    """Without labels, C serves only where BLAS would leave half of each vector unused."""

    def __init__(self, source: str) -> None:
        self.source, self.kernels = source, dict[Any, ProductsKernel]()

    def run(self, site: Any, labels: int, shapes: Any, inputs: list[Tensor]) -> Sequence[Tensor]:
        if (kernel := self.kernels.get(key := (labels, *shapes))) is None:
            kernel = self.kernels[key] = ProductsKernel(shapes, labels, self.source)
        return kernel(kernel.twin, site, *inputs)

    def pays(self, *terms: Any) -> bool:
        """For the products without labels among these terms."""
        if tracing() or not blas_is_narrow():
            return False
        work = 0
        for term in terms:
            if not isinstance(term, tuple):
                continue
            x, layer = term
            if x.shape[0] < LEAST_ROWS_IN_C or x.itemsize == 2:
                return False
            matrix = layer.weight if type(layer) is nn.Linear else layer
            if isinstance(matrix, Tensor):
                if torch.is_grad_enabled() and not matrix.requires_grad:
                    return False  # torch then needn't keep x
                work += x.numel() * matrix.shape[0]
        return work >= LEAST_MULTIPLICATIONS

    def summed(self, products: Products) -> Tensor:
        shapes, inputs = list[Any](), list[Tensor]()
        for x, weights in products.items():
            outputs = shapes[0][1] if shapes else weights[0].shape[0]
            shapes.append((x.shape[1:], outputs, False, len(weights) > 1, bool(shapes)))
            inputs += (x, *weights)
        return self.run(x.shape[0], 0, shapes, inputs)[0]

    def sum(self, *terms: Any) -> Tensor:
        return sum_of_products(*terms, summed=self.summed if self.pays(*terms) else None)

    def linear(self, x: Tensor, layer: Any, bias: Tensor | None = None) -> Tensor:
        """`layer` may be a matrix, and only then is there a `bias`."""
        if self.pays((x, layer)) and runs_as_written([x]) and (weights := plain_weights(layer)):
            return self.summed({x: weights if bias is None else [layer, bias]})
        return applied(x, layer) if bias is None else F.linear(x, layer, bias)

    def by_label(
        self, label: Tensor, *pairs: tuple[Tensor, Any], is_turned: bool = False
    ) -> Sequence[Tensor]:
        """Each value through its `LinearBy`, or that layer's matrices, or their transposes."""
        weights = [plain_weights(layer, LinearBy) for _, layer in pairs]
        if all(weights) and runs_as_written([label]):
            runs, labels = label_runs(label), weights[0][0].shape[0]
            shapes, inputs = [], list[Tensor]()
            for (x, _), own in zip(pairs, weights, strict=True):
                count, *sizes = own[0].shape
                if count == labels:
                    shapes.append((x.shape[1:], sizes[is_turned], is_turned, len(own) > 1, False))
                    inputs += (x, *own)
            if len(shapes) == len(pairs):
                return self.run(runs, labels, shapes, inputs)
        return [
            linear_by(x, label, layer.mT if is_turned else layer)
            if isinstance(layer, Tensor)
            else layer(x, label)
            for x, layer in pairs
        ]
