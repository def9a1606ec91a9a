"""Whether this machine can run kernels in C."""

from __future__ import annotations

import ctypes
import math
from functools import cache

from blueprint.backends.c.sources import c_file
from blueprint.runtime.native.cache import kernel_folder, library_name, load_c

_NUMBERS = [0.375 * n - 2.25 for n in range(19)]


@cache
def available() -> bool:
    """Whether the compiler gives the right numbers or, if there is none, the cache has kernels."""
    try:
        library = load_c(f"typedef float real;\n{c_file('prelude.h')}{c_file('probe.c')}")
    except FileNotFoundError:
        return _has_cached_kernels()
    except OSError:
        return False
    expected = _expected()
    found = (ctypes.c_float * len(expected))()
    library.probe((ctypes.c_float * len(_NUMBERS))(*_NUMBERS), found)
    return all(math.isclose(a, b, rel_tol=1e-6) for a, b in zip(found, expected, strict=True))


def _expected() -> list[float]:
    """The rows that probe.c fills."""
    return [
        *map(math.exp, _NUMBERS),
        *map(math.sin, _NUMBERS),
        *map(round, _NUMBERS),
        *(math.sqrt(abs(x)) for x in _NUMBERS),
        *(x < 0 for x in _NUMBERS),
        *(_NUMBERS[0] * x for x in _NUMBERS),
        sum(_NUMBERS),
    ]


def _has_cached_kernels() -> bool:
    """A cache that the back end `native` filled, or an emitted file, doesn't hold the probe."""
    try:
        return any(kernel_folder().glob(library_name(None, None)))
    except OSError:
        return False
