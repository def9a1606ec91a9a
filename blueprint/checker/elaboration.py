"""From a spec to typed IR: names, widths and sites. Nothing here judges symmetry."""

from __future__ import annotations

from blueprint.checker.boundary import arguments, read_inputs, write_outputs
from blueprint.checker.definitions import expand
from blueprint.checker.faults import Faults
from blueprint.checker.layers import run_layers
from blueprint.checker.signature import Signature
from blueprint.checker.state import State
from blueprint.frontend.diagnostics import Refusal
from blueprint.ir import ops
from blueprint.ir.graph import walk
from blueprint.ir.program import Program


def _enter(signature: Signature) -> None:
    faults, document = Faults(), signature.document
    with faults.caught(document.key_span(("inputs",))):
        signature.domain.layout = signature.domain.enter(signature.inputs)
    with faults.caught(document.key_span(("layers",))):
        if signature.spec.layers is None:
            advice = "only `verify` with a model of your own can do without"
            raise Refusal("the key `layers` is missing", advice, "schema")
    faults.stop_on_errors()


def elaborate(signature: Signature) -> tuple[State, Program]:
    """What was refused is in the state's faults. Raises `SpecError` only if it can't go on."""
    _enter(signature)
    state = State(signature, expand)
    read_inputs(state)
    run_layers(state, state.frame, signature.spec.layers or ())
    outputs = write_outputs(state)
    # A model is called in the same way whichever branches its flags choose.
    reached = walk([*outputs.values(), *state.switched_off])
    used = (x.op.parameter for x in reached if isinstance(x.op, ops.Argument))
    described = signature.spec.description is not None
    return state, Program(
        signature.name,
        signature.document.values["description",].value if described else "",
        arguments(signature, used),
        outputs,
        tuple(state.stages),
        state.labels,
        state.weights.modules,
        state.weights.unnamed,
        state.weights.switched_off(),
        supplied=signature.supplied,
    )
