"""A checked spec through the stages of a back end."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, get_args

from blueprint import native
from blueprint.checker.report import Report
from blueprint.codegen.module import write_module
from blueprint.domains.forces import with_gradients_written_out
from blueprint.ir.program import Program
from blueprint.ir.rewrite import Firing, rewrite
from blueprint.passes import simplify, specialise
from blueprint.passes.branches import with_guarded_branches
from blueprint.passes.idioms import with_idioms
from blueprint.passes.outputs import with_own_outputs
from blueprint.passes.overflow import without_overflow
from blueprint.passes.precision import with_exact_counts
from blueprint.passes.residues import with_residues_zeroed
from blueprint.proofs.residues import Residues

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
    residues = Residues(report.program)
    program = with_residues_zeroed(report.program, residues)
    program = with_gradients_written_out(with_exact_counts(with_guarded_branches(program)))
    if any(x.op.differentiates for x in residues.sums):
        program = with_residues_zeroed(program, Residues(program))  # its sums exist only now
    program = domain.finish(program)
    if backend == "reference":
        return Compiled(without_overflow(with_own_outputs(program)), [], [])
    program, firings = simplify(program, domain.rules)
    fusions: list[native.Fusion] = []
    if backend == "native" or (backend == "auto" and native.available()):
        program, swapped = rewrite(program, domain.native_rules)
        program, fusions = native.fuse(program)
        program, products = native.with_native_products(program)
        firings += swapped + products
    program, recognised = specialise(program)
    program = without_overflow(with_own_outputs(program))
    return Compiled(program, firings + recognised, fusions)


def _summary(report: Report) -> str:
    signature = report.signature
    lines = [f"Domain: {signature.domain}"]
    params = ", ".join(f"{name}={x}" for name, x in signature.params.items())
    lines += [f"Params: {params}"] * bool(params)
    lines += [f"Input {field.name}: {field}" for field in signature.inputs]
    lines += [f"Output {field.name}: {field}" for field in signature.outputs]
    lines += [f"Symmetry {guarantee}" for guarantee in report.guarantees]
    lines += [f"UNCHECKED: {x.message}" for x in report.diagnostics if x.severity == "error"]
    return "\n".join(lines)


def source_of(report: Report, backend: Backend) -> str:
    return write_module(with_idioms(compile_program(report, backend).program), _summary(report))
