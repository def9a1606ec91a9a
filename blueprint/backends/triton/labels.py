"""`sum(w * linear(x_j, n, by=c))` as a kernel.

It is that of an ordinary `linear`, run on edges that lie in blocks with one label each.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from blueprint.backends.triton.target import TritonKernel, compile_triton
from blueprint.frontend.diagnostics import Refusal
from blueprint.ir import build, ops
from blueprint.ir.account import Fusion
from blueprint.ir.graph import Parameter, Tensor, Value, in_place_of
from blueprint.ir.program import Program
from blueprint.ir.rewrite import transform
from blueprint.kernels.kernel import kernel_of
from blueprint.kernels.limits import LIMITS
from blueprint.kernels.regions import Region
from blueprint.passes.labels import SumByLabel

_EVERY_PRODUCT_IN_BLAS = replace(LIMITS, few_outputs=0, small_matrix=0)
_ACCOUNT = "on a GPU, one loop sums the messages of `by=`, after a product for each block of edges"


@dataclass(frozen=True)
class SumByLabelKernel(SumByLabel):
    code: TritonKernel
    on_cpu: bool  # in Triton's interpreter


def _kernel(value: Value) -> TritonKernel:
    """The senders get a last channel of ones, and the matrices their biases as a last column."""
    assert isinstance(value.op, SumByLabel)
    x, edges = value.args[0], value.args[3]
    inputs = x.width + 1 if value.op.has_bias or x.width == 1 else x.width
    types = Tensor(x.site, inputs), Tensor(None, inputs), Tensor(edges, 1)
    sent, matrix, weight = (Parameter(n, own)() for n, own in enumerate(types))
    gathered = ops.Gather("j")(sent, edges)
    product = ops.Linear(value.width)(gathered, matrix)
    total = ops.Reduce("sum")(message := build.mul(product, weight), edges)
    region = Region(edges, (total,), (gathered, product, message, total))
    return compile_triton(kernel_of(region, _EVERY_PRODUCT_IN_BLAS))


def with_label_kernels(program: Program, on_cpu: bool) -> tuple[Program, list[Fusion]]:
    fusions = []

    def by_kernel(_: Value, value: Value) -> Value:
        if not isinstance(op := value.op, SumByLabel):
            return value
        try:
            with in_place_of(value):
                code = _kernel(value)
        except Refusal:
            return value
        fusions.append(Fusion(value.origin, True, _ACCOUNT))
        return value.changed(op=SumByLabelKernel(op.outputs, op.how, op.has_bias, code, on_cpu))

    return transform(program, by_kernel), fusions
