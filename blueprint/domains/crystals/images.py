"""Once the claims are proved, a sender's position becomes its image's, and `stress` a gradient.

pos_j - pos_i   becomes   (pos_j - pos_i) + shift
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, reduce

from blueprint.groups.coefficients import table
from blueprint.groups.orthogonal import matrix_of, vector
from blueprint.ir import build, ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import Op, Tensor, Type, Value, called, in_place_of, walk
from blueprint.ir.patterns import end_of
from blueprint.ir.program import Program
from blueprint.ir.rewrite import transform
from blueprint.ir.traits import Reads
from blueprint.library.gradients import Grad, Stress
from blueprint.library.images import FindsImages, has_images
from blueprint.library.relations import inherited


class ImageShift(Op):
    """(a search for images): the lattice vector from each sender to its image."""

    reads = Reads.LINKED_ROW

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[0], 1, vector(3))


class InverseVolume(Op):
    """(cells): 0 for a sample with no periodic axis."""

    reads = Reads.LINKED_ROW

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[0].args[-1])


_SYMMETRIC_OUTER = ops.Contract(
    table(((a, b, n), 0.5) for a in range(3) for b in range(3) for n in (3 * a + b, 3 * b + a)),
    matrix_of(vector(3)),
)


def _stress(value: Value) -> Value:
    """Strain stretches each edge as it does the edge's shift, so the two have one gradient."""
    assert isinstance(value.op, Stress) and value.site
    energy, pos, cells = value.args
    virials = []
    for shift in (x for x in walk([energy]) if isinstance(x.op, ImageShift)):
        edges = shift.args[0]
        offset = build.sub(build.gather(pos, edges, "j"), build.gather(pos, edges, "i"))
        gradient = Grad(value.op.order, value.op.has_corners)(energy, shift)
        virials.append(
            build.reduce(_SYMMETRIC_OUTER(build.add(offset, shift), gradient), edges, "sum")
        )
    if not virials:
        return build.to_site(build.zeros(value), value.site)
    assert pos.site
    total = build.reduce(reduce(build.add, virials), build.samples_of(pos.site, value.site), "sum")
    return build.mul(total, InverseVolume()(cells))


def with_images(program: Program) -> Program:
    images: set[Value] = set()

    @cache
    def shift_on(edges: Value) -> Value:
        with in_place_of(edges), called("shift"):
            if isinstance(edges.op, FindsImages):
                return ImageShift()(edges)
            earlier = shift_on(edges.args[0])
            if isinstance(edges.op, ops.WithLoops):
                return ops.Extend()(earlier, edges, build.literal(0))
            same = inherited(earlier, edges)
            assert same is not None
            return pw.NEG(same) if isinstance(edges.op, ops.Reversed) else same

    def change(_: Value, value: Value) -> Value:
        if value.affine and end_of(value) == "j" and has_images(value.args[1]):
            images.add(image := build.add(value, shift_on(value.args[1])))
            return image
        if value.op is pw.SUB and not value.affine:
            # The difference comes first, as it is exact for atoms that lie close together.
            left, right = value.args
            if left in images and right not in images:
                return build.add(build.sub(left.args[0], right), left.args[1])
            if right in images and left not in images:
                return build.sub(build.sub(left, right.args[0]), right.args[1])
        return _stress(value) if isinstance(value.op, Stress) else value

    return transform(program, change)
