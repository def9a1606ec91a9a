"""All of a spec but its layers: its domain, claims, inputs, outputs and modules."""

from __future__ import annotations

import builtins
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from blueprint.checker.evaluator import Evaluator
from blueprint.checker.faults import Faults
from blueprint.checker.files import File, read_file
from blueprint.checker.groups import read_groups
from blueprint.checker.names import check_name, check_python_name, check_weights_name, class_name
from blueprint.checker.params import Params
from blueprint.checker.sets import read_ends, read_sets
from blueprint.checker.types import UNCOUNTED, as_written_call, only_count, read_type
from blueprint.domains import DOMAIN_NAMES, domain_class
from blueprint.domains.base import Domain
from blueprint.frontend.diagnostics import Refusal, suggest
from blueprint.frontend.spec import Spec, SpecLike, as_spec
from blueprint.frontend.spec.reader import Document
from blueprint.frontend.syntax.parser import parse_declaration, parse_formula, parse_function_type
from blueprint.frontend.syntax.text import Text
from blueprint.frontend.syntax.tree import Apply, Expr
from blueprint.ir.declarations import OWN, PAIRS, Claim, Field, Supplied
from blueprint.library.table import parameters_of

Overrides = Mapping[str, Any] | None


@dataclass(frozen=True)
class Signature:
    spec: Spec
    document: Document
    name: str
    file: File  # holds the params and the definitions
    domain: Domain  # holds the claims and the further node sets
    inputs: tuple[Field, ...]
    outputs: tuple[Field, ...]
    supplied: tuple[Supplied, ...]

    @property
    def params(self) -> Params:
        return self.file.params


def _read_domain(evaluator: Evaluator, text: Text) -> Domain:
    call = as_written_call(parse_formula(text), "graph")
    name = call.function.name
    if name not in DOMAIN_NAMES:
        advice = suggest(name, DOMAIN_NAMES, f"the domains are {', '.join(DOMAIN_NAMES)}")
        raise Refusal(f"unknown domain `{name}`", advice, "name")
    args, keywords = evaluator.bind(parameters_of(domain_class(name)), call)
    return domain_class(name)(*args, **keywords)


def _claim(evaluator: Evaluator, call: Apply, text: Text, tolerance: float | None) -> Claim:
    name = call.function.name
    if name in ("O", "SO") and len(call.args) == 2 and not call.keywords:
        signature = ",".join(str(evaluator.count(x)) for x in call.args)
        return Claim(f"{name}({signature})", text.span, None, tolerance)
    return Claim(name, text.span, only_count(evaluator, call), tolerance)


def _read_claims(
    evaluator: Evaluator, domain: Domain, spec: Spec, document: Document, faults: Faults
) -> None:
    listed = isinstance(spec.symmetry, list)
    paths = [("symmetry", n) for n in range(len(spec.symmetry))] if listed else [("symmetry",)]
    texts = [document.values[path] for path in paths]
    for text, following in pairwise(texts):
        if text.value.count("(") > text.value.count(")") and following.value.endswith(")"):
            advice = f'put it in quotes: "{text.value},{following.value}"'
            faults.add(
                Refusal("YAML splits this claim at its comma", advice, "syntax").at(text.span)
            )
            return
    for text in texts:
        if text.value.lower() == "none" and len(paths) == 1:
            continue
        with faults.caught(text.span):
            written = parse_declaration(text)
            call = as_written_call(written.subject, "permutation")
            tolerance = evaluator.number(written.within) if written.within else None
            if written.per or (tolerance is not None and not 0 < tolerance < 1):
                raise Refusal("a claim may end only in `within` and a tolerance between 0 and 1")
            claim = _claim(evaluator, call, text, tolerance)
            domain.claims = tuple(dict.fromkeys((*domain.claims, *domain.accept(claim))))
            domain.check_space()


def _on_site(domain: Domain, document: Document, field: Field, per: Expr) -> Field:
    site = as_written_call(per, "per sample")
    name = site.function.name
    is_declared = name in domain.sets or document.data["inputs"].get(name, "").startswith("edges")
    if name == "pair" and not is_declared:
        return replace(field, per=PAIRS, ends=read_ends(domain, site))
    if isinstance(per, Apply):
        raise Refusal("a site goes by its name alone", f"write `per {name}`", "syntax", per.span)
    return replace(field, per="edges" if name == "edge" else name)


