"""A model's inputs, outputs and arguments."""

from __future__ import annotations

from collections.abc import Iterable

from blueprint.checker.faults import AlreadyReported
from blueprint.checker.neighbors import without_loops
from blueprint.checker.signature import Signature
from blueprint.checker.stand_ins import names_in_data
from blueprint.checker.state import Note, State
from blueprint.domains.base import Domain
from blueprint.domains.layout import argument
from blueprint.frontend.diagnostics import Refusal, suggest
from blueprint.ir import build, ops
from blueprint.ir.declarations import Argument, Field
from blueprint.ir.graph import Originating, Value
from blueprint.ir.origins import Origin

_BATCHING = 'in a Data, store {0} as {0}_index: a Batch shifts only names with "index" in them'


def _site(domain: Domain, field: Field) -> Value:
    layout = domain.layout
    listed = {name: x for name, x in layout.edge_sets.items() if isinstance(x.op, ops.GivenEdges)}
    sites = {"node": layout.nodes, "sample": layout.samples} | listed
    if field.per == "edges" and "edges" not in listed:
        raise Refusal(f"on a {domain.name} the caller lists no edges, so nothing is `per edge`")
    if field.per not in sites:
        spelling = "sample" if field.per in ("graph", "set", "batch") else field.per
        advice = suggest(spelling, sites, f"it can be per {', '.join(sites)}")
        raise Refusal(f"unknown site `{field.per}`", advice, "name")
    return sites[field.per]


def read_inputs(state: State) -> None:
    domain, layout = state.domain, state.domain.layout
    for field in sorted(state.signature.inputs, key=lambda field: field.kind != "edges"):
        value = None
        with state.faults.caught(field.span), Originating(Origin(field.span, field.name, 0)):
            if field.kind != "edges":
                value = layout.read(
                    field, domain.type_of(field.kind, field.count), _site(domain, field)
                )
            elif field.name in ("node", "sample", "edge"):
                raise Refusal(f"an edge set can't be called `{field.name}`", kind="name")
            else:
                value = ops.GivenEdges(field.name)(argument(field.name), layout.nodes)
                layout.edge_sets[field.name] = value
                if "index" not in field.name:
                    state.notes[Note(field.span, _BATCHING.format(field.name))] = None
        if field.kind != "edges":
            state.level.fields[field.name] = value
        state.define(field.name, state.document.key_span(("inputs", field.name)), value)


def _check_type(domain: Domain, field: Field, x: Value) -> None:
    """Parity, and position against vector, matter only under a claim: `proofs` judge those."""
    wanted = domain.type_of(field.kind, field.count)
    domain.check_output(field, x)
    if (x.rep.plain, x.categories, x.width) != (wanted.rep.plain, wanted.categories, wanted.width):
        advice = f"declare it as {x.tensor}"
        if x.rep.plain == wanted.rep.plain and not (x.categories or wanted.categories):
            advice += f", or end with linear({field.name}, {wanted.width})"
        elif wanted.rep.group == "space" and not x.rep.has_components:
            advice = f"make it from vectors, as in sum(w * (pos_j - pos_i)) or grad; or {advice}"
        raise Refusal(f"`{field.name}` is {x.tensor}, but is declared {field.type_name}", advice)


def _output(state: State, field: Field) -> Value:
    fields, site = state.level.fields, _site(state.domain, field)
    if field.name not in fields and not state.lost:
        advice = suggest(field.name, fields, f"the fields at the end are {', '.join(fields)}")
        raise Refusal(f"no layer leaves a field `{field.name}`", advice, "name")
    x = fields.get(field.name)
    if x is None:
        raise AlreadyReported
    state.read_by_refused.append(x)
    _check_type(state.domain, field, x)
    x = without_loops(x) if x.site else build.to_site(x, site)
    place = field.per if field.per in ("node", "sample") else "edge"
    if x.place != place:
        advice = f"declare it per {x.place}"
        if x.place == "node" and field.per == "sample":
            advice = "add a layer such as `- pool: mean`, or leave out `per sample`"
        elif x.place == "edge" and field.per == "node":
            advice = f"aggregate it, as in sum(...), or {advice}"
        message = f"`{field.name}` is per {x.place}, but is declared per {place}"
        raise Refusal(message, advice)
    if x.place == "edge" and x.site is not site:
        raise Refusal(
            f"`{field.name}` is not on the edge set `{field.per}`",
            "an output per edge must be computed under `neighbors` that the caller lists",
        )
    return state.domain.layout.write(field, state.domain.type_of(field.kind, field.count), x)


def write_outputs(state: State) -> dict[str, Value]:
    outputs = {}
    for field in state.signature.outputs:
        origin = Origin(field.span, f"the output {field.name}", len(state.stages) + 1)
        with state.faults.caught(field.span), Originating(origin):
            outputs[field.name] = _output(state, field)
            state.labels[outputs[field.name]] = field.name
    return outputs


def arguments(signature: Signature, used: Iterable[str] | None = None) -> tuple[Argument, ...]:
    """The parameters of `forward`, in order. `used` names those that an output depends on."""
    inputs = signature.inputs
    on_nodes = [x for x in inputs if x.per == "node" and x.kind != "edges"]

    def declared(field: Field) -> Argument:
        return Argument(field.name, in_data=names_in_data(signature, field), field=field)

    names = None if used is None else set(used)
    structure = [
        x
        for x in signature.domain.structure
        if not x.only_if_used or (not x.optional if names is None else x.name in names)
    ]
    return (
        *map(declared, on_nodes),
        *(x for x in structure if not x.optional),
        *(declared(x) for x in inputs if x not in on_nodes),
        *(x for x in structure if x.optional),
    )
