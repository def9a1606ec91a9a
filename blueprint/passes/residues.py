"""A sum that a symmetry makes 0 becomes exactly 0, before anything can magnify its rounding.

    unit(sum(r))   becomes   unit(without_residue(sum(r), sum(norm(r))))

`proofs/residues.py` says which sums. The test compares a sum with its own terms, so it has no unit.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce

from blueprint.ir import build, ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import Value, called, users
from blueprint.ir.names import Names
from blueprint.ir.ops.constants import is_zero
from blueprint.ir.program import Program
from blueprint.ir.rewrite import transform
from blueprint.proofs.residues import Residues, adds_rows, hides_its_terms, is_deviation, is_signed

# The terms of a difference may share an offset that dwarfs it, so its margin is slim. What comes
# from positions needs more, as it brings the rounding of coordinates that may be far larger.
_DIFFERENCE_EPSILONS = 4
_DEVIATION_EPSILONS = 64
_DEEPEST = 8


def _is_sum(x: Value) -> bool:
    return x.op in (pw.ADD, pw.SUB) or adds_rows(x)


def _margin(total: Value, from_positions: bool) -> int | None:
    """In machine epsilons, or None for the usual one of a sum."""
    if is_deviation(total):
        return None if from_positions else _DEVIATION_EPSILONS
    if total.op is pw.SUB and total.args[0].op.shifts and not from_positions:
        return _DEVIATION_EPSILONS
    if total.op.cancels or (total.op is pw.SUB and (total.args[0].affine or not from_positions)):
        return _DIFFERENCE_EPSILONS
    return None if is_signed(total) else _DEVIATION_EPSILONS


class _Lengths:
    """The size that each value would have if nothing in it cancelled."""

    def __init__(self, name: Callable[[Value], str]) -> None:
        self.name = name
        self.known: dict[Value, Value] = {}

    def of(self, x: Value, depth: int = _DEEPEST) -> Value:
        if x not in self.known:
            with called(f"{self.name(x)}_size"):
                bound = self._from_arguments(x, depth - 1) if depth else None
                self.known[x] = bound or self._measured(x)
        return self.known[x]

    def _measured(self, x: Value) -> Value:
        if x.rep.turns and x.place in ("node", "sample"):
            return ops.Lengths()(x)
        x = pw.DETACH(x) if x.args else x
        if x.rep.turns:
            return build.pointwise(pw.ROOT, build.inner(x, x))
        return build.pointwise(pw.ABS, x)

    def _from_arguments(self, x: Value, depth: int) -> Value | None:
        """Reading a message's parts, and not the message, leaves it free to be rewritten."""
        if is_zero(x):
            return build.to_site(ops.Zeros(x.width)(), x.site)
        if isinstance(x.op, ops.Gather):
            return x.changed(args=(self.of(x.args[0], depth), x.args[1]))
        if x.op in (pw.MUL, pw.DIV) and x.place == "edge":
            left, right = (self.of(arg, depth) for arg in x.args)
            return build.mul(left, right) if x.op is pw.MUL else build.div(left, right)
        if x.op.keeps_lengths:
            return self.of([arg for arg in x.args if arg.width][-1], depth)
        if isinstance(x.op, ops.Concat) and all(part.op.keeps_lengths for part in x.args):
            parts = [self.of(part, depth) for part in x.args]
            return build.tile(parts[0], len(parts)) if len(set(parts)) == 1 else None
        return None

    def of_terms(self, total: Value) -> Value:
        with called(f"{self.name(total)}_size"):
            return self._of_terms(total)

    def _of_terms(self, total: Value) -> Value:
        if total.op.cancels:
            return build.literal(total.op.cancels)
        if total.op in (pw.ADD, pw.SUB):
            return build.add(*map(self.of, total.args))
        if isinstance(total.op, ops.Contract):
            return reduce(build.mul, map(self.of, total.args))
        op = ops.Reduce("mean") if is_deviation(total) else total.op
        # Channels that share a bound are summed once.
        first = self.of(total.args[0])
        shared = first.args[0] if isinstance(first.op, ops.Tile) else first
        summed = op(build.to_site(shared, total.args[0].site), *total.args[1:])
        return build.tile(summed, first.width // shared.width)


def _zeroed(total: Value, terms: Value, margin: int | None) -> Value:
    terms = build.to_site(terms, total.site)
    if is_deviation(total):
        # At 0 a deviation has a corner, and the slope 0.
        return build.mul(total, ops.IsMoreThanResidue(margin)(total, terms))
    return ops.WithoutResidue(margin)(total, terms)


def with_residues_zeroed(program: Program, found: Residues) -> Program:
    if not found.sums:
        return program
    names, olds = Names(program.labels, program.values), dict[Value, Value]()
    readers, lengths = users(program.values), _Lengths(lambda x: names(olds.get(x, x)))
    from_positions: set[Value] = set()
    for x in program.values:
        sources = x.args[:1] if x.op.averages else x.args
        if x.width and (x.affine or not from_positions.isdisjoint(sources)):
            from_positions.add(x)

    def is_part_of_a_longer_sum(x: Value) -> bool:
        if not _is_sum(x) or _margin(x, x in from_positions) or len(readers[x]) > 1:
            return False
        return readers[x][0] in found.sums and _is_sum(readers[x][0])

    def change(old: Value, value: Value) -> Value:
        olds[value] = old
        result = zeroed(old, value)
        olds[result] = old
        return result

    def zeroed(old: Value, value: Value) -> Value:
        if isinstance(old.op, ops.Gather) and old.args[0] in found.amplified:
            return ops.CleanGradient(old.op.end)(value, value.args[1])
        if old.affine and _is_sum(old):
            lengths.known[value] = lengths.of_terms(value)
        if old not in found.sums or hides_its_terms(old):
            return value
        if is_part_of_a_longer_sum(old):
            lengths.known[value] = lengths.of_terms(value)
            return value
        return _zeroed(value, lengths.of_terms(value), _margin(old, old in from_positions))

    return transform(program, change)
