"""Fixed expansions of a distance or a time."""

from __future__ import annotations

import math

from blueprint.frontend.diagnostics import Refusal
from blueprint.ir import build, ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import Value
from blueprint.ir.ops.base import numeric
from blueprint.ir.patterns import is_nonnegative
from blueprint.library.channels import require_divisible
from blueprint.library.table import FUNCTIONS, Call, Count, Number


def _require_positive(cutoff: float) -> None:
    if cutoff <= 0:
        raise Refusal(f"the cutoff must be above 0, but is {cutoff}")


@FUNCTIONS.add("bases")
def rbf(call: Call, d: Value, n: Count, cutoff: Number) -> Value:
    """Gaussians at `linspace(0, cutoff, n)`, with their spacing as standard deviation. On a CPU
    they give 0 in place of a subnormal number."""
    _require_positive(cutoff)
    if d.width != 1:
        raise Refusal(f"rbf takes one distance, not {d.tensor}", "pick a channel: d[0:1]")
    offset = build.sub(build.mul(d, build.div(max(n - 1, 1), cutoff)), call.invoke("range", n))
    return build.pointwise(pw.EXP, build.mul(-0.5, build.mul(offset, offset)))


@FUNCTIONS.add("bases")
def bessel(call: Call, d: Value, n: Count, cutoff: Number) -> Value:
    """`sqrt(2 / cutoff) sin(k pi d / cutoff) / d`, for k from 1 to n. A length of 0 gets
    its limit."""
    _require_positive(cutoff)
    if d.width != 1:
        raise Refusal(f"bessel takes one distance, not {d.tensor}", "pick a channel: d[0:1]")
    # The quotient is even, and flat at 0, so a floor under d changes no digit and leaves no corner.
    d = d if is_nonnegative(d) else build.pointwise(pw.ABS, d)
    d = build.formula("-cut_off(-d, -floor)", d=d, floor=build.literal(1e-8 * cutoff))
    waves = build.mul(build.add(call.invoke("range", n), 1), build.div(math.pi, cutoff))
    sines = build.pointwise(pw.SIN, build.mul(d, waves))
    return build.mul(sines, build.div(math.sqrt(2 / cutoff), d))


def _power(x: Value, exponent: int) -> Value:
    """By squaring, which is far quicker than a general power."""
    if exponent == 1:
        return x
    half = _power(x, exponent // 2)
    return build.mul(build.mul(half, half), x) if exponent % 2 else build.mul(half, half)


@FUNCTIONS.add("bases")
def envelope(call: Call, d: Value, cutoff: Number, *, p: Count | None = None) -> Value:
    """`(cos(pi d / cutoff) + 1) / 2`, and 0 beyond the cutoff. With `p`, DimeNet's polynomial of
    that order, whose second derivative is 0 there too."""
    _require_positive(cutoff)
    # Both are flat where they are cut off, so this minimum leaves no corner.
    clipped = build.pointwise(pw.CUT_OFF, d, cutoff)
    if p is not None:
        x = build.div(clipped, cutoff)
        rest = build.sub(1, x)
        # Written in powers of 1 - x, it has no large terms that cancel.
        series = build.add(1, build.mul(rest, build.add(p, build.mul(rest, p * (p + 1) // 2))))
        return build.sub(1, build.mul(_power(x, p), series))
    angle = build.mul(clipped, build.div(math.pi, cutoff))
    return build.mul(0.5, build.add(build.pointwise(pw.COS, angle), 1))


@FUNCTIONS.add("bases")
def sinusoid(call: Call, t: Value, n: Count) -> Value:
    """The Transformer's position encoding, sine and cosine in turn, summed over t's channels."""
    return ops.Sinusoid(n)(t)


@FUNCTIONS.add("bases")
def rope(call: Call, x: Value, t: Value, heads: Count = 1, base: Number = 10000) -> Value:
    """Rotary positions. Of a head's d channels, k and k + d/2 turn by `t * base ** (-2k / d)`."""
    require_divisible(numeric(x).width, 2 * heads, "halves of heads")
    if x.rep.has_components or numeric(t).rep.has_components or t.width != 1:
        raise Refusal(f"rope takes scalars and one position, not {x.tensor} and {t.tensor}")
    if base <= 0:
        raise Refusal(f"the base must be above 0, but is {base}")
    return ops.Rope(heads, base)(*build.align([x, t], constants=True))
