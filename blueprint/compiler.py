"""A checked spec through the stages of a back end."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, get_args

from blueprint import native
from blueprint.checker.report import Report
from blueprint.codegen.module import write_module
from blueprint.ir.program import Program
from blueprint.ir.rewrite import Firing
from blueprint.passes import optimise

Backend = Literal["auto", "native", "torch", "reference"]


@dataclass(frozen=True)
class Compiled:
    program: Program
    firings: list[Firing]
    fusions: list[native.Fusion]


def compile_program(report: Report, backend: Backend) -> Compiled:
    if backend not in get_args(Backend):
        raise ValueError(f"backend must be one of {', '.join(get_args(Backend))}, not {backend!r}")
    domain = report.signature.domain
    program = domain.finish(report.program)
    if backend == "reference":
        return Compiled(program, [], [])
    if backend == "torch" or (backend == "auto" and not native.available()):
        return Compiled(*optimise(program, domain.rules), [])
    program, firings = optimise(program, domain.rules, fusing=True)
    program, fusions = native.fuse(program)
    return Compiled(program, firings, fusions)


def _summary(report: Report) -> str:
    signature = report.signature
    lines = [f"Domain: {signature.domain}"]
    lines += [f"Input {field.name}: {field}" for field in signature.inputs]
    lines += [f"Output {field.name}: {field}" for field in signature.outputs]
    lines += [f"Symmetry {guarantee}" for guarantee in report.guarantees]
    lines += [f"UNCHECKED: {x.message}" for x in report.diagnostics if x.severity == "error"]
    return "\n".join(lines)


def source_of(report: Report, backend: Backend) -> str:
    return write_module(compile_program(report, backend).program, _summary(report))
