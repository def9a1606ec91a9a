"""C as a target for kernels."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

from blueprint.backends.c.cells import cell_source
from blueprint.backends.c.functions import c_source
from blueprint.kernels.cell_kernel import CellKernel
from blueprint.kernels.fusion import Target
from blueprint.kernels.kernel import Kernel
from blueprint.kernels.limits import Limits
from blueprint.kernels.sweeps import backward_procedure, forward_procedure


@dataclass(frozen=True)
class CKernel:
    source: str  # defines `forward` and `backward`, after the prelude
    ends: str  # the ends by which the backward pass needs the edges sorted


@lru_cache(maxsize=64)
def _compile(kernel: Kernel) -> CKernel:
    forward, backward = forward_procedure(kernel), backward_procedure(kernel)
    orders = (sweep.order for sweep in (*backward.sweeps, *backward.in_blocks))
    ends = "".join(order for order in orders if order in ("i", "j"))
    return CKernel(c_source(forward, backward, len(kernel.inputs)), ends)


@lru_cache(maxsize=64)
def _compile_cell(kernel: CellKernel) -> CKernel:
    return CKernel(cell_source(kernel), "")


# The inputs that need a gradient are bits of a word.
_LIMITS = Limits(
    components=17, values=3000, inputs=62, few_inputs=8, few_outputs=4, small_matrix=64
)
C_TARGET = Target(_LIMITS, _compile, _compile_cell)
