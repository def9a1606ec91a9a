"""Elaborating and proving, with all that was learned on the way, even from a refused spec."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from blueprint.checker.elaboration import elaborate
from blueprint.checker.empty_claims import empty_claims
from blueprint.checker.guarantees import Guarantee, guarantees_of, symmetry_error
from blueprint.checker.signature import Overrides, Signature, read_signature
from blueprint.checker.state import Note, State
from blueprint.compiling import compiling
from blueprint.frontend.diagnostics import Diagnostic, Span, SpecError
from blueprint.frontend.spec.model import SpecLike
from blueprint.ir import ops
from blueprint.ir.bundles import parts_of
from blueprint.ir.declarations import Claim
from blueprint.ir.graph import Value, walk
from blueprint.ir.program import Program
from blueprint.proofs.findings import Break, Finding
from blueprint.proofs.residues import Residues


@dataclass(frozen=True, repr=False)
class Model:
    """A well-typed spec. `diagnostics` has warnings, and any symmetry errors."""

    signature: Signature
    program: Program
    guarantees: list[Guarantee]
    diagnostics: list[Diagnostic]
    notes: list[Note]
    residues: Residues

    @property
    def name(self) -> str:
        return self.program.name

    @property
    def ok(self) -> bool:
        return all(diagnostic.severity != "error" for diagnostic in self.diagnostics)

    @property
    def parameters(self) -> int:
        layers = (x.op for x in self.program.values if isinstance(x.op, ops.Submodule))
        return sum({op.path: op.module.size for op in layers}.values())


@dataclass(frozen=True)
class Analysis:
    """`model` is None unless the spec is well typed, and `signature` unless its layers were read.

    A `repeat` is described by its first round, and a definition by its first call.
    """

    diagnostics: list[Diagnostic]
    model: Model | None = None
    terms: Mapping[Span, Value] = field(default_factory=dict)  # each with its type and site
    uses: Mapping[Span, Span] = field(default_factory=dict)  # from a name to its definition
    signature: Signature | None = None
    assigned: Mapping[tuple[str, Span], list[Value]] = field(default_factory=dict)  # by round

    @property
    def values(self) -> list[Value]:
        """All that a term or a field has been."""
        return [*self.terms.values(), *(x for own in self.assigned.values() for x in own)]


def _warn_of_unused(state: State, live: set[Value]) -> None:
    for (name, span), values in state.definitions.items():
        if live.isdisjoint(part for x in values for part in parts_of(x)):
            message, advice = f"`{name}` is unused", "no output depends on it"
            if name == "alpha":
                message = "this attention weighs nothing that an output depends on"
                advice = "it weighs `message`, or a bare `pool: sum` of `h`, which `let` may name"
            state.faults.add(Diagnostic("name", message, span, help=advice, severity="warning"))


def _model(state: State, program: Program, findings: Sequence[Finding]) -> Model:
    live = set(program.values)
    _warn_of_unused(state, live.union(walk([*state.switched_off, *state.read_through])))
    for warning in empty_claims(state.signature, program):
        state.faults.add(warning)
    residues = Residues(program)
    guarantees = guarantees_of(program, state.domain.claims, findings, residues)
    spans = {x.origin.span for x in live if x.origin} if state.notes else set()
    notes = [note for note in state.notes if note.term in spans]
    return Model(state.signature, program, guarantees, state.faults.all, notes, residues)


def _defer_to_breaks(state: State, breaks: Sequence[Break]) -> None:
    """An output may have components only because of a break, and then it is rightly declared."""
    for output in state.signature.outputs:
        x = state.level.fields.get(output.name)
        if x is None or output.parts or not x.rep.has_components:
            continue
        if x.rep.plain == state.domain.declared_type(output).rep.plain:
            continue
        sources = set(walk([x]))
        if cause := next((found for found in breaks if found.value in sources), None):
            error = symmetry_error(cause)
            advice = f"the error on line {error.line} may be the cause, so mend that first"
            state.faults.advise(output.span, advice)


def _proved(state: State, program: Program) -> Model | None:
    faults = state.faults
    if faults.errors:
        # Whatever a refused formula read was meant to be used, so it is held to the claims too.
        read = (part for x in state.read_by_refused for part in parts_of(x))
        pending = {str(n): x for n, x in enumerate(read)}
        program = replace(program, outputs={**program.outputs, **pending})
    findings: list[Finding] = []
    with faults.caught(state.document.span(("symmetry",))):
        findings = list(state.domain.prove(program))
    is_well_typed = not faults.errors
    breaks = [found for found in findings if isinstance(found, Break)]
    if breaks and not is_well_typed:
        _defer_to_breaks(state, breaks)
    for found in breaks:
        faults.add(symmetry_error(found))
    return _model(state, program, findings) if is_well_typed else None


def _without_echoes(diagnostics: list[Diagnostic], claims: Sequence[Claim]) -> list[Diagnostic]:
    """`C8 within 0.1` also claims C4, which nobody wrote. A term that breaks both is shown once."""
    implied = {
        str(written): str(exact)
        for written in claims
        for exact in claims
        if exact.span == written.span and written.tolerance and not exact.tolerance
    }
    errors = (x for x in diagnostics if x.severity == "error")
    echoes = {(implied[x.symmetry], x.span, x.calls) for x in errors if x.symmetry in implied}
    return [x for x in diagnostics if (x.symmetry, x.span, x.calls) not in echoes]


def analyse(spec: SpecLike, params: Overrides = None) -> Analysis:
    """It reports what is wrong with a spec, and never raises `SpecError`."""
    try:
        with compiling():
            state, program = elaborate(read_signature(spec, params))
            model = _proved(state, program)
    except SpecError as error:
        return Analysis(error.diagnostics)
    diagnostics = _without_echoes(state.faults.all, state.domain.claims)
    return Analysis(diagnostics, model, state.terms, state.uses, state.signature, state.definitions)
