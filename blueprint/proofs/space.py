"""The space groups: translations here, and rotations and mirrors by the general proof."""

from __future__ import annotations

from collections.abc import Iterator

from blueprint.groups.orthogonal import BOOSTS, MIRRORS, ROTATIONS
from blueprint.groups.representations import SCALAR, Generator
from blueprint.ir import ops
from blueprint.ir import pointwise as pw
from blueprint.ir.declarations import Claim
from blueprint.ir.graph import Value
from blueprint.ir.ops.constants import is_zero
from blueprint.ir.patterns import aggregator, relation_read
from blueprint.ir.program import Program
from blueprint.proofs import advice
from blueprint.proofs.equivariance import breaking
from blueprint.proofs.findings import Break, Condition, Fault

TRANSLATING = ("E", "SE", "T")
LORENTZ = ("O(1,3)", "SO(1,3)")
ROTATING = ("E", "SE", "O", "SO", *LORENTZ)
MIRRORING = ("E", "O", "O(1,3)")


def space_generators(claim: Claim) -> frozenset[Generator]:
    kinds = ((ROTATING, ROTATIONS), (MIRRORING, MIRRORS), (LORENTZ, BOOSTS))
    return frozenset(x for names, generators in kinds if claim.name in names for x in generators)


def keeps_translation(value: Value) -> bool:
    """Whether the value moves with the positions just if its type says so."""
    op, moving = value.op, [arg.affine for arg in value.args]
    if not any(moving) or op.relative or (op is pw.SUB and moving[0]):
        return True
    if not value.affine:
        return False
    if aggregator(value) in ("mean", "first", "last"):
        relation = value.args[1].relation
        is_whole_set = relation.is_membership or isinstance(value.args[1].op, ops.CrossPairs)
        return is_whole_set or relation.has_loops
    if op is pw.ADD:
        return not all(moving)
    if op is pw.WHERE:
        return not moving[0]
    if op is pw.DETACH or isinstance(op, ops.Concat | ops.Flatten | ops.Join):
        return True
    return op.copies and not any(moving[1:])


def conditions_on_centres(program: Program, claim: Claim) -> Iterator[Condition]:
    """With several sets, one may be empty in a sample. Its mean is then 0, which doesn't move."""
    if claim.name not in TRANSLATING:
        return
    for value in program.values:
        edges = relation_read(value)
        if not value.affine or edges is None:
            continue
        nodes = edges.relation.source.node_set
        is_whole_set = value.place == "sample" or isinstance(edges.op, ops.CrossPairs)
        if is_whole_set and "fixed" not in nodes.kinds:
            yield Condition(claim, f"every sample has a node of the set `{nodes.name}`")


def _term_break(steps: list[Value], claim: Claim, anchor: str) -> Break | None:
    """What one written term breaks, with a single fix for every part that it breaks."""
    moved = None
    if claim.name in TRANSLATING:
        moved = next((x for x in steps if not keeps_translation(x)), None)
    if claim.name in ROTATING and (turned := breaking(steps, ROTATIONS)):
        return Break(claim, turned[0], *advice.on_rotation(turned[0], moved, anchor))
    if claim.name in LORENTZ and (boosted := breaking(steps, BOOSTS)):
        return Break(claim, boosted[0], *advice.ON_BOOST)
    if moved:
        return Break(claim, moved, *advice.on_translation(moved, anchor))
    if claim.name in MIRRORING and (flipped := breaking(steps, MIRRORS)):
        return Break(claim, flipped[0], *advice.on_mirror(flipped[0], claim))
    return None


def _output_fault(op: ops.Output, x: Value, claim: Claim, anchor: str) -> Fault | None:
    if claim.name in TRANSLATING and op.declared.affine != x.affine:
        return advice.on_moving_output(op.field, x, anchor)
    if claim.name in MIRRORING and op.declared.rep.flips != x.rep.flips and not is_zero(x):
        return advice.on_mirrored_output(op.field, x, claim)
    return None


def prove_space(program: Program, claim: Claim) -> Iterator[Break]:
    inputs = (x for x in program.values if isinstance(x.op, ops.Input) and x.place == "node")
    anchor = next((program.labels.get(x, "pos") for x in inputs if x.affine), "pos")
    terms: dict[int, list[Value]] = {}
    for value in program.values:
        if value.rep is not SCALAR or any(x.rep is not SCALAR for x in value.args):
            terms.setdefault(id(value.origin or value), []).append(value)
    breaks = [found for steps in terms.values() if (found := _term_break(steps, claim, anchor))]
    yield from breaks
    broken = {found.value for found in breaks}
    for value in program.values:
        # Past a break, a type no longer says what was meant.
        if not broken.isdisjoint(value.args):
            broken.add(value)
        elif isinstance(value.op, ops.Output):
            fault = _output_fault(value.op, value.args[0], claim, anchor)
            if fault:
                yield Break(claim, value, *fault)
