"""Between the pairs of a relation and its ends. Message passing and pooling are both these."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from blueprint.ir.graph import Op, Tensor, Type, Value
from blueprint.ir.ops.base import function_of, linear_in, numeric
from blueprint.ir.traits import Reads

End = Literal["i", "j"]  # the receiver and the sender

LINEAR_AGGREGATORS = ("sum", "mean", "first", "last")
SELECTING_AGGREGATORS = ("max", "min", "first", "last")


@dataclass(frozen=True)
class Gather(Op):
    """(value, relation): for each pair, the value at one end."""

    end: End
    reads = Reads.LINKED_ROW
    linear = copies = repeatable = channelwise = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return args[0].tensor.on(args[1].pairs)

    def accepts(self, args: Sequence[Value]) -> bool:
        x, relation = args[0], args[1].relation
        if self.end == "j":
            return x.site is relation.source and not relation.is_membership
        return x.site is relation.target


class OverPairs(Op):
    """Its first arguments are a value on a relation's pairs, and the relation."""

    reads = Reads.NEIGHBORS
    componentwise = True

    def accepts(self, args: Sequence[Value]) -> bool:
        return args[0].site is args[1].pairs


@dataclass(frozen=True)
class Reduce(OverPairs):
    """For each receiver, one aggregate of its pairs' values, or 0 if it has none."""

    how: str  # sum, mean, max, min, std, median, first or last
    channelwise = True

    @property
    def reads(self) -> Reads:  # type: ignore[override]
        return Reads.NEIGHBORS_IN_ORDER if self.how in ("first", "last") else Reads.NEIGHBORS

    @property
    def linear(self) -> bool:  # type: ignore[override]
        return self.how in LINEAR_AGGREGATORS

    @property
    def repeatable(self) -> bool:  # type: ignore[override]
        return self.how in SELECTING_AGGREGATORS

    def result_type(self, args: Sequence[Value]) -> Type:
        x, target = numeric(args[0]), args[1].relation.target
        is_position = x.affine and self.how not in ("sum", "std")
        return Tensor(target, x.width, x.rep if self.linear else x.rep.plain, is_position)


class SumAtSender(OverPairs):
    linear = sums = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return linear_in(args[0], args[0].width).on(args[1].relation.source)


class GroupSoftmax(OverPairs):
    """The softmax over each receiver's pairs."""

    nonnegative = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return function_of(args[0], args[0].width)


class Centred(OverPairs):
    """Each pair's value, less the mean over its receiver's pairs."""

    linear = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return linear_in(args[0], args[0].width)


@dataclass(frozen=True)
class IsExtreme(OverPairs):
    """1 where a pair's value is its receiver's `max` or `min`, and otherwise 0."""

    how: str

    def result_type(self, args: Sequence[Value]) -> Type:
        return function_of(args[0], args[0].width)


@dataclass(frozen=True)
class Flatten(OverPairs):
    """Each receiver's `count` values side by side. An error names the input `blamed`."""

    count: int
    blamed: str
    reads = Reads.NEIGHBORS_IN_ORDER
    linear = True

    def result_type(self, args: Sequence[Value]) -> Type:
        x, target = args[0], args[1].relation.target
        return x.tensor._replace(site=target, width=self.count * x.width)


class Degree(Op):
    """(relation): how many pairs each receiver has."""

    reads = Reads.NEIGHBORS
    whole = nonnegative = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[0].relation.target)


class Index(Op):
    """(nodes): how many nodes of its sample come before each one."""

    reads = Reads.EARLIER
    whole = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[0])


class Rank(Op):
    """(a fixed set): each node's `Index`, as a category."""

    reads = Reads.EARLIER

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[0], categories=args[0].node_set.size)
