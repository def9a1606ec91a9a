"""The kernels' functions against the C library's scalar ones, in a wider type."""

import ctypes
import platform

import numpy as np
import pytest

from blueprint.backends.c.sources import c_file
from blueprint.runtime.native.cache import load_c
from tests.kernels.compilers import use_compiler

# The most that each may be off, in units in the last place.
ULPS = {
    "floor": 0, "rint": 0, "sqrt": 0.501, "exp": 1.5, "tanh": 3, "log": 2, "erf": 5,
    "sin": 2, "cos": 2, "acos": 2, "pow": 2.5, "atan2": 2.5, "sigmoid": 2.5,
}  # fmt: skip
BINARY = ("pow", "atan2")
EACH = """
void each_{name}(const real *a, const real *b, real *y, long double *exact, long n) {{
    for (long c = 0; c < n; c += LANES) *(vec *)(y + c) = v_{name}({vectors});
    for (long c = 0; exact && c < n; c++)
        exact[c] = SINGLE ? {name}({numbers}) : {name}l({numbers});
}}
"""


def source(dtype):
    lines = [f"typedef {'float' if dtype == np.float32 else 'double'} real;"]
    lines += [c_file("vectors.h"), c_file("maths.h")]
    lines += [f"#define sigmoid{kind}(x) (1 / (1 + exp{kind}(-x)))" for kind in ("", "l")]
    for name in ULPS:
        given = "ab" if name in BINARY else "a"
        vectors = ", ".join(f"*(vec *)({x} + c)" for x in given)
        numbers = ", ".join(f"{x}[c]" for x in given)
        lines.append(EACH.format(name=name, vectors=vectors, numbers=numbers))
    return "\n".join(lines)


def arguments(dtype, count=4096):
    """Pairs of special numbers, of any bits, of everyday sizes, and near where digits cancel."""
    draw, limits = np.random.default_rng(0), np.finfo(dtype)
    special = [
        0,
        0.5,
        1,
        1.5,
        2,
        2.5,
        3,
        2**limits.nmant + 1,
        2**limits.nmant - 0.5,
        1 - limits.epsneg,
    ]
    special += [limits.smallest_subnormal, limits.tiny, limits.max, 1e30, np.inf, np.nan]
    special += [-x for x in special]
    pairs = [np.reshape(np.meshgrid(special, special), (2, -1))]
    pairs.append(np.frombuffer(draw.bytes(2 * count * limits.bits // 8), dtype).reshape(2, -1))
    pairs += [draw.uniform(-scale, scale, (2, count)) for scale in (1, 7, 120, 800)]
    any_size = draw.choice([-1, 1], count) * 2 ** draw.uniform(-30, 45, count)
    pairs.append([any_size, draw.integers(-9, 10, count)])
    pairs.append([np.rint(any_size) * np.pi / 2, any_size])
    # Powers of every size, from the least to the greatest, of bases near 1 and far from it.
    for base in (1 + any_size / 2**20, abs(any_size), draw.uniform(0.6, 1.6, count)):
        pairs.append([base, draw.uniform(-1.2, 1.2, count) * limits.maxexp / np.log2(base)])
    return np.concatenate([np.asarray(x, dtype) for x in pairs], 1)


def errors_in_ulps(found, exact):
    """It is infinite if a NaN, an infinity or the sign of a zero is wrong."""
    rounded = exact.astype(found.dtype)
    error = abs(found - exact) / np.spacing(
        np.minimum(abs(rounded), np.finfo(found.dtype).max / 1.5)
    )
    error[(found == rounded) & np.isinf(found)] = 0
    error[(np.signbit(found) != np.signbit(rounded)) | np.isnan(error)] = np.inf
    error[np.isnan(found) & np.isnan(exact)] = 0
    return error


def computed(library, name, a, b, exact=None):
    found = np.empty_like(a)
    pointers = [None if x is None else ctypes.c_void_p(x.ctypes.data) for x in (a, b, found, exact)]
    getattr(library, f"each_{name}")(*pointers, ctypes.c_long(len(a)))
    return found


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("command", ["gcc", "clang", "gcc -mno-avx", "clang -mno-avx512f"])
@np.errstate(all="ignore")
def test_each_function_over_its_whole_range(command, dtype, monkeypatch):
    if "-m" in command and platform.machine() != "x86_64":
        pytest.skip("the option is for x86")
    use_compiler(command, monkeypatch)
    library, (a, b) = load_c(source(dtype)), arguments(dtype)
    order = np.random.default_rng(1).permutation(len(a))
    # Where `long double` is no wider than `double`, the library is off too.
    slack = 1 if np.finfo(np.longdouble).eps == np.finfo(dtype).eps else 0
    for name, most in ULPS.items():
        exact = np.empty(len(a), np.longdouble)
        found = computed(library, name, a, b, exact)
        error = errors_in_ulps(found, exact)
        if name == "sigmoid":  # a subnormal result may be 0
            error[(found == 0) & (exact < np.finfo(dtype).tiny)] = 0
        worst = error.argmax()
        assert error[worst] <= most + slack, (name, a[worst], b[worst], found[worst])
        among_others = computed(library, name, a[order], b[order])
        np.testing.assert_array_equal(among_others, found[order], err_msg=name)
