"""What there is to say about each layer."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from blueprint.checker.analysis import Model
from blueprint.ir import ops
from blueprint.ir.graph import Value
from blueprint.ir.origins import definition_calls
from blueprint.library.table import type_and_site


@dataclass(frozen=True)
class Step:
    title: str
    formulas: list[str]
    fields: list[str]  # each name with its type
    weights: list[str]  # each `state_dict` prefix with its module
    parameters: int
    symmetry: str  # what survives the step
    reasons: list[str]


def _distinct(texts: Iterable[str]) -> list[str]:
    return [text for text in dict.fromkeys(texts) if text]


def _layer(report: Model, number: int, values: list[Value], claims: str) -> Step:
    stage, domain = report.program.stages[number - 1], report.signature.domain
    paths = [x.op.path for x in values if isinstance(x.op, ops.Submodule)]
    modules = {path: x for path, x in report.program.modules.items() if path in paths}
    spans = {x.origin.span for x in values if x.origin}
    reasons = _distinct(domain.why(x) for x in values) if domain.claims else []
    reasons += [note.text for note in report.notes if note.term in spans]
    if domain.claims and not reasons:
        reasons = ["every row goes through the same function, alone"]
    return Step(
        stage.title,
        [f"{key}: {text}" for key, text in stage.formulas],
        [f"{name}: {type_and_site(x)}" for name, x in stage.assigned.items()],
        [f"{'.'.join(map(str, path))}: {module}" for path, module in modules.items()],
        sum(module.size for module in modules.values()),
        claims,
        _distinct(reasons),
    )


def steps(report: Model) -> list[Step]:
    """The inputs, each unrolled layer, and the outputs."""
    signature, by_stage = report.signature, defaultdict(list)
    for value in report.program.values:
        by_stage[value.origin.stage if value.origin else 0].append(value)
    # In an unchecked spec, a claim lasts until the layer that breaks it.
    broken = {(x.symmetry, x.span, x.calls) for x in report.diagnostics if x.severity == "error"}
    holding = [str(claim) for claim in signature.domain.claims]

    def surviving() -> str:
        return ", ".join(holding) or "none"

    inputs = [f"{field.name}: {field}" for field in signature.inputs]
    inputs += [f"the set {name}: {x}" for name, x in signature.domain.sets.items()]
    inputs += [
        f"the module {x.name}: scalar({x.inputs}) -> scalar({x.outputs})"
        for x in signature.supplied
    ]
    found = [Step(f"Inputs, on a {signature.domain}", [], inputs, [], 0, surviving(), [])]
    for number in range(1, len(report.program.stages) + 1):
        origins = (x.origin for x in by_stage[number] if x.origin)
        terms = {(x.span, definition_calls(x.calls)) for x in origins}
        holding = [x for x in holding if not any((x, *term) in broken for term in terms)]
        found.append(_layer(report, number, by_stage[number], surviving()))
    outputs = [f"{field.name}: {field}" for field in signature.outputs]
    holding = [f"{x.symmetry} ({x.status})" for x in report.guarantees]
    conditions = _distinct(x for one in report.guarantees for x in one.conditions)
    return [*found, Step("Outputs", [], outputs, [], 0, surviving(), conditions)]
