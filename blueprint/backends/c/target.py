"""C as a target for kernels, and whether this machine can run them."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from functools import cache, lru_cache

from blueprint.backends.c.cells import cell_source
from blueprint.backends.c.functions import c_source
from blueprint.backends.c.sources import c_file
from blueprint.backends.c.sweeps import backward_procedure, forward_procedure
from blueprint.kernels.cell_kernel import CellKernel
from blueprint.kernels.fusion import Target
from blueprint.kernels.kernel import Kernel
from blueprint.kernels.limits import Limits
from blueprint.runtime.native.cache import kernel_folder, library_name, load_c

# It starts no thread, so that OpenMP is first loaded by torch. Clang would bring a second copy.
_PROBE = """
#ifdef __clang__
#error the kernels are written for GCC
#endif
int probe(int one) { return fabs(v_log(v_exp(splat(one)))[0] - 1) < 1e-6; }
"""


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


@cache
def available() -> bool:
    """Whether this is a platform that the kernels are tested on, and it can get them."""
    if sys.platform != "linux":
        return False
    try:
        return bool(load_c(f"typedef float real;\n{c_file('prelude.h')}{_PROBE}").probe(1))
    except FileNotFoundError:
        return _has_cached_kernels()
    except OSError:
        return False


def _has_cached_kernels() -> bool:
    """A cache that the back end `native` filled, or an emitted file, doesn't hold the probe."""
    try:
        return any(kernel_folder().glob(library_name(None, None)))
    except OSError:
        return False
