"""`gauge`: tangents meet only in one frame. `isometry`: positions are read only as lengths."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

from blueprint.domains.mesh import operations as m
from blueprint.groups.orthogonal import FRAME_TURNS, TANGENT
from blueprint.ir import ops
from blueprint.ir.declarations import Claim
from blueprint.ir.graph import Value, walk
from blueprint.ir.patterns import end_of, relation_read
from blueprint.ir.program import Program
from blueprint.proofs.equivariance import prove_equivariance
from blueprint.proofs.findings import Break, operand

# Whose frame an edge's tangent is written in. A node's is "i", and zeros have none.
Frame = Literal["i", "j"] | None

_NORM = "use their norm"
_TRANSPORT = "write transport(v_j) for a neighbour's tangent"


def reason_for(value: Value) -> str:
    op = value.op
    if isinstance(op, m.Measure) and op.is_intrinsic:
        return "areas, lengths and angles follow from the edge lengths alone"
    if isinstance(op, m.Measure):
        return "a normal turns with the mesh, and its sign in a mirror is tracked"
    if isinstance(op, m.Harmonic) and value.rep == TANGENT:
        return "a direction turns against i's frame, as every tangent does"
    if isinstance(op, m.Transport):
        return "transport undoes j's frame and applies i's"
    if isinstance(op, m.AreaMean):
        return "a mean by area ignores the order of the vertices"
    return ""


def _frame(value: Value, frames: dict[Value, Frame]) -> Frame:
    if value.rep.group != "gauge" or isinstance(value.op, ops.Zeros):
        return None
    if end := end_of(value):
        return frames[value.args[0]] and end
    given = [frames[arg] for arg in value.args if arg.rep.group == "gauge"]
    if given and not any(given):
        return None
    stays_on_edges = value.place == "edge" and not isinstance(value.op, m.Transport)
    return "j" if stays_on_edges and "j" in given and "i" not in given else "i"


def _frame_fault(value: Value, frames: dict[Value, Frame]) -> tuple[str, str] | None:
    ends = [frames[arg] for arg in value.args]
    if value.op.differentiates and value.rep.group == "gauge" and not ends[1]:
        return "varies a tangent that is 0, and so has no frame", "differentiate by an input"
    if not any(ends):
        return None
    if value.is_structure:
        return "compares tangents of different vertices, each in its own frame", _NORM
    if isinstance(value.op, ops.OnReversed):
        return "turns the edges round, and their tangents stay in the frames of the old ends", _NORM
    if value.place == "sample" and any(frames[x] and x.place == "node" for x in value.args):
        return (
            "pools tangents, and each vertex has a frame of its own",
            "pool an invariant, such as norm(v) or dot(v, w)",
        )
    if isinstance(value.op, m.Transport):
        if ends[1] == "j":
            return None
        return "moves a tangent that is in i's frame already", f"write {operand(value)} alone"
    if "j" in ends and "i" in ends:
        return "combines a tangent in j's frame with one in i's", _TRANSPORT
    if "j" in ends and (value.place != "edge" or relation_read(value)):
        return "takes the neighbours' tangents, each in its own frame, as if in i's", _TRANSPORT
    return None


def prove_gauge(program: Program, claim: Claim) -> Iterator[Break]:
    """A renumbering turns the default frames, so `permutation` needs this too."""
    frames: dict[Value, Frame] = {}
    for value in program.values:
        frames[value] = _frame(value, frames)
        if fault := _frame_fault(value, frames):
            yield Break(claim, value, *fault)
    yield from prove_equivariance(program, claim, FRAME_TURNS)


def prove_frames_stay(program: Program, claim: Claim, pos: Value) -> Iterator[Break]:
    """A default frame moves with `pos`, and in another way under another numbering."""
    for value in (x for x in program.values if x.op.differentiates and x.args[1] is pos):
        if any(
            isinstance(x.op, ops.Input) and x.rep.group == "gauge" for x in walk([value.args[0]])
        ):
            reason = "holds a tangent input still in a frame that points to a numbered neighbour"
            yield Break(claim, value, reason, "pass it as a `vector`, or claim `gauge` alone")


def prove_isometry(program: Program, claim: Claim, pos: Value) -> Iterator[Break]:
    advice = "use length, area, curvature, cotan or direction, or claim E(3) in place of isometry"
    for value in program.values:
        if isinstance(value.op, m.Measure) and value.op.is_intrinsic:
            continue
        if isinstance(value.op, m.Measure):
            yield Break(claim, value, "turns when the mesh bends", advice)
        elif pos in value.args:
            yield Break(claim, value, "reads pos, which changes when the mesh bends", advice)
