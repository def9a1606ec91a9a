"""Zeroing what rounding leaves of a sum that cancels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from blueprint.ir.graph import Op, Tensor, Type, Value
from blueprint.ir.ops.base import RowOp
from blueprint.ir.ops.reductions import End, OverPairs
from blueprint.ir.traits import Reads


@dataclass(frozen=True)
class WithoutResidue(RowOp):
    """(sum, the sum of its terms' lengths). `epsilons` is any margin but the usual one.

    In a loop, which knows nothing of half precision, it also has its `ResidueShare`.
    """

    epsilons: int | None = None


@dataclass(frozen=True)
class IsMoreThanResidue(RowOp):
    """0 where `WithoutResidue` would zero the sum, and otherwise 1."""

    epsilons: int | None = None


@dataclass(frozen=True)
class ResidueShare(Op):
    """(what a sum is made from): how short a residue is beside its terms, in their dtype."""

    epsilons: int | None
    reads = Reads.SAMPLE

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor()


class Lengths(RowOp):
    """Of each channel, with no derivative."""

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[0].site, args[0].width)


@dataclass(frozen=True)
class CleanGradient(OverPairs):
    """Copies of a value at one end, whose gradients' sum is zeroed if it cancels."""

    end: End


@dataclass(frozen=True)
class WithoutCancelling(OverPairs):
    """The terms, with zeros wherever their sum at one end would be a residue."""

    end: End
