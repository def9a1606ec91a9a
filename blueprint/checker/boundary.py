"""A model's inputs, outputs and arguments."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import accumulate

from blueprint.checker.faults import AlreadyReported
from blueprint.checker.neighbors import Neighborhood
from blueprint.checker.signature import Signature
from blueprint.checker.stand_ins import names_in_data, store_of
from blueprint.checker.state import Note, State
from blueprint.domains.base import Domain
from blueprint.domains.layout import argument, further_nodes, has_given_sets
from blueprint.frontend.diagnostics import Refusal, suggest
from blueprint.ir import build, ops
from blueprint.ir.bundles import parts_of, retyped
from blueprint.ir.declarations import OWN, PAIRS, Argument, Field
from blueprint.ir.graph import Originating, Tensor, Value
from blueprint.ir.origins import Origin
from blueprint.library.table import where_it_lies

_BATCHING = 'in a Data, store {0} as {0}_index: a Batch shifts only names with "index" in them'


def _site(state: State, field: Field) -> Value:
    domain, layout = state.domain, state.domain.layout
    listed = {name: x for name, x in layout.edge_sets.items() if isinstance(x.op, ops.GivenEdges)}
    sites = {OWN: layout.nodes, "sample": layout.samples} | listed
    if field.per in domain.sets:
        return state.node_set(field.per, state.level)
    if field.per == "edges" and "edges" not in listed:
        advice = "an output can be `per pair`, a table of receivers by senders"
        message = f"on a {domain.name} the caller lists no edges, so nothing is `per edge`"
        raise Refusal(message, advice)
    if field.per not in sites:
        known = [*sites, *domain.sets]
        spelling = "sample" if field.per in ("graph", "set", "batch") else field.per
        advice = suggest(spelling, known, f"it can be per {', '.join(known)}")
        raise Refusal(f"unknown site `{field.per}`", advice, "name")
    return sites[field.per]


def _listed_edges(state: State, field: Field) -> Value:
    if field.name in (OWN, "sample", "edge", *state.domain.sets):
        raise Refusal(f"an edge set can't be called `{field.name}`", kind="name")
    source, target = (state.node_set(name, state.level) for name in field.ends)
    if "index" not in field.name and not has_given_sets(state.domain.sets):
        state.notes[Note(field.span, _BATCHING.format(field.name), field.span)] = None
    if source is target:
        return ops.GivenEdges(field.name)(argument(field.name), source)
    return ops.GivenBetween(field.name)(argument(field.name), source, target)


def _input(state: State, field: Field) -> Value:
    site = _site(state, field)
    if isinstance(site.op, ops.Union):
        advice = "declare an input for each part, and `join` them"
        raise Refusal(f"`{field.per}` is a union, which has no tensor of its own", advice)
    layout, declared = state.domain.layout, state.domain.declared_type(field)
    if remark := state.domain.remark_on(field):
        state.notes[Note(field.span, remark, field.span)] = None
    if not field.parts:
        return layout.read(field, declared, site)
    *starts, total = accumulate((x.width * x.rep.size for x in declared.parts), initial=0)
    places = zip(declared.parts, starts, strict=True)
    return state.domain.bundle.of(layout.read(field, x, site, (n, total)) for x, n in places)


def read_inputs(state: State) -> None:
    layout, inputs = state.domain.layout, state.signature.inputs
    for name, declared in state.domain.sets.items():
        if not declared.parts:
            layout.node_sets[name] = further_nodes(declared, inputs, layout.samples)
    for field in sorted(inputs, key=lambda field: field.kind != "edges"):
        value = None
        with state.faults.caught(field.span), Originating(Origin(field.span, field.name, 0)):
            if field.kind == "edges":
                value = layout.edge_sets[field.name] = _listed_edges(state, field)
            else:
                value = _input(state, field)
        if field.kind != "edges":
            state.level.fields[field.name] = value
        state.define(field.name, state.document.key_span(("inputs", field.name)), value)


def _conversion(field: Field, x: Value, wanted: Tensor) -> str:
    """Advice on how to get the declared type from x, or "" if no one function is sure to do it."""
    if x.categories or wanted.categories:
        return ""
    part = next((part for part in x.tensor.parts if part.rep.plain == wanted.rep.plain), None)
    if part and not x.rep.parts:
        return f"end with linear({field.name}, {wanted.width})"
    if part and part.width == wanted.width:
        return f"take a part: only({field.name}, {field.type_name})"
    if part or x.tensor.kind == "regular":
        return f"end with linear({field.name}, {field.type_name})"
    if x.rep.has_length and not (x.affine or wanted.rep.has_components):
        return f"make it from invariants, such as norm({field.name})"
    return ""


def _check_type(domain: Domain, field: Field, x: Value) -> None:
    """Parity, and position against vector, matter only under a claim: `proofs` judge those."""
    wanted = domain.declared_type(field)
    domain.check_output(field, x)
    found = (x.rep.plain, x.categories, x.tensor.columns, x.width)
    if found != (wanted.rep.plain, wanted.categories, wanted.columns, wanted.width):
        advice = f"declare it as {x.tensor}"
        if conversion := _conversion(field, x, wanted):
            advice += f", or {conversion}"
        elif wanted.rep.group == "space" and not x.rep.has_components:
            advice = f"make it from vectors, as in sum(w * (pos_j - pos_i)) or grad; or {advice}"
        raise Refusal(f"`{field.name}` is {x.tensor}, but is declared {field.type_name}", advice)


def _flattened(domain: Domain, field: Field, x: Value) -> Value:
    """The declared parts, in their order. As elsewhere, `proofs` judge a wrong parity."""
    declared, bundle = domain.declared_type(field).parts, domain.bundle
    left = {} if x.affine or x.categories else bundle.by_type([x])
    wanted, parts = {bundle.key(part.rep) for part in declared}, []
    for part in declared:
        rep = bundle.key(part.rep)
        if rep not in left:
            rep = next((y for y in left.keys() - wanted if y.plain == rep.plain), rep)
        own = left.pop(rep, None)
        if own is None or own.width < part.width:
            break
        parts.append(retyped(build.channels(own, 0, part.width), part.rep))
        if own.width > part.width:
            left[rep] = build.channels(own, part.width, own.width)
    if left or len(parts) < len(declared):
        advice = f"declare it as {x.tensor}, or end with linear({field.name}, {field.type_name})"
        if not x.rep.has_components and any(part.rep.group == "space" for part in declared):
            advice = (
                "no `linear` turns scalars into its other parts. Make those from vectors, as in "
                f"sum(w * (pos_j - pos_i)); or declare it as {x.tensor}"
            )
        raise Refusal(f"`{field.name}` is {x.tensor}, but is declared {field.type_name}", advice)
    return ops.Flat()(*parts)


def _as_table(field: Field, x: Value) -> Value:
    if x.site is None or x.place != "edge":
        advice = "assign it from a value on edges, such as `alpha`"
        raise Refusal(f"`{field.name}` is {where_it_lies(x)}, but is declared per pair", advice)
    ends = (x.site.relation.source.node_set.name, x.site.relation.target.node_set.name)
    if ends != field.ends:
        advice = f"declare it per pair({', '.join(ends)})"
        raise Refusal(f"`{field.name}` is on edges from {ends[0]} to {ends[1]}", advice)
    return x


def _on_declared_site(state: State, field: Field, x: Value) -> Value:
    site = _site(state, field)
    is_on_other_set = x.place == "node" and field.per in state.domain.sets
    if x.site is None or (is_on_other_set and build.suits_any_set(x)):
        x = build.to_site(x, site)
    if x.place == "edge" and site.is_edge_set:
        x = Neighborhood(site).adopt("", x)
    declared = "edge" if site.is_edge_set else field.per
    if x.site_name != declared:
        advice = f"declare it per {x.site_name}"
        if x.place == "node" and field.per == "sample":
            advice = "add a layer such as `- pool: mean`, or leave out `per sample`"
        elif x.place == "edge" and field.per != "sample":
            advice = f"aggregate it, as in sum(...), or {advice}"
        message = f"`{field.name}` is per {x.site_name}, but is declared per {declared}"
        raise Refusal(message, advice)
    if x.place == "edge" and x.site is not site:
        raise Refusal(
            f"`{field.name}` is not on the edge set `{field.per}`",
            "an output per edge must be computed under `neighbors` that the caller lists; "
            "for any other, declare it `per pair`",
        )
    return x


def _output(state: State, field: Field) -> Value:
    fields = state.level.fields
    if field.per != PAIRS:
        _site(state, field)
    if field.name not in fields and not state.lost:
        advice = suggest(field.name, fields, f"the fields at the end are {', '.join(fields)}")
        raise Refusal(f"no layer leaves a field `{field.name}`", advice, "name")
    x = fields.get(field.name)
    if x is None:
        raise AlreadyReported
    state.read_by_refused.append(x)
    declared = state.domain.declared_type(field)
    if field.parts:
        for part in parts_of(x):
            state.domain.check_output(field, part)
        x = _flattened(state.domain, field, x)
        declared = x.tensor.on(None)
    else:
        _check_type(state.domain, field, x)
    x = _as_table(field, x) if field.per == PAIRS else _on_declared_site(state, field, x)
    return state.domain.layout.write(field, declared, x)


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
    inputs, domain = signature.inputs, signature.domain
    on_nodes = [x for x in inputs if x.per in (OWN, *domain.sets) and x.kind != "edges"]

    def declared(field: Field) -> Argument:
        in_data, store = names_in_data(signature, field), store_of(signature, field)
        return Argument(field.name, in_data=in_data, field=field, store=store)

    names = None if used is None else set(used)
    structure = [
        x
        for x in domain.all_structure
        if not x.only_if_used or (not x.optional if names is None else x.name in names)
    ]
    return (
        *map(declared, on_nodes),
        *(x for x in structure if not x.optional),
        *(declared(x) for x in inputs if x not in on_nodes),
        *(x for x in structure if x.optional),
        *domain.last_arguments,
    )
