"""Which work on the nodes is worth a loop of its own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial

from blueprint.ir import loops, ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import Op, Value, users, walk
from blueprint.ir.ops.constants import number_of
from blueprint.kernels.levels import levels_of
from blueprint.kernels.limits import Limits
from blueprint.kernels.lowering import obstacle

# Torch makes a pass over the nodes for each coefficient, or else a dense product.
_COEFFICIENTS_WORTH_A_LOOP = 32
# On a few rows, a kernel's call costs as much as so many of torch's.
_PASSES_WORTH_A_LOOP = 4
_NUMBERS_IN_A_PASS = 8
# The backward pass multiplies again. So many multiplications cost as much as a number in a pass.
_MULTIPLICATIONS_WORTH_A_NUMBER = 96
# What takes torch several passes, or one as slow as several, with the backward pass in mind.
_STEPS_OF_A_FUNCTION: dict[Op, int] = {
    **dict.fromkeys((pw.EXP, pw.LOG, pw.SIN, pw.COS, pw.ROOT), 2),
    **dict.fromkeys((pw.WHERE, pw.MAXIMUM, pw.MINIMUM, pw.CUT_OFF, pw.INV_SQRT, pw.INV_LENGTH), 3),
}
_STEPS_OF_A_KIND: dict[type[Op], int] = {
    ops.WithoutResidue: 5,
    ops.Lengths: 3,
    ops.RepeatChannels: 3,
    ops.Tile: 3,
}


def _is_light(x: Value, limits: Limits) -> bool:
    """Whether x is work on one node, other than a matrix product, that a loop can do."""
    is_own = x.op.rowwise and not isinstance(x.op, ops.Linear | ops.Broadcast)
    return x.place == "node" and is_own and not obstacle(x, limits)


def tensor_products(values: Sequence[Value], limits: Limits) -> dict[Value, Value]:
    """Tensor products on nodes, with all the light work that they are joined to."""
    is_light = partial(_is_light, limits=limits)

    def coefficients(x: Value) -> int:
        if isinstance(x.op, ops.Contract) and len(x.args) > 1 and x.rep.has_components:
            return len(x.op.coefficients)
        return 0

    products = [x for x in values if coefficients(x) > 8 and is_light(x)]
    if not products:
        return {}
    readers = users(filter(is_light, values))
    seen: set[Value] = set()
    found: dict[Value, Value] = {}
    for product in products:
        joined = walk(
            [product],
            stop=lambda x: x in seen or not is_light(x),
            reads=lambda x: (*x.args, *readers[x]),
        )
        seen.update(joined)
        if product.site and sum(map(coefficients, joined)) >= _COEFFICIENTS_WORTH_A_LOOP:
            found |= dict.fromkeys(joined, product.site)
    return found


def _is_free(x: Value) -> bool:
    """BLAS adds a product to a sum, or a bias to it, for nothing."""
    if x.op is not pw.ADD:
        return x.op.copies and type(x.op) not in _STEPS_OF_A_KIND
    has_bias = any(not y.site and number_of(y) is None for y in x.args)
    return has_bias or any(isinstance(y.op, ops.Linear) for y in x.args)


def _is_a_pass(x: Value) -> bool:
    return not _is_free(x) and x.width * x.rep.size >= _NUMBERS_IN_A_PASS


def _steps_in_torch(x: Value) -> int:
    if isinstance(x.op, ops.Contract):
        return 2 if x.op.is_inner_product or len(x.args) == 1 else 4
    return _STEPS_OF_A_FUNCTION.get(x.op) or _STEPS_OF_A_KIND.get(type(x.op), 1)


def _matrix_size(x: Value) -> int:
    return x.width * x.args[0].width // x.op.groups if isinstance(x.op, ops.Linear) else 0


def _is_small_product(x: Value, limits: Limits) -> bool:
    is_small = x.place == "node" and 0 < _matrix_size(x) <= limits.node_matrix
    return is_small and not obstacle(x, limits)


def _is_worth_a_loop(joined: Sequence[Value]) -> bool:
    passes = [x for x in joined if _is_a_pass(x) and not _matrix_size(x)]
    numbers = sum(x.width * x.rep.size for x in passes)
    multiplications = sum(_matrix_size(x) * x.rep.size for x in joined)
    is_light = multiplications <= _MULTIPLICATIONS_WORTH_A_NUMBER * numbers
    products = [x for x in joined if _matrix_size(x)]
    return is_light and sum(map(_steps_in_torch, passes + products)) >= _PASSES_WORTH_A_LOOP


def long_formulas(
    values: Sequence[Value],
    readers: Mapping[Value, list[Value]],
    looped: Mapping[Value, Value],
    limits: Limits,
    with_products: bool,
) -> dict[Value, Value]:
    """Long runs of light work on nodes, for which torch would make as many passes."""
    if any(isinstance(x.op, loops.Scan) for x in values):
        return {}  # a cell that stays in torch has only one step's rows at a time

    def may_join(x: Value) -> bool:
        return _is_light(x, limits) or (with_products and _is_small_product(x, limits))

    light = {x: x.site for x in values if x.site and x not in looped and may_join(x)}
    levels, scopes = levels_of(values, {**looped, **light}), loops.Scopes()
    for x in reversed(light):
        # What only other light work reads is worked out in that work's loop.
        if readers[x] and all(y in light and scopes[y] is scopes[x] for y in readers[x]):
            levels[x] = min(levels[y] for y in readers[x])

    def joined_to(x: Value) -> list[Value]:
        near = (y for y in (*x.args, *readers[x]) if y in light)
        return [y for y in near if levels[y] == levels[x] and scopes[y] is scopes[x]]

    seen: set[Value] = set()
    found: dict[Value, Value] = {}
    for first in light:
        joined = walk([first], stop=seen.__contains__, reads=joined_to)
        seen.update(joined)
        if _is_worth_a_loop(joined):
            found |= {x: light[x] for x in joined}
    return found
