"""`blueprint explain`, as plain text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from blueprint.checker.analysis import Model
from blueprint.explain.steps import Step, steps
from blueprint.frontend.diagnostics import printable
from blueprint.ir.account import Firing, Fusion
from blueprint.ir.origins import Origin


def _step(step: Step) -> Iterator[str]:
    yield f"{step.title}, {step.parameters:,} parameters" if step.parameters else step.title
    yield from (f"  | {formula}" for formula in step.formulas)
    sections = {
        "fields": step.fields,
        "weights": step.weights,
        "symmetry": [step.symmetry],
        "because" if step.formulas else "if": step.reasons,
    }
    for label, lines in sections.items():
        for number, line in enumerate(lines):
            yield f"  {'' if number else label:<10}{line}"
    yield ""


def _at(origin: Origin | None) -> str:
    return f"line {origin.place.line}: " if origin else ""


def as_text(
    report: Model, firings: Sequence[Firing], fusions: Sequence[Fusion], backend: str
) -> str:
    lines = [f"{report.name}, with {report.parameters:,} parameters", ""]
    lines += [line for step in steps(report) for line in _step(step)]
    rewrites = [f"  {_at(x.origin)}{x.name}: {x.algebra}" for x in firings]
    lines += ["Rewrites", *dict.fromkeys(rewrites or ["  none fired"]), ""]
    kernels = [f"  {_at(x.origin)}{x.text}" for x in fusions]
    has_kernels = backend in ("native", "triton")
    nothing = "no work on edges is left to fuse" if has_kernels else f"`{backend}` has none"
    lines += ["Fused kernels", *dict.fromkeys(kernels or [f"  {nothing}"])]
    return "\n".join(map(printable, lines))
