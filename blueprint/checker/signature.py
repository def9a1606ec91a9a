"""All of a spec but its layers: params, domain, claims, inputs and outputs."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from blueprint.checker.evaluator import Constant, Evaluator
from blueprint.checker.faults import Faults, placed
from blueprint.checker.names import check_name, check_python_name, class_name
from blueprint.domains import DOMAIN_NAMES, domain_class
from blueprint.domains.base import Domain
from blueprint.frontend.diagnostics import Refusal, suggest
from blueprint.frontend.spec import Spec, SpecLike, as_spec
from blueprint.frontend.spec.reader import Document
from blueprint.frontend.syntax.parser import parse_declaration, parse_formula
from blueprint.frontend.syntax.text import Text
from blueprint.frontend.syntax.tree import Apply, Expr, as_call
from blueprint.ir.declarations import Claim, Field
from blueprint.library.table import parameters_of

Overrides = Mapping[str, Any] | None

_UNCOUNTED = ("edges", "cluster")


@dataclass(frozen=True)
class Signature:
    spec: Spec
    document: Document
    name: str
    params: Mapping[str, Constant | None]
    domain: Domain  # holds the claims
    inputs: tuple[Field, ...]
    outputs: tuple[Field, ...]


def _call(expr: Expr, example: str) -> Apply:
    call = as_call(expr)
    if call is None:
        raise Refusal(f"expected something like `{example}`", kind="syntax", span=expr.span)
    return call


def _only_count(evaluator: Evaluator, call: Apply) -> int | None:
    if call.keywords or len(call.args) > 1:
        raise Refusal(f"{call.function.name} takes one count at most", span=call.span)
    return evaluator.count(call.args[0]) if call.args else None


def read_type(evaluator: Evaluator, domain: Domain, expr: Expr) -> tuple[str, int | None]:
    """The kind and the count of `scalar(4)`."""
    call = _call(expr, "scalar(4)")
    kind, count = call.function.name, _only_count(evaluator, call)
    with placed(expr.span):
        kinds = (*domain.kinds, *domain.group_types)
        if kind not in kinds:
            advice = suggest(kind, kinds, f"its types are {', '.join(kinds)}")
            raise Refusal(f"`{kind}` is not a type on a {domain.name}", advice, "name")
        if kind == "category" and count is None:
            raise Refusal("a category needs its number of labels", "write category(n)")
        if kind in _UNCOUNTED and count is not None:
            raise Refusal(f"`{kind}` takes no count")
    return kind, count


def _override(name: str, given: Any) -> str:
    if isinstance(given, bool | str):
        return str(given)
    if isinstance(given, numbers.Integral) and abs(int(given)) < 10**18:
        return str(int(given))
    if isinstance(given, numbers.Real) and not isinstance(given, int) and math.isfinite(given):
        return repr(float(given))
    raise Refusal(f"the param `{name}` was set to something that is no usable number, flag or name")


def _read_params(
    spec: Spec, document: Document, overrides: Mapping[str, Any], faults: Faults
) -> dict[str, Constant | None]:
    declared = spec.params or {}
    for name in overrides.keys() - declared.keys():
        with faults.caught(document.key_span(("params",))):
            advice = suggest(str(name), declared, f"it has {', '.join(declared) or 'no params'}")
            raise Refusal(f"there is no param `{name}` to set", advice, "name")
    params: dict[str, Constant | None] = {}
    for name in declared:
        constant, text = None, document.values["params", name]
        with faults.caught(document.key_span(("params", name))):
            check_name(name)
        with faults.caught(text.span):
            if name in overrides:
                text = Text(_override(name, overrides[name]), text.span, implied=True)
            constant = Evaluator(params).constant(parse_formula(text))
            if isinstance(constant, str) and constant in declared and constant != name:
                raise Refusal(f"`{constant}` is used above its definition", "swap them", "name")
        params[name] = constant
    return params


def _read_domain(evaluator: Evaluator, text: Text) -> Domain:
    call = _call(parse_formula(text), "graph")
    name = call.function.name
    if name not in DOMAIN_NAMES:
        advice = suggest(name, DOMAIN_NAMES, f"the domains are {', '.join(DOMAIN_NAMES)}")
        raise Refusal(f"unknown domain `{name}`", advice, "name")
    args, keywords = evaluator.bind(parameters_of(domain_class(name)), call)
    return domain_class(name)(*args, **keywords)


def _read_claims(
    evaluator: Evaluator, domain: Domain, spec: Spec, document: Document, faults: Faults
) -> None:
    listed = isinstance(spec.symmetry, list)
    paths = [("symmetry", n) for n in range(len(spec.symmetry))] if listed else [("symmetry",)]
    for text in (document.values[path] for path in paths):
        if text.value.lower() == "none" and len(paths) == 1:
            continue
        with faults.caught(text.span):
            written = parse_declaration(text)
            call = _call(written.subject, "permutation")
            tolerance = evaluator.number(written.within) if written.within else None
            if written.per or (tolerance is not None and not 0 < tolerance < 1):
                raise Refusal("a claim may end only in `within` and a tolerance between 0 and 1")
            claim = Claim(call.function.name, text.span, _only_count(evaluator, call), tolerance)
            domain.claims = tuple(dict.fromkeys((*domain.claims, *domain.accept(claim))))
            if len({claim.size for claim in domain.space_claims}) > 1:
                raise Refusal("the space groups differ in their number of dimensions")


def _read_fields(
    evaluator: Evaluator, domain: Domain, document: Document, key: str, faults: Faults
) -> tuple[Field, ...]:
    fields = []
    taken = {argument.name for argument in domain.structure} | {"edges"} if key == "inputs" else ()
    for name in document.data[key]:
        with faults.caught(document.key_span((key, name))):
            if check_python_name(name) in taken:
                advice = "it is supplied without being declared; rename this input, or remove it"
                raise Refusal(f"`{name}` is part of a {domain.name}'s structure", advice, "name")
            if key == "inputs" and name in evaluator.params:
                raise Refusal(f"`{name}` is both a param and an input", "rename one", "name")
        text = document.values[key, name]
        with faults.caught(text.span):
            written = parse_declaration(text)
            kind, count = read_type(evaluator, domain, written.subject)
            per = written.per.name if written.per else "node"
            if written.within:
                raise Refusal("`within` belongs to a claim, not to a type", kind="syntax")
            if kind in _UNCOUNTED and (key == "outputs" or per != "node"):
                raise Refusal(f"`{kind}` can only be an input, written on its own")
            fields.append(Field(name, kind, count, "edges" if per == "edge" else per, text.span))
    return tuple(fields)


def read_signature(spec: SpecLike, params: Overrides = None) -> Signature:
    """Raises `SpecError`."""
    faults = Faults()
    spec, document = as_spec(spec).located()
    evaluator = Evaluator(_read_params(spec, document, params or {}, faults))
    name, domain = "", None
    with faults.caught(document.span(("name",))):
        written = None if spec.name is None else document.values["name",].value
        name = class_name(written, document.source.name)
    with faults.caught(document.span(("domain",))):
        domain = _read_domain(evaluator, document.values["domain",])
    if domain is None:
        faults.stop_on_errors()
    assert domain is not None
    _read_claims(evaluator, domain, spec, document, faults)
    inputs = _read_fields(evaluator, domain, document, "inputs", faults)
    outputs = _read_fields(evaluator, domain, document, "outputs", faults)
    with faults.caught(document.key_span(("outputs",))):
        if not spec.outputs:
            raise Refusal("a model needs an output", "name a field and its type", "schema")
    faults.stop_on_errors()
    return Signature(spec, document, name, evaluator.params, domain, inputs, outputs)
