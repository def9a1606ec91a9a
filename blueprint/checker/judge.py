"""From a spec to its typed IR and its verdict."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from blueprint.checker.boundary import arguments, read_inputs, write_outputs
from blueprint.checker.faults import Faults
from blueprint.checker.layers import run_layers
from blueprint.checker.report import Guarantee, Report, Status
from blueprint.checker.signature import Overrides, Signature, read_signature
from blueprint.checker.state import State
from blueprint.frontend.diagnostics import Diagnostic, Refusal, SpecError
from blueprint.frontend.spec import SpecLike
from blueprint.ir import primitives as p
from blueprint.ir.graph import Value, walk
from blueprint.ir.program import Claim, Program
from blueprint.proofs.findings import Break, Condition, Finding
from blueprint.proofs.residues import near_cancellations
from blueprint.proofs.ties import near_ties


def lower(signature: Signature) -> tuple[State, Program]:
    """Names, widths and sites. What was refused is in the state's faults."""
    faults, document = Faults(), signature.document
    with faults.caught(document.key_span(("inputs",))):
        signature.domain.layout = signature.domain.enter(signature.inputs)
    with faults.caught(document.key_span(("layers",))):
        if signature.spec.layers is None:
            advice = "only `verify` with a model of your own can do without"
            raise Refusal("the key `layers` is missing", advice, "schema")
    faults.stop_on_errors()
    state = State(signature)
    read_inputs(state)
    run_layers(state, signature.spec.layers or ())
    outputs = write_outputs(state)
    # A model is called in the same way whichever branches its flags choose.
    reached = walk([*outputs.values(), *state.switched_off])
    used = (x["name"] for x in reached if x.op is p.ARGUMENT)
    described = signature.spec.description is not None
    description = document.values["description",].value if described else ""
    parameters, stages = arguments(signature, used), tuple(state.stages)
    program = Program(signature.name, description, parameters, outputs, stages, state.labels)
    weights = state.weights
    return state, replace(program, unnamed=weights.unnamed, switched_off=weights.switched_off())


def _symmetry_error(found: Break) -> Diagnostic:
    origin = found.value.origin
    span, what = (origin.span, origin.what) if origin else (found.claim.span, "the model")
    message = f"{what if what[0].isalpha() else f'`{what}`'} breaks {found.claim}"
    return Diagnostic("symmetry", message, span, found.reason, found.help, str(found.claim))


def _guarantee(claim: Claim, findings: Sequence[Finding], ties: Sequence[str]) -> Guarantee:
    own = [x for x in findings if isinstance(x, Condition) and x.claim == claim]
    conditions = list(dict.fromkeys([*(x.text for x in own), *ties]))
    status: Status = "conditional" if conditions else "exact"
    return Guarantee(
        claim, "approximate" if any(x.approximate for x in own) else status, conditions
    )


def _warn_of_unused(state: State, live: set[Value]) -> None:
    for (name, span), values in state.definitions.items():
        if live.isdisjoint(values):
            message, advice = f"`{name}` is unused", "no output depends on it"
            if name == "alpha":
                message = "this attention weighs nothing that an output depends on"
                advice = "it weighs `message`, or a bare `pool: sum` of `h`, which `let` may name"
            state.faults.add(Diagnostic("name", message, span, help=advice, severity="warning"))


def judge(spec: SpecLike, params: Overrides = None, unchecked: bool = False) -> Report:
    """Raises `SpecError`, but not for symmetry errors if `unchecked`."""
    signature = read_signature(spec, params)
    state, program = lower(signature)
    faults, domain = state.faults, signature.domain
    if faults.errors:
        # Whatever a refused formula read was meant to be used, so it is held to the claims too.
        pending = {str(n): x for n, x in enumerate(state.read_by_refused)}
        program = replace(program, outputs={**program.outputs, **pending})
    findings: list[Finding] = []
    with faults.caught(state.document.span(("symmetry",))):
        findings = list(domain.prove(program))
    well_typed = not faults.errors
    breaks = [found for found in findings if isinstance(found, Break)]
    for found in breaks:
        faults.add(_symmetry_error(found))
    if not well_typed:
        raise SpecError(faults.all)
    live = set(program.values)
    _warn_of_unused(state, live | set(walk(state.switched_off)))
    if not unchecked:
        faults.stop_on_errors()
    ties = [*near_ties(program), *near_cancellations(program)]
    broken = {found.claim for found in breaks}
    guarantees = [_guarantee(x, findings, ties) for x in domain.claims if x not in broken]
    spans = {x.origin.span for x in live if x.origin}
    notes = [note for note in state.notes if note.span in spans]
    return Report(signature, program, guarantees, faults.all, notes)
