"""C as a target for kernels."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

from blueprint.backends.c.cells import cell_source
from blueprint.backends.c.functions import c_source, only_multiplied
from blueprint.kernels.cell_kernel import CellKernel
from blueprint.kernels.cells import CellTarget
from blueprint.kernels.kernel import Kernel
from blueprint.kernels.limits import LIMITS
from blueprint.kernels.sweeps import backward_procedure, forward_procedure


@dataclass(frozen=True)
class CKernel:
    source: str  # defines `forward` and `backward`, after the prelude
    ends: str  # the ends by which the backward pass needs the edges sorted
    matrices: tuple[int, ...] = ()  # the inputs that may lie in memory transposed


@lru_cache(maxsize=64)
def _compile(kernel: Kernel) -> CKernel:
    forward, backward = forward_procedure(kernel), backward_procedure(kernel)
    orders = (sweep.order for sweep in (*backward.sweeps, *backward.in_blocks))
    ends = "".join(order for order in orders if order in ("i", "j"))
    matrices = only_multiplied(forward, backward)
    source = c_source(forward, backward, len(kernel.inputs), matrices=matrices)
    return CKernel(source, ends, tuple(n for n, x in enumerate(kernel.inputs) if x in matrices))


@lru_cache(maxsize=64)
def _compile_cell(kernel: CellKernel) -> CKernel:
    return CKernel(cell_source(kernel), "")


C_TARGET = CellTarget(LIMITS, _compile, fuses_products=True, compile_cell=_compile_cell)
