"""Operations across the components of each channel."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from blueprint.groups.coefficients import Coefficients, inner_product
from blueprint.groups.representations import Rep
from blueprint.ir.graph import Tensor, Type, Value
from blueprint.ir.ops.base import RowOp, common_width, finest_site, linear_in


@dataclass(frozen=True)
class Contract(RowOp):
    """A multilinear map of its operands' components, in each channel.

    `dot`, `cross`, `rot90` and each map of a mesh's kernel are this, with other coefficients. It
    knows no group: a proof checks that the coefficients commute with the generators. The result is
    a `rep`, times any further signs of the operands. Operands broadcast as pointwise ones do.
    """

    coefficients: Coefficients
    rep: Rep
    keeps_lengths: bool = False  # the other operands have length 1, and only turn the last

    def __hash__(self) -> int:
        return hash((len(self.coefficients), self.coefficients[:8]))

    @property
    def is_inner_product(self) -> bool:
        is_diagonal = self.coefficients == inner_product(len(self.coefficients))
        return is_diagonal and not self.rep.has_components

    def result_type(self, args: Sequence[Value]) -> Type:
        flips = self.rep.flips
        for x in args:
            flips ^= x.rep.flips
        return Tensor(finest_site(args), common_width(args), self.rep.with_flips(flips))

    def accepts(self, args: Sequence[Value]) -> bool:
        sizes = [*(x.rep.size for x in args), self.rep.size]
        fits = (
            len(index) == len(sizes) and all(n < size for n, size in zip(index, sizes, strict=True))
            for index, _ in self.coefficients
        )
        return all(fits) and all(x.site in (None, finest_site(args)) for x in args)


@dataclass(frozen=True)
class OnEachComponent(RowOp):
    """(scalars): a copy of them for each component of `rep`."""

    rep: Rep
    componentwise = copies = repeatable = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[0].site, args[0].width, self.rep.with_flips(args[0].rep.flips))

    def merged(self, args: Sequence[Value]) -> Sequence[Value]:
        return args


class ComponentMax(RowOp):
    componentwise = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[0].site, args[0].width)


class Components(RowOp):
    """The coordinates as scalars, one channel's after another's."""

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[0].site, args[0].width * args[0].rep.size)


@dataclass(frozen=True)
class FromComponents(RowOp):
    """The inverse of `Components`."""

    rep: Rep

    def result_type(self, args: Sequence[Value]) -> Type:
        return linear_in(args[0], args[0].width // self.rep.size)._replace(rep=self.rep)
