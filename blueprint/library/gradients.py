"""`grad`: one operation while claims are proved, and forward code from then on.

The derivative of an invariant by a field transforms as that field does, if the group acts by
orthogonal maps and shifts. The energy is an argument, so its own proof comes with it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from blueprint.frontend.diagnostics import Refusal
from blueprint.groups.orthogonal import matrix_of
from blueprint.ir import build, ops
from blueprint.ir import pointwise as pw
from blueprint.ir.cells import AfterScan
from blueprint.ir.graph import Op, Tensor, Type, Value, walk
from blueprint.ir.ops.base import numeric
from blueprint.ir.ops.constants import is_zero, number_of
from blueprint.ir.patterns import aggregator, end_of, is_inner_product
from blueprint.ir.pullbacks import derivative
from blueprint.ir.reverse import between
from blueprint.ir.traits import Reads
from blueprint.library.cutoffs import jump_at_the_cutoff
from blueprint.library.images import FindsImages, cells_of
from blueprint.library.table import Call, Table, where_it_lies

DERIVATIVES = Table()

# Each order multiplies the size of the model.
_HIGHEST_ORDER = 3


@dataclass(frozen=True)
class Grad(Op):
    """(energy, field). `order` counts this one and those that the energy was made from."""

    order: int
    has_corners: bool
    reads = Reads.SAMPLE
    equivariant = relative = differentiates = needs_lengths = True

    @property
    def ties(self) -> str:  # type: ignore[override]
        if self.has_corners:
            return "at a corner of the energy, such as relu or norm at 0, where its gradient jumps"
        return ""

    def result_type(self, args: Sequence[Value]) -> Type:
        energy, x = args
        return Tensor(x.site, x.width, x.rep.with_flips(x.rep.flips ^ energy.rep.flips))


@dataclass(frozen=True)
class Stress(Grad):
    """(energy, positions, cells)"""

    def result_type(self, args: Sequence[Value]) -> Type:
        energy, x = args[:2]
        return Tensor(energy.site, 1, matrix_of(x.rep).with_flips(energy.rep.flips))


def _is_offset_of_inputs(x: Value) -> bool:
    """Such a difference is exactly 0 for nodes in one place, however they are moved."""
    ends = [y.args[0] if end_of(y) else y for y in x.args]
    return x.op is pw.SUB and all(isinstance(y.op, ops.Input) for y in ends)


def _has_corner(value: Value) -> bool:
    op, x = value.op, value.args[0]
    if op in (pw.ROOT, pw.SQRT):
        is_lifted = x.op is pw.ADD and any((number_of(y) or 0) > 0 for y in x.args)
        return not (is_lifted or (is_inner_product(x) and all(map(_is_offset_of_inputs, x.args))))
    if isinstance(op, pw.Pointwise):
        return op.has_corners
    return op.differentiates or aggregator(value) in ("max", "min", "std", "median")


def _check_path(path: Sequence[Value]) -> None:
    """Refuses what has no derivative here, where the refusal has a line to point at."""
    moving = set(path)
    for value in path[1:]:
        if isinstance(value.op, AfterScan):
            raise Refusal(
                "grad can't differentiate through a layer with `state`",
                "use `gru` or `lstm` in its place",
            )
        is_known = value.op.calls or isinstance(value.op, ops.Dropout)
        is_random = value.op.stochastic and not is_known
        if not value.width or is_random:
            what = value.origin.what if value.origin else value.op.name
            raise Refusal(f"grad can't differentiate through {what}")
        if value.op in (pw.DIV, pw.POW):
            for number, arg in enumerate(value.args):
                if arg in moving:
                    derivative(value, number)


def _check_operands(energy: Value, x: Value, names: list[str]) -> None:
    if numeric(energy).rep.has_components or energy.width != 1:
        scalars = f"norm({names[0]})" if energy.rep.turns else names[0]
        advice = f"write linear({scalars}, 1) in place of {names[0]}"
        raise Refusal(f"an energy is one scalar, not {energy.tensor}", advice)
    if energy.place != "sample":
        raise Refusal(
            f"an energy is per sample, and this one is {where_it_lies(energy)}",
            "sum it in a layer before this one, as in `- pool: {energy: sum(e)}`",
        )
    if numeric(x).site is None or is_zero(x):
        raise Refusal(
            f"`{names[1]}` is a constant, the same for every sample",
            "differentiate by a field, such as pos",
        )


def _derivative(call: Call, kind: type[Grad], path: Sequence[Value]) -> Grad:
    """The operation that differentiates along this path, from a field to an energy."""
    _check_path(path)
    order = 1 + max((y.op.order for y in path[1:] if isinstance(y.op, Grad)), default=0)
    if order > _HIGHEST_ORDER:
        raise Refusal(f"grad can be nested {_HIGHEST_ORDER} deep", kind="limit")
    if jump := path and jump_at_the_cutoff(path[0], path[-1]):
        call.warn(*jump)
    return kind(order, any(map(_has_corner, path[1:])))


@DERIVATIVES.add("geometry")
def grad(call: Call, energy: Value, x: Value) -> Value:
    """The derivative of each sample's energy by a field. Works under `no_grad`, and trains."""
    names = [*call.operands, *["energy", "x"][len(call.operands) :]]
    if x.op.bundles:
        read = [part for part in x.args if between(part, energy)] or x.args
        return call.domain.bundle.of(
            grad(call, energy, part) if part in read else build.to_site(build.zeros(part), x.site)
            for part in x.args
        )
    _check_operands(energy, x, names)
    path = between(x, energy)
    if not path and not isinstance(x.op, ops.Input):
        raise Refusal(
            f"`{names[0]}` was not computed from this value of `{names[1]}`",
            "name a field that the energy reads; to keep one that later layers assign anew, "
            "copy it first, as in `start: pos`",
        )
    if not path:
        call.warn(f"`{names[0]}` does not depend on `{names[1]}`", "so this gradient is 0")
    elif x.affine and not isinstance(x.op, ops.Input):
        call.note(f"is by `{names[1]}` as it was last assigned, not by the input")
    return _derivative(call, Grad, path)(energy, x)


@DERIVATIVES.add("geometry")
def stress(call: Call, energy: Value) -> Value:
    """The derivative of each sample's energy by strain, over its cell's volume. It is 0 for a
    sample with no periodic axis. It needs the claim `lattice`."""
    if not call.claimed("lattice"):
        raise Refusal("stress needs a cell", "add `lattice` to the symmetries")
    values = walk([energy])
    if any(isinstance(x.op, Stress) for x in values):
        raise Refusal("stress can't be taken of an energy that reads a stress")
    positions = [x for x in values if isinstance(x.op, ops.Input) and x.affine]
    searched = {x.args[0] for x in values if isinstance(x.op, FindsImages)}
    is_of_atoms = len(positions) == 1 and positions[0].place == "node" and positions[0].width == 1
    if not is_of_atoms or searched - {positions[0].site}:
        raise Refusal("stress needs an energy of one input of positions, on one node set")
    _check_operands(energy, positions[0], [*call.operands, "energy", "pos"])
    path = between(positions[0], energy)
    return _derivative(call, Stress, path)(energy, positions[0], cells_of(call))
