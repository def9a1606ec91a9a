"""On edges, a `linear` leaves out the channels that nothing reads.

linear(e, 96)[0:32]   becomes   the product with 32 of the matrix's rows
"""

from __future__ import annotations

from dataclasses import dataclass

from blueprint.ir import build, ops
from blueprint.ir.account import Firing
from blueprint.ir.graph import Op, Value, users
from blueprint.ir.program import Program
from blueprint.ir.rewrite import Context, count_readings, transform
from blueprint.ir.traits import Reads
from blueprint.passes.patterns import LinearLayer, affine


@dataclass(frozen=True)
class MatrixRows(Op):
    start: int
    stop: int
    reads = Reads.LINKED_ROW
    total = True


def _read_channels(program: Program) -> dict[Value, range]:
    """For each value on edges that is read only in slices, and not to its ends, what they span."""
    fields = program.grad_fields
    found = {}
    for x, readers in users(program.values).items():
        slices = [y.op for y in readers if isinstance(y.op, ops.Slice)]
        if x.place == "edge" and readers and len(slices) == len(readers) and x not in fields:
            found[x] = range(min(op.start for op in slices), max(op.stop for op in slices))
    return {x: channels for x, channels in found.items() if len(channels) < x.width}


def _narrowed(layer: LinearLayer, channels: range) -> Value:
    start, stop = channels.start, channels.stop
    product = ops.Linear(stop - start)(layer.input, MatrixRows(start, stop)(layer.product.args[1]))
    if layer.bias is None:
        return product
    bias = build.tile(layer.bias, layer.product.width // layer.bias.width)
    return build.add(product, build.channels(bias, start, stop))


def with_narrow_products(program: Program) -> tuple[Program, list[Firing]]:
    spans, context, firings = _read_channels(program), Context(), []
    if not spans:
        return program, []
    context.readings = count_readings(
        [x for x in program.values if not isinstance(x.op, ops.Slice)]
    )
    narrowed: dict[Value, Value] = {}

    def change(old: Value, value: Value) -> Value:
        if isinstance(old.op, ops.Slice) and old.args[0] in narrowed:
            first = spans[old.args[0]].start
            return build.channels(narrowed[old.args[0]], old.op.start - first, old.op.stop - first)
        layer = old in spans and affine(old, context) and affine(value, Context())
        if layer and layer.product.op == ops.Linear(old.width):
            narrowed[old] = _narrowed(layer, spans[old])
            firings.append(Firing("narrow", "(W x)[a:b] = W[a:b] x", old.origin))
        return value

    return transform(program, change), firings
