"""Products with small matrices, which small_products.c or group_linear.c may run."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from blueprint.backends.c.products import SumOfProducts
from blueprint.ir import loops, ops
from blueprint.ir.account import Firing
from blueprint.ir.graph import Type, Value, in_place_of, walk
from blueprint.ir.ops.base import RowOp, linear_in
from blueprint.ir.program import Program
from blueprint.ir.pullbacks import ThroughLinearBy
from blueprint.ir.rewrite import rebuilt, remapped, transform
from blueprint.ir.traits import Reads
from blueprint.kernels.limits import LIMITS
from blueprint.passes.calls import Affine

_LEAST_WEIGHTS = 256  # with fewer, the time goes to reading the rows


@dataclass(frozen=True)
class SmallProduct(RowOp):
    """It takes the arguments of the `product` that it stands for."""

    product: RowOp
    calls = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return self.product.result_type(args)


@dataclass(frozen=True)
class ProductsByLabel(ops.SeveralResults):
    """Each value with its layer or that layer's matrices, and last a category."""

    widths: tuple[int, ...]
    is_turned: bool  # so that it multiplies by their transposes
    has_bias: bool
    reads = Reads.LINKED_ROW
    calls = True

    def type_of_result(self, args: Sequence[Value], number: int) -> Type:
        return linear_in(args[2 * number], self.widths[number])

    def keeps(self, number: int) -> bool:
        return False


def _is_by_label(x: Value) -> bool:
    is_product = isinstance(x.op, ops.LinearBy | ThroughLinearBy) and x.site
    return bool(is_product) and x.args[0].width * x.width <= LIMITS.node_matrix


def with_products_by_label(program: Program) -> tuple[Program, list[Firing]]:
    """Those of one kernel's results are ready together, and share a call."""
    groups: dict[object, list[Value]] = {}
    scopes, new = loops.Scopes(), dict[Value, Value]()
    for x in filter(_is_by_label, program.values):
        given, _, label = x.args
        source = given.args[0] if isinstance(given.op, ops.Pick) else given
        groups.setdefault((source, label, scopes[x], type(x.op)), []).append(x)

    def rebuild(roots: Iterable[Value]) -> None:
        for x in walk(roots, stop=new.__contains__):
            new[x] = rebuilt(x, new)

    firings = []
    for group in groups.values():
        first = group[0]
        rebuild(args := [*(arg for x in group for arg in x.args[:2]), first.args[2]])
        with in_place_of(first):
            has_bias = any(isinstance(x.op, ops.LinearBy) and x.op.has_bias for x in group)
            is_turned = isinstance(first.op, ThroughLinearBy)
            op = ProductsByLabel(tuple(x.width for x in group), is_turned, has_bias)
            call = op(*(new[x] for x in args))
        for number, x in enumerate(group):
            with in_place_of(x):
                new[x] = ops.Pick(number)(call)
        algebra = "linear with by= is one loop over the labels"
        firings.append(Firing("recognise", algebra, first.origin))
    rebuild(program.outputs.values())
    return remapped(program, new), firings


def _are_small(sizes: Iterable[int]) -> bool:
    return _LEAST_WEIGHTS <= max(sizes) <= LIMITS.node_matrix


def _as_small(_: Value, x: Value) -> Value:
    op = x.op
    if x.place not in ("node", "edge") or x.is_wide:
        return x
    if isinstance(op, SumOfProducts):
        is_small = _are_small(y.width * x.width for y in op.factors(x.args))
        return x.changed(op=replace(op, is_small=True)) if is_small else x
    if op in (Affine(x.width), ops.Linear(x.width), ops.CallLinear(x.width)):
        weights = x.args[0].width * x.width
    elif isinstance(op, ops.GroupLinear) and len(x.args) == 2:
        # Its Fourier basis may leave as few as these. Any size saves the expansion of weights.
        weights = max(_LEAST_WEIGHTS, x.args[0].width * x.width * x.rep.size)
    else:
        return x
    assert isinstance(op, RowOp)
    return x.changed(op=SmallProduct(op)) if _are_small([weights]) else x


def with_small_products(program: Program) -> Program:
    """It runs last, since other passes know only the plain products."""
    return transform(program, _as_small)
