"""Whether an energy jumps as a neighbour crosses the radius. No force accounts for such a jump.

The message of an edge that is just short of the radius is worked out as far as it is known.
"""

from __future__ import annotations

from contextlib import suppress

from blueprint.ir import ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import Value, walk
from blueprint.ir.patterns import aggregator, end_of, is_inner_product, relation_read
from blueprint.library.images import lineage
from blueprint.library.searches import Nearby

_JUST_SHORT = 1 - 1e-9
_NEGLIGIBLE = 1e-6
_WIDEST = 1024

# The channels' numbers, or one that all of them have. None where they aren't known.
Known = list[float] | None


def _radius(edges: Value | None) -> float | None:
    search = lineage(edges)[-1].op if edges and edges.is_edge_set else None
    return search.radius if isinstance(search, Nearby) else None


def _is_zero(numbers: Known) -> bool:
    return numbers is not None and all(abs(x) < _NEGLIGIBLE for x in numbers)


def _is_offset(x: Value) -> bool:
    return x.op is pw.SUB and set(map(end_of, x.args)) == {"i", "j"}


def _pointwise(op: pw.Pointwise, args: list[Known]) -> Known:
    if op is pw.WHERE and args[0] and len(args[0]) == 1:
        return args[1] if args[0][0] else args[2]
    known = [x for x in args if x is not None]
    if len(known) == len(args):
        channels = range(max(map(len, known)))
        with suppress(ArithmeticError, ValueError):
            return [op.fold(*(x[n % len(x)] for x in known)) for n in channels]
    factors = {pw.MUL: args, pw.DIV: args[:1]}.get(op, [])
    is_zero = any(map(_is_zero, factors)) or (op is pw.WHERE and all(map(_is_zero, args[1:])))
    return [0] if is_zero else None


def _at_the_radius(x: Value, known: dict[Value, Known]) -> Known:
    op, args = x.op, [known[arg] for arg in x.args if arg.width]
    if isinstance(op, ops.Literal | ops.Zeros):
        return [getattr(op, "number", 0)]
    if isinstance(op, ops.Range):
        return list(range(op.width)) if op.width <= _WIDEST else None
    is_square = is_inner_product(x) and x.args[0] is x.args[1]
    if is_square and _is_offset(x.args[0]) and (radius := _radius(x.site)):
        return [(radius * _JUST_SHORT) ** 2]
    if isinstance(op, pw.Pointwise):
        return _pointwise(op, args)
    if isinstance(op, ops.Contract):
        return [0] if any(map(_is_zero, args)) else None
    if op.copies and args and args[0] and len(args[0]) == 1:
        return args[0]
    parts = op.merged(x.args)
    if op.linear and not parts:
        parts = x.args[:1]
    return [0] if parts and all(_is_zero(known[part]) for part in parts) else None


def jump_at_the_cutoff(field: Value, energy: Value) -> tuple[str, str] | None:
    """A warning and its advice, if a search in this field makes the energy jump."""
    known: dict[Value, Known] = {}
    moved = {field}
    for x in walk([energy]):
        known[x] = _at_the_radius(x, known) if x.width else None
        if not moved.isdisjoint(x.args):
            moved.add(x)
        edges = relation_read(x)
        if not (edges and edges in moved and field.affine and (radius := _radius(edges))):
            continue
        what = x.origin.what if x.origin else x.op.name
        line = f" (line {x.origin.place.line})" if x.origin else ""
        message = f"the energy jumps where a neighbour crosses the radius of {radius:g}"
        if aggregator(x) != "sum":
            return message, f"`{what}`{line} counts it fully until then; use a sum with an envelope"
        if not _is_zero(known[x.args[0]]):
            envelope = f"envelope(d, {radius:g})"
            return message, f"multiply what is summed{line} by {envelope}, where d is the distance"
    return None
