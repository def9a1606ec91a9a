"""Functions across the channels of one row."""

from __future__ import annotations

from blueprint.frontend.diagnostics import Refusal
from blueprint.frontend.syntax.tree import Expr
from blueprint.ir import build, bundles, ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import Value
from blueprint.ir.ops.base import numeric
from blueprint.library.geometry import invariant_product, matrix_times_vector, outer_of_vectors
from blueprint.library.table import FUNCTIONS, Call, Count


def require_divisible(width: int, parts: int, what: str) -> None:
    if width % parts:
        raise Refusal(
            f"{width} channels don't divide into {parts} {what}",
            f"make the width a multiple of {parts}",
        )


@FUNCTIONS.add("channels")
def concat(call: Call, *parts: Value) -> Value:
    """The channels of each, side by side."""
    return bundles.concat(parts)


def _warn_of_one_channel(call: Call, x: Value, result: int) -> None:
    if x.width != 1:
        return
    advice = "over neighbours, use `attention:`"
    if x.rep.has_components:
        advice = (
            f"it runs across channels, and not across the components of {x.tensor}; "
            f"return the scores, and take their {call.name} in torch"
        )
    call.warn(f"the {call.name} of one channel is always {result}", advice)


@FUNCTIONS.add("channels")
def softmax(call: Call, x: Value) -> Value:
    """Across channels. For a softmax over neighbours, use `attention`."""
    _warn_of_one_channel(call, x, 1)
    return ops.Softmax()(x)


@FUNCTIONS.add("channels")
def log_softmax(call: Call, x: Value) -> Value:
    """The logarithm of `softmax`."""
    _warn_of_one_channel(call, x, 0)
    return ops.LogSoftmax()(x)


def _part_product(a: Value, b: Value) -> Value:
    """A scalar for each channel of a bundle's part, even of a grid's regular fields."""
    if a.rep.has_components and not a.rep.has_length:
        return build.inner(a, b)
    return invariant_product(a, b)


def _dot_of_parts(call: Call, a: Value, b: Value) -> Value:
    left, right = (call.domain.bundle.by_type([x]) for x in (a, b))
    if left.keys() != right.keys():
        raise Refusal(f"dot of {a.tensor} and {b.tensor}", "give both the same parts")
    return build.concat([_part_product(x, right[rep]) for rep, x in left.items()])


@FUNCTIONS.add("channels")
def dot(call: Call, a: Value, b: Value, heads: Count | None = None) -> Value:
    """The unscaled sum of a * b in each head. On vectors, one for each channel or head, and
    so on each part of a bundle."""
    is_bundle = a.op.bundles or b.op.bundles
    if a.rep.has_length != b.rep.has_length and not is_bundle:
        raise Refusal(f"dot of {a.tensor} and {b.tensor}", "to scale a vector, use *")
    product = _dot_of_parts(call, a, b) if is_bundle else invariant_product(a, b)
    heads = heads or (product.width if a.rep.has_length or is_bundle else 1)
    require_divisible(product.width, heads, "heads")
    return build.sum_blocks(product, heads)


@FUNCTIONS.add("channels")
def norm(call: Call, x: Value) -> Value:
    """The length across channels; of vectors or a bundle, each channel's length. Its derivative is
    0 at 0."""
    if x.op.bundles:
        parts = [build.inner(y, y) if y.rep.has_components else build.mul(y, y) for y in x.args]
        return build.pointwise(pw.ROOT, build.concat(parts))
    squares = build.squared_length(x)
    return build.pointwise(pw.ROOT, squares if x.rep.has_length else build.sum_blocks(squares, 1))


@FUNCTIONS.add("channels")
def mean_heads(call: Call, x: Value, heads: Count) -> Value:
    """The mean of that many contiguous blocks of channels."""
    require_divisible(numeric(x).width, heads, "heads")
    return x if heads == 1 else build.div(build.sum_tiles(x, heads), heads)


@FUNCTIONS.add("channels")
def scale_heads(call: Call, x: Value, w: Value) -> Value:
    """H weights scale H contiguous blocks of channels."""
    require_divisible(numeric(x).width, numeric(w).width, "heads, one for each weight")
    return build.weigh_heads(w, x)


@FUNCTIONS.add("channels")
def outer(call: Call, a: Value, b: Value) -> Value:
    """Each channel of a times each of b, b fastest. Summed over nodes it is a matrix product. Two
    vectors give a `matrix` in each channel."""
    if numeric(a).rep.turns and numeric(b).rep.turns:
        return outer_of_vectors(call, a, b)
    a, b = build.align([a, b])
    return build.mul(build.repeat(a, b.width), build.tile(b, a.width))


@FUNCTIONS.add("channels")
def channels(call: Call, x: Value) -> Value:
    """A constant: how many channels x has, in all its parts."""
    return build.literal(x.width)


@FUNCTIONS.add("channels")
def matvec(call: Call, matrix: Value, x: Value) -> Value:
    """A matrix, held row after row in the channels, times x. A `matrix` takes a vector."""
    if matrix.rep.plain_name == "matrix":
        return matrix_times_vector(call, matrix, x)
    if matrix.width % x.width:
        raise Refusal(
            f"a matrix of {matrix.width} entries can't have {x.width} columns",
            f"give it n * {x.width} channels, for n results",
        )
    rows = matrix.width // x.width
    return build.sum_blocks(build.mul(matrix, build.tile(numeric(x), rows)), rows)


@FUNCTIONS.add("channels")
def one_hot(call: Call, c: Value) -> Value:
    """A channel for each category: 1 for c's, else 0. Several columns lie side by side."""
    if c.categories < 1:
        raise Refusal(f"one_hot takes a category, not {c.tensor}", "declare it as category(n)")
    return build.concat([ops.OneHot()(column) for column in build.columns(c)])


@FUNCTIONS.add("channels", "range")
def channel_numbers(call: Call, n: Count) -> Value:
    """The constants 0 to n - 1."""
    return ops.Range(n)()


@FUNCTIONS.add("channels")
def zeros(call: Call, type: Expr) -> Value:
    """Zeros of a type, such as `zeros(vector(8))`."""
    wanted = call.type(type)
    if wanted.affine or wanted.categories:
        raise Refusal(f"a {wanted.kind} has no zero", "use a scalar or a vector")
    parts = [ops.Zeros(part.width, part.rep)() for part in wanted.parts]
    return call.domain.bundle.of(parts) if wanted.rep.parts else parts[0]
