"""Bundles: sums of types, such as `scalar(32) + vector(16)`.

A bundle lives only in the checker. An operation on one is applied to its parts at once, so proofs,
rewrites and back ends never meet it.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from blueprint.frontend.diagnostics import Refusal
from blueprint.groups.coefficients import componentwise
from blueprint.groups.representations import Rep, direct_sum
from blueprint.ir import build, ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import Op, Tensor, Type, Value, current_origin
from blueprint.ir.ops.base import common_width, numeric
from blueprint.ir.ops.constants import number_of


def parts_of(x: Value) -> Sequence[Value]:
    return x.args if x.op.bundles else (x,)


def retyped(x: Value, rep: Rep) -> Value:
    """The same numbers with another parity, which a proof allows where there is no mirror."""
    if x.rep == rep:
        return x
    copy = componentwise([rep.size], rep.size)
    return ops.Contract(copy, rep.with_flips(rep.flips ^ x.rep.flips), keeps_lengths=True)(x)


def sum_of_types(parts: Sequence[Tensor]) -> Tensor:
    rep = direct_sum((x.rep, x.width) for x in parts)
    return Tensor(parts[0].site, sum(x.width for x in parts), rep)


@dataclass(frozen=True)
class Bundle(Op):
    """(parts of different types, on one site). One that has a single part stands for that part.

    Unless it `has_parity`, no claim has a mirror, and a degree is one part whatever its parity.
    """

    has_parity: bool
    bundles = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return sum_of_types([x.tensor for x in args]) if len(args) > 1 else args[0].type

    def key(self, rep: Rep) -> Rep:
        """The part that a value of this representation belongs to."""
        return rep if self.has_parity else rep.plain

    def by_type(self, values: Iterable[Value]) -> dict[Rep, Value]:
        grouped: dict[Rep, list[Value]] = {}
        for x in (part for value in values for part in parts_of(value)):
            if numeric(x).affine:
                raise Refusal("a position can't be part of a bundle", "subtract another first")
            grouped.setdefault(self.key(x.rep), []).append(retyped(x, self.key(x.rep)))
        return {rep: build.concat(own) for rep, own in grouped.items()}

    def of(self, values: Iterable[Value]) -> Value:
        """Values of one type lie side by side in one part."""
        return self(*build.align(list(self.by_type(values).values()), constants=True))

    def _merged(self, op: Op, args: Sequence[Value], merged: Sequence[Value]) -> Value:
        """A part that one side lacks counts as 0."""
        sides = {x: {} if number_of(x) == 0 else self.by_type([x]) for x in merged}
        fullest = max(sides.values(), key=len)
        order = fullest if all(x.keys() <= fullest.keys() for x in sides.values()) else {}
        types = order | {rep: x for side in sides.values() for rep, x in side.items()}
        for rep, x in (entry for side in sides.values() for entry in side.items()):
            types[rep] = max(types[rep], x, key=lambda y: y.width)
        total, start, results = sum(x.width for x in types.values()), 0, []
        for rep, example in types.items():
            given = [sides[x].get(rep) if x in sides else x for x in args]
            if op in (pw.ADD, pw.SUB) and None in given:
                results.append(example if given[0] or op is pw.ADD else pw.NEG(example))
                continue
            operands = [
                _share(x, start, example.width, total)
                if x not in sides
                else own or build.to_site(build.zeros(example), x.site)
                for x, own in zip(args, given, strict=True)
            ]
            if isinstance(op, ops.Join):  # it doesn't broadcast for itself
                width = common_width(operands[:-1])
                operands[:-1] = (build.tile(x, width // x.width) for x in operands[:-1])
            results.append(op(*operands))
            start += example.width
        return self.of(results)

    def applied_to_parts(self, op: Op, args: Sequence[Value]) -> Value:
        several = [x for x in args if len(parts_of(x)) > 1]
        if op in (pw.ADD, pw.SUB, pw.WHERE) or isinstance(op, ops.Join):
            merged = op.merged(args)
            if any(x.op.bundles for x in merged) and not any(x.affine for x in merged):
                return self._merged(op, args, merged)
        if not several:
            result = op(*(parts_of(x)[0] for x in args))
            return self.of([result]) if op.channelwise and not result.affine else result
        whole, origin = several[0], current_origin()
        if not op.channelwise or any(x is not whole for x in several):
            raise _needs_one_type(origin.what if origin else op.name, op, whole)
        results, start = [], 0
        for part in whole.args:
            shares = (
                part if x is whole else _share(x, start, part.width, whole.width) for x in args
            )
            results.append(op(*shares))
            start += part.width
        return self.of(results)


def _needs_one_type(what: str, op: Op, x: Value) -> Refusal:
    advice = "take a part with only(x, vector), or its invariants with norm(x)"
    if op is pw.MUL:
        advice = "scale it by scalars, or couple two with product(a, b) or dot(a, b)"
    what = what if what[0].isalpha() else f"`{what}`"
    return Refusal(f"{what} can't take the bundle {x.tensor} here", advice)


def _share(x: Value, start: int, width: int, total: int) -> Value:
    """What goes with one part, of a value with one channel or with one for each of a bundle's."""
    if len(parts_of(x)) > 1:
        raise _needs_one_type("where", pw.WHERE, x)
    x = parts_of(x)[0]
    if x.width <= 1:
        return x
    if x.width != total:
        advice = "give it one channel, or channels(x): those of all the parts, in order"
        raise Refusal(f"{x.tensor} doesn't fit a bundle of {total} channels", advice)
    return build.channels(x, start, start + width)


def concat(values: Sequence[Value]) -> Value:
    """Side by side, and part by part if any is a bundle."""
    bundle = next((x.op for x in values if isinstance(x.op, Bundle)), None)
    return bundle.of(values) if bundle else build.concat(values)
