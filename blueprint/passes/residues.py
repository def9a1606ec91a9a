"""A sum that a symmetry makes 0 becomes exactly 0, before anything can magnify its rounding.

    unit(sum(r))   becomes   unit(without_residue(sum(r), sum(norm(r))))

`proofs/residues.py` says which sums. The test compares a sum with its own terms, so it has no unit.
"""

from __future__ import annotations

from dataclasses import replace

from blueprint.ir import build, reps
from blueprint.ir import pointwise as pw
from blueprint.ir import primitives as p
from blueprint.ir.graph import Value, users
from blueprint.ir.program import Program
from blueprint.ir.rewrite import transform
from blueprint.proofs.residues import Residues, adds_rows, is_deviation, is_signed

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
    if total.op.cancels or (
        total.op is pw.SUB and (total.args[0].rep.affine or not from_positions)
    ):
        return _DIFFERENCE_EPSILONS
    return None if is_signed(total) else _DEVIATION_EPSILONS


class _Lengths:
    """The size that each value would have if nothing in it cancelled."""

    def __init__(self) -> None:
        self.known: dict[Value, Value] = {}

    def of(self, x: Value, depth: int = _DEEPEST) -> Value:
        if x not in self.known:
            self.known[x] = (depth and self._from_arguments(x, depth - 1)) or self._measured(x)
        return self.known[x]

    def _measured(self, x: Value) -> Value:
        if x.rep.turns and x.place in ("node", "sample"):
            return build.like(x, p.LENGTHS, rep=reps.SCALAR)
        x = build.like(x, pw.DETACH, rep=replace(x.rep, affine=False)) if x.args else x
        if x.rep.turns:
            return build.pointwise(pw.ROOT, build.inner(x, x))
        return build.pointwise(pw.ABS, x)

    def _from_arguments(self, x: Value, depth: int) -> Value | None:
        """Reading a message's parts, and not the message, leaves it free to be rewritten."""
        if x.op in (p.GATHER, p.SPREAD):
            return replace(x, args=(self.of(x.args[0], depth), x.args[1]), rep=self._rep(x))
        if x.op in (pw.MUL, pw.DIV) and x.place == "edge":
            return build.pointwise(x.op, *(self.of(arg, depth) for arg in x.args))
        return x.op.lengths and x.op.lengths(x, self.of(x.args[0], depth))

    def _rep(self, x: Value) -> reps.Rep:
        return reps.SCALAR if x.rep.turns else replace(x.rep, odd=False)

    def of_terms(self, total: Value) -> Value:
        if total.op.cancels:
            return build.literal(total.op.cancels)
        first = self.of(total.args[0])
        if total.op in (pw.ADD, pw.SUB):
            return build.add(first, self.of(total.args[1]))
        if total.op in (p.CROSS, p.INNER):
            return build.mul(first, self.of(total.args[1]))
        attrs = {"how": "mean"} if is_deviation(total) else total.attrs
        # Channels that share a bound are summed once.
        shared = first.args[0] if first.op is p.TILE else first
        args = (shared, *total.args[1:])
        summed = replace(total, args=args, width=shared.width, rep=first.rep, attrs=attrs)
        return build.tile(summed, first.width // shared.width)


def _zeroed(total: Value, terms: Value, margin: int | None) -> Value:
    op = p.IS_MORE_THAN_RESIDUE if is_deviation(total) else p.WITHOUT_RESIDUE
    result = build.like(total, op, build.to_site(terms, total.site))
    if margin:
        result = replace(result, attrs={"epsilons": margin})
    # At 0 a deviation has a corner, and the slope 0.
    return build.mul(total, result) if is_deviation(total) else result


def with_residues_zeroed(program: Program, found: Residues) -> Program:
    if not found.sums:
        return program
    readers, lengths = users(program.values), _Lengths()
    from_positions: set[Value] = set()
    for x in program.values:
        if x.width and (x.rep.affine or not from_positions.isdisjoint(x.args)):
            from_positions.add(x)

    def is_part_of_a_longer_sum(x: Value) -> bool:
        if not _is_sum(x) or _margin(x, x in from_positions) or len(readers[x]) > 1:
            return False
        return readers[x][0] in found.sums and _is_sum(readers[x][0])

    def change(old: Value, value: Value) -> Value:
        if old.op in (p.GATHER, p.SPREAD) and old.args[0] in found.amplified:
            end = value.attrs.get("end")
            return build.like(value, p.CLEAN_GRADIENT, value.args[1], end=end)
        if old.rep.affine and _is_sum(old):
            lengths.known[value] = lengths.of_terms(value)
        if old not in found.sums or old.op.differentiates:
            return value
        if is_part_of_a_longer_sum(old):
            lengths.known[value] = lengths.of_terms(value)
            return value
        return _zeroed(value, lengths.of_terms(value), _margin(old, old in from_positions))

    return transform(program, change)
