"""Whether this machine can run kernels in C."""

from __future__ import annotations

import sys
from functools import cache

from blueprint.backends.c.sources import c_file
from blueprint.runtime.native.cache import kernel_folder, library_name, load_c

# It starts no thread, so that OpenMP is first loaded by torch. Clang would bring a second copy.
_PROBE = """
#ifdef __clang__
#error the kernels are written for GCC
#endif
int probe(int one) { return fabs(v_log(v_exp(splat(one)))[0] - 1) < 1e-6; }
"""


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