def _read_field(
    evaluator: Evaluator, domain: Domain, document: Document, key: str, name: str
) -> Field:
    text = document.values[key, name]
    written = parse_declaration(text)
    field = replace(read_type(evaluator, domain, written.subject), name=name, span=text.span)
    if written.within:
        raise Refusal("`within` belongs to a claim, not to a type", kind="syntax")
    if written.per:
        field = _on_site(domain, document, field, written.per)
    if field.kind in UNCOUNTED and (key == "outputs" or field.per != OWN):
        raise Refusal(f"`{field.kind}` can only be an input, written on its own")
    if field.per == PAIRS and (key == "inputs" or field.kind != "scalar"):
        raise Refusal("only an output of scalars can be `per pair`", "list the pairs as `edges`")
    return field


def _read_fields(
    evaluator: Evaluator, domain: Domain, document: Document, key: str, faults: Faults
) -> tuple[Field, ...]:
    fields = []
    structure = [*domain.all_structure, *domain.last_arguments]
    taken = {argument.name for argument in structure} | {"edges"} if key == "inputs" else ()
    for name in document.data[key]:
        with faults.caught(document.key_span((key, name))):
            if check_python_name(name) in taken:
                advice = "it is supplied without being declared; rename this input, or remove it"
                raise Refusal(f"`{name}` is part of a {domain.name}'s structure", advice, "name")
            if key == "inputs" and name in evaluator.params:
                raise Refusal(f"`{name}` is both a param and an input", "rename one", "name")
        with faults.caught(document.span((key, name))):
            fields.append(_read_field(evaluator, domain, document, key, name))
    return tuple(fields)


def _read_modules(file: File, domain: Domain, faults: Faults) -> tuple[Supplied, ...]:
    supplied, document = [], file.document
    for name in document.data.get("modules") or ():
        span = document.key_span(("modules", name))
        with faults.caught(span):
            check_weights_name(check_name(name))
            if hasattr(builtins, name):
                raise Refusal(f"`{name}` is taken in Python", "rename the module", "name")
            if name in file.definitions or name in file.params:
                raise Refusal(f"the module `{name}` has a definition's or param's name", "", "name")
            sides = parse_function_type(document.values["modules", name])
            types = [read_type(Evaluator(file.params), domain, side) for side in sides]
            if found := next((x for x in types if x.kind != "scalar"), None):
                advice = "nothing is known of how it would treat a vector"
                message = f"a module takes and gives scalars, not {found.type_name}"
                raise Refusal(message, advice, span=found.span)
            supplied.append(Supplied(name, types[0].count or 1, types[1].count or 1, span))
    return tuple(supplied)


def read_signature(spec: SpecLike, params: Overrides = None) -> Signature:
    """Raises `SpecError`."""
    faults = Faults()
    spec, document = as_spec(spec).located()
    file = read_file(spec, document, params or {}, faults)
    evaluator = Evaluator(file.params)
    name, domain = "", None
    with faults.caught(document.span(("name",))):
        written = None if spec.name is None else document.values["name",].value
        name = class_name(written, document.source.name)
    with faults.caught(document.span(("domain",))):
        domain = _read_domain(evaluator, document.values["domain",])
    if domain is None:
        faults.stop_on_errors()
    assert domain is not None
    domain.adopt_sets(read_sets(evaluator, document, faults))
    domain.groups = read_groups(evaluator, domain, document, faults)
    _read_claims(evaluator, domain, spec, document, faults)
    with faults.caught(document.span(("symmetry",))):
        domain.finite_group = domain.claimed_group()
    inputs = _read_fields(evaluator, domain, document, "inputs", faults)
    outputs = _read_fields(evaluator, domain, document, "outputs", faults)
    supplied = _read_modules(file, domain, faults)
    with faults.caught(document.key_span(("outputs",))):
        if not spec.outputs:
            raise Refusal("a model needs an output", "name a field and its type", "schema")
    faults.stop_on_errors()
    return Signature(spec, document, name, file, domain, inputs, outputs, supplied)
