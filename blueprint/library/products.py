"""Spherical harmonics, tensor products and polynomials, in space and in the plane."""

from __future__ import annotations

import math
from functools import cache, reduce

from blueprint import limits
from blueprint.frontend.diagnostics import Refusal
from blueprint.frontend.syntax.tree import Expr
from blueprint.groups.irreps import Path, degree_of, irrep, paths, raising
from blueprint.groups.polynomials import Polynomial, TooManyPolynomials, polynomials
from blueprint.ir import build, ops
from blueprint.ir.declarations import Init, Module
from blueprint.ir.graph import Value
from blueprint.ir.ops.constants import number_of
from blueprint.library.learned import constants, initialisation, require_label
from blueprint.library.table import FUNCTIONS, Call, Count, Degree, Word


def _dimension(call: Call, *allowed: int) -> int:
    if "irrep" not in call.domain.kinds:
        raise Refusal(f"{call.name} works on irreps, and a {call.domain.name} has none")
    if call.domain.dimension not in allowed:
        spaces = " or ".join(map(str, allowed))
        raise Refusal(f"{call.name} needs a space of {spaces} dimensions")
    return call.domain.dimension


def _irreps_in(call: Call, x: Value) -> list[tuple[Value, int]]:
    """Each part, with its degree."""
    found = []
    for part in call.domain.bundle.by_type([x]).values():
        degree = degree_of(part.rep, call.domain.dimension)
        if degree is None:
            advice = "map it to them first, as in linear(x, irreps(8, 8, 8))"
            raise Refusal(f"{call.name} takes irreps, not {part.tensor}", advice)
        found.append((part, degree))
    return found


def _is_one(x: Value) -> bool:
    return isinstance(x.op, ops.Broadcast) and number_of(x.args[0]) == 1


def _coupled(dimension: int, path: Path, a: Value, b: Value) -> Value:
    if _is_one(b):
        return build.align([a, b])[0]
    if not (a.rep.has_components and b.rep.has_components):
        return build.mul(a, b)
    op = ops.Contract(path.coefficients, irrep(dimension, path.degree, path.is_natural))
    return build.contract(op, a, b)


@FUNCTIONS.add("geometry")
def harmonics(call: Call, v: Value, L: Degree) -> Value:
    """The spherical harmonics of v's direction, of the degrees 0 to L. Their components have a mean
    square of 1, and above degree 0 they are 0 at 0."""
    dimension = _dimension(call, 2, 3)
    if v.rep.plain != irrep(dimension, 1):
        raise Refusal(f"harmonics takes vectors, not {v.tensor}", "write pos_j - pos_i, say")
    direction = call.invoke("unit", v)
    one = build.to_site(build.tile(build.literal(1), v.width), v.site)
    parts = [one, build.mul(direction, math.sqrt(dimension))]
    for degree in range(2, L + 1):
        op = ops.Contract(raising(dimension, degree), irrep(dimension, degree))
        parts.append(op(parts[-1], direction))
    return call.domain.bundle.of(parts[: L + 1])


@FUNCTIONS.add("geometry")
def product(
    call: Call, a: Value, b: Value, *, degree: Degree = limits.DEGREE, parity: Word = "both"
) -> Value:
    """Every Clebsch-Gordan path up to that degree, channel by channel. b has one channel in each
    part, or as many as a. With `parity=natural`, only the parities of the harmonics are kept."""
    dimension = _dimension(call, 2, 3)
    if parity not in ("both", "natural"):
        raise Refusal(f"`parity` is both or natural, not `{parity}`", kind="name")
    results, others = [], _irreps_in(call, b)
    for x, first in _irreps_in(call, a):
        for y, second in others:
            for path in paths(dimension, first, second, degree):
                if parity == "natural" and path.is_natural == (x.rep.odd != y.rep.odd):
                    continue
                if y.width not in (1, x.width):
                    advice = "give each part of b one channel, or mix both to one count with linear"
                    if all(part.width == 1 for part in a.tensor.parts):
                        advice = "swap the arguments: the one with single channels comes second"
                    raise Refusal(f"product can't pair {x.tensor} with {y.tensor}", advice)
                results.append((path.degree, _coupled(dimension, path, x, y)))
    if not results:
        raise Refusal(f"no such path leads from {a.tensor} and {b.tensor}", "raise `degree`")
    has_parity = call.domain.bundle.has_parity
    results.sort(key=lambda entry: (entry[0], has_parity and entry[1].rep.odd))
    return call.domain.bundle.of(x for _, x in results)


