"""A sum that a symmetry makes 0 becomes exactly 0, before anything can magnify its rounding.

    unit(sum(r))   becomes   unit(without_residue(sum(r), sum(norm(r))))

`proofs/residues.py` says which sums. The test compares a sum with its own terms, so it has no unit.
"""

from __future__ import annotations

from dataclasses import replace

from blueprint.ir import build, reps
from blueprint.ir import pointwise as pw
from blueprint.ir import primitives as p
from blueprint.ir.graph import Value, users, walk
from blueprint.ir.program import Program
from blueprint.ir.rewrite import transform
from blueprint.proofs.residues import Residues, adds_rows, is_deviation, is_signed

# Positions and scalars may share an offset that dwarfs their differences, so the margins are slim.
_DIFFERENCE_EPSILONS = 4
_DEVIATION_EPSILONS = 64
_DEEPEST = 8


def _is_sum(x: Value) -> bool:
    return x.op in (pw.ADD, pw.SUB) or adds_rows(x)


def _has_offset(total: Value) -> bool:
    return not is_signed(total) or (total.op is pw.SUB and total.args[0].rep.affine)


class _Lengths:
    """The size that each value would have if nothing in it cancelled."""

    def __init__(self) -> None:
        self.known: dict[Value, Value] = {}

    def of(self, x: Value, depth: int = _DEEPEST) -> Value:
        if x not in self.known:
            self.known[x] = (depth and self._from_arguments(x, depth - 1)) or self._measured(x)
        return self.known[x]

    def _measured(self, x: Value) -> Value:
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
        return replace(total, args=(first, *total.args[1:]), rep=first.rep, attrs=attrs)


def _zeroed(old: Value, total: Value, terms: Value) -> Value:
    terms = build.to_site(terms, total.site)
    if not is_deviation(old):
        zeroed = build.like(total, p.WITHOUT_RESIDUE, terms)
        return (
            replace(zeroed, attrs={"epsilons": _DIFFERENCE_EPSILONS})
            if _has_offset(old)
            else zeroed
        )
    is_real = build.like(total, p.IS_MORE_THAN_RESIDUE, terms)
    # Distances bring the rounding of the coordinates, which may be far larger, and need the room.
    if not any(x.rep.turns for x in walk([old], stop=lambda x: bool(x.op.makes))):
        is_real = replace(is_real, attrs={"epsilons": _DEVIATION_EPSILONS})
    return build.mul(total, is_real)  # at 0 a deviation has a corner, and the slope 0


def with_residues_zeroed(program: Program, found: Residues) -> Program:
    if not found.sums:
        return program
    readers, lengths = users(program.values), _Lengths()

    def is_part_of_a_longer_sum(x: Value) -> bool:
        if not _is_sum(x) or _has_offset(x) or len(readers[x]) > 1:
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
        return _zeroed(old, value, lengths.of_terms(value))

    return transform(program, change)
