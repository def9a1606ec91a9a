"""Functions of vectors and matrices."""

from __future__ import annotations

from blueprint import limits
from blueprint.frontend.diagnostics import Refusal
from blueprint.groups.coefficients import table
from blueprint.groups.intertwiners import intertwiners
from blueprint.groups.orthogonal import matrix_of, metric, pseudovector, vector
from blueprint.groups.representations import SCALAR, Rep
from blueprint.ir import build, ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import Value
from blueprint.ir.ops.base import common_components
from blueprint.library.table import FUNCTIONS, Call


@FUNCTIONS.add("geometry")
def cross(call: Call, a: Value, b: Value) -> Value:
    """The cross product in each channel, in three dimensions. Two vectors give a pseudovector."""
    for x in (a, b):
        if (x.rep.plain_name, x.rep.size) != ("vector", 3):
            found = f"{x.rep.size} dimensions" if x.rep.plain_name == "vector" else x.tensor
            raise Refusal(f"cross takes vectors in 3 dimensions, not {found}")
    (product,) = intertwiners((vector(3), vector(3)), pseudovector(3))
    return build.contract(ops.Contract(product, call.domain.irrep(1, is_natural=False)), a, b)


@FUNCTIONS.add("geometry")
def unit(call: Call, v: Value) -> Value:
    """`v / maximum(norm(v), 1e-8)`: length 1. At 0 it is 0, and so are its derivatives."""
    return build.mul(v, build.pointwise(pw.INV_LENGTH, call.invoke("norm", v)))


@FUNCTIONS.add("geometry")
def components(call: Call, v: Value) -> Value:
    """The coordinates as scalars, one channel's after another's."""
    if not v.rep.has_length:
        raise Refusal(f"components takes a position, vector or tangent, not {v.tensor}")
    return ops.Components()(v)


@FUNCTIONS.add("geometry")
def group_pool(call: Call, x: Value) -> Value:
    """Each regular field's maximum over the group, and so for any type that only permutes.
    Scalars pass through, as do a bundle's other parts."""
    if x.op.bundles:
        return call.domain.bundle.of(group_pool(call, y) if y.rep.permutes else y for y in x.args)
    return ops.ComponentMax()(x) if x.rep.has_components else x


def invariant_product(a: Value, b: Value) -> Value:
    """For each channel. In spacetime it has the metric's signs."""
    if not a.rep.has_length:
        return build.mul(a, b)
    signs = metric(common_components([a, b]))
    return build.contract(
        ops.Contract(tuple(((n, n, 0), x) for n, x in enumerate(signs)), SCALAR), a, b
    )


def square_of(rep: Rep) -> Rep:
    if rep.size > limits.MATRIX_ROWS:
        raise Refusal(f"a matrix may have {limits.MATRIX_ROWS} rows", kind="limit")
    return matrix_of(rep)


def _vectors_of(call: Call, **operands: Value) -> Rep:
    """Holds each operand to the type that it is passed as, a `vector` or a `matrix`."""
    for wanted, x in operands.items():
        kind = wanted.removeprefix("other_")
        if x.rep.plain_name != kind:
            raise Refusal(f"{call.name} takes a {kind} here, not {x.tensor}")
    return call.domain.irrep(1)


def outer_of_vectors(call: Call, a: Value, b: Value) -> Value:
    rep = _vectors_of(call, vector=a, other_vector=b)
    square, axes = square_of(rep), range(rep.size)
    pairs = table(((i, j, i * rep.size + j), 1) for i in axes for j in axes)
    return build.contract(ops.Contract(pairs, square), a, b)


def matrix_times_vector(call: Call, matrix: Value, x: Value) -> Value:
    rep = _vectors_of(call, matrix=matrix, vector=x)
    columns = list(enumerate(metric(rep)))
    terms = table(((i * rep.size + j, j, i), sign) for i, _ in columns for j, sign in columns)
    return build.contract(ops.Contract(terms, rep), matrix, x)


@FUNCTIONS.add("geometry")
def transpose(call: Call, x: Value) -> Value:
    """A `matrix`, with its rows as columns."""
    size = _vectors_of(call, matrix=x).size
    swaps = table(((i * size + j, j * size + i), 1) for i in range(size) for j in range(size))
    return ops.Contract(swaps, x.rep.plain, keeps_lengths=True)(x)


@FUNCTIONS.add("geometry")
def trace(call: Call, x: Value) -> Value:
    """The sum of a `matrix`'s diagonal."""
    signs = metric(_vectors_of(call, matrix=x))
    diagonal = tuple(((n * len(signs) + n, 0), sign) for n, sign in enumerate(signs))
    return ops.Contract(diagonal, SCALAR)(x)