def _basis(parts: list[tuple[Value, int]], order: int, degree: int) -> list[Polynomial]:
    if order > limits.POLYNOMIAL_ORDER:
        raise Refusal(f"an order may be at most {limits.POLYNOMIAL_ORDER}", kind="limit")
    types = tuple((own, not part.rep.odd) for part, own in parts)
    try:
        basis = polynomials(types, order, degree, limits.POLYNOMIALS)
    except TooManyPolynomials:
        message = f"this takes more than {limits.POLYNOMIALS:,} polynomials"
        raise Refusal(message, "lower the order or the degrees", "limit") from None
    if not basis:
        raise Refusal("no polynomial of this order has such a degree and parity", "raise `order`")
    return basis


def _weights(call: Call, count: int, by: Value | None, init: Init) -> Value:
    if by is None:
        return constants(call, count, init=init)
    require_label(by)
    table = Module("nn.Embedding", (by.categories, count), by.categories * count, init=init)
    return ops.Embed(count)(by, call.module(table))


@FUNCTIONS.add("learned")
def polynomial(
    call: Call,
    x: Value,
    order: Count,
    *,
    degree: Degree | None = None,
    by: Value | None = None,
    init: Expr | None = None,
) -> Value:
    """For each channel, the general equivariant polynomial of x's parts, of the orders 1 to `order`
    and of natural parity. `degree` is by default x's highest. With `by`, a category, each label has
    weights of its own."""
    _dimension(call, 3)
    parts = _irreps_in(call, x)
    factors, width = [part for part, _ in parts], parts[0][0].width
    if any(part.width != width for part in factors):
        advice = f"give every part the same number, with linear(x, {width})"
        raise Refusal(f"polynomial works channel by channel, and this is {x.tensor}", advice)
    basis = _basis(parts, order, max(own for _, own in parts) if degree is None else degree)
    degrees = sorted({term.degree for term in basis})
    start = initialisation(call, init) or Init("normal", len(degrees) / len(basis))
    weights = build.within_limit(_weights(call, len(basis) * width, by, start))
    weights, *factors = build.align([weights, *factors], constants=True)

    @cache
    def value_of(term: Polynomial) -> Value:
        if term.rest is None or term.path is None:
            return factors[term.factor]
        return _coupled(3, term.path, value_of(term.rest), factors[term.factor])

    # As in Horner's rule, the terms that end in one coupling are weighed and added before it.
    inner: dict[tuple[int, Path], list[Value]] = {}
    for number, term in enumerate(basis):
        weight = build.channels(weights, number * width, (number + 1) * width)
        weighed = build.mul(weight, value_of(term.rest)) if term.rest else weight
        inner.setdefault((term.factor, term.path or _alone(term)), []).append(weighed)
    sums: dict[int, list[Value]] = {own: [] for own in degrees}
    for (factor, path), terms in inner.items():
        coupled = _coupled(3, path, reduce(build.add, terms), factors[factor])
        sums[path.degree].append(coupled)
    call.note(f"has {len(basis)} weights for each channel")
    return call.domain.bundle.of(reduce(build.add, own) for own in sums.values())


def _alone(term: Polynomial) -> Path:
    """A part of the first order is the product of its weight, a scalar, with it."""
    return paths(3, 0, term.degree, term.degree)[0]
