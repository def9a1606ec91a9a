"""`gauge`: tangents meet only in one frame. `isometry`: positions are read only as lengths."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

from blueprint.domains.mesh.geometry import AREA_MEAN, DIRECTION, INTRINSIC, NORMAL
from blueprint.domains.mesh.kernels import FEATURES, ROT90, TRANSPORT
from blueprint.ir import primitives as p
from blueprint.ir.graph import Value, walk
from blueprint.ir.program import Claim, Program
from blueprint.library.gradients import GRADS
from blueprint.proofs.findings import Break, operand
from blueprint.proofs.rotation import prove_rotation

# Whose frame an edge's tangent is written in. A node's is "i", and zeros have none.
Frame = Literal["i", "j"] | None

_TRANSPORT = "write transport(v_j) for a neighbour's tangent"

REASONS = {
    **dict.fromkeys(INTRINSIC, "areas, lengths and angles follow from the edge lengths alone"),
    NORMAL: "a normal turns with the mesh, and its sign in a mirror is tracked",
    DIRECTION: "a direction turns against i's frame, as every tangent does",
    TRANSPORT: "transport undoes j's frame and applies i's",
    ROT90: "turns in a plane commute, so a right angle is the same in every frame",
    FEATURES: "the kernel is built only from maps that commute with every change of frame",
    AREA_MEAN: "a mean by area ignores the order of the vertices",
}


def _frame(value: Value, frames: dict[Value, Frame]) -> Frame:
    if value.rep.group != "gauge" or value.op is p.ZEROS:
        return None
    if value.op is p.GATHER:
        return frames[value.args[0]] and value["end"]
    given = [frames[arg] for arg in value.args if arg.rep.group == "gauge"]
    if given and not any(given):
        return None
    stays_on_edges = value.place == "edge" and value.op not in (TRANSPORT, FEATURES)
    return "j" if stays_on_edges and "j" in given and "i" not in given else "i"


def _frame_fault(value: Value, frames: dict[Value, Frame]) -> tuple[str, str] | None:
    ends = [frames[arg] for arg in value.args]
    if value.op in GRADS and value.rep.group == "gauge" and not ends[1]:
        return "varies a tangent that is 0, and so has no frame", "differentiate by an input"
    if not any(ends):
        return None
    if value.op.makes:
        return "compares tangents of different vertices, each in its own frame", "use their norm"
    if value.place == "sample" and any(frames[x] and x.place == "node" for x in value.args):
        return (
            "pools tangents, and each vertex has a frame of its own",
            "pool an invariant, such as norm(v) or dot(v, w)",
        )
    if value.op is TRANSPORT:
        if ends[0] == "j":
            return None
        return "moves a tangent that is in i's frame already", f"write {operand(value)} alone"
    if "j" in ends and "i" in ends:
        return "combines a tangent in j's frame with one in i's", _TRANSPORT
    if "j" in ends and (value.place != "edge" or value.op in (FEATURES, p.GROUP_SOFTMAX)):
        return "takes the neighbours' tangents, each in its own frame, as if in i's", _TRANSPORT
    return None


def prove_gauge(program: Program, claim: Claim) -> Iterator[Break]:
    """A renumbering turns the default frames, so `permutation` needs this too."""
    frames: dict[Value, Frame] = {}
    for value in program.values:
        frames[value] = _frame(value, frames)
        if fault := _frame_fault(value, frames):
            yield Break(claim, value, *fault)
    yield from prove_rotation(program, claim, "gauge")


def prove_frames_stay(program: Program, claim: Claim, pos: Value) -> Iterator[Break]:
    """A default frame moves with `pos`, and in another way under another numbering."""
    for value in (x for x in program.values if x.op in GRADS and x.args[1] is pos):
        if any(x.op is p.INPUT and x.rep.group == "gauge" for x in walk([value.args[0]])):
            reason = "holds a tangent input still in a frame that points to a numbered neighbour"
            yield Break(claim, value, reason, "pass it as a `vector`, or claim `gauge` alone")


def prove_isometry(program: Program, claim: Claim, pos: Value) -> Iterator[Break]:
    advice = "use length, area, curvature, cotan or direction, or claim E(3) in place of isometry"
    for value in program.values:
        if value.op is NORMAL:
            yield Break(claim, value, "turns when the mesh bends", advice)
        elif pos in value.args and value.op not in INTRINSIC:
            yield Break(claim, value, "reads pos, which changes when the mesh bends", advice)
