"""A checked spec through the stages of a back end."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal, get_args

from blueprint.backends import c as native
from blueprint.backends.torch.module import write_module
from blueprint.checker.report import Report
from blueprint.domains.base import Domain
from blueprint.ir.program import Program
from blueprint.ir.rewrite import Firing, rewrite
from blueprint.library.gradients import with_gradients_written_out
from blueprint.passes import simplify, specialise
from blueprint.passes.branches import with_guarded_branches
from blueprint.passes.calls import with_every_call, with_free_calls
from blueprint.passes.fallbacks import layers_read, with_fallbacks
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


def _made_safe(program: Program) -> Program:
    """What every back end needs for its numbers to be right."""
    program = with_residues_zeroed(program, Residues(program))
    return with_exact_counts(with_guarded_branches(program))


def _differentiated(program: Program) -> Program:
    if not any(x.op.differentiates for x in program.values):
        return program
    magnifies_a_gradient = any(x.op.differentiates for x in Residues(program).sums)
    program = with_gradients_written_out(program)
    # The sums inside a gradient exist only now that it is written out.
    return with_residues_zeroed(program, Residues(program)) if magnifies_a_gradient else program


def _compiled(program: Program, domain: Domain, backend: Backend) -> Compiled:
    if backend not in get_args(Backend):
        raise ValueError(f"backend must be one of {', '.join(get_args(Backend))}, not {backend!r}")
    program = domain.finish(_differentiated(program))
    firings: list[Firing] = []
    fusions: list[native.Fusion] = []
    if backend != "reference":
        program, firings = simplify(program, domain.rules)
        if backend == "native" or (backend == "auto" and native.available()):
            program, swapped = rewrite(program, domain.native_rules)
            program, fusions = native.fuse(program)
            program, products = native.with_native_products(program)
            firings += swapped + products
        program, recognised = specialise(program)
        firings += recognised
    return Compiled(with_own_outputs(program), firings, fusions)


def compile_program(report: Report, backend: Backend) -> Compiled:
    """The model as it runs while its layers are plain, before they are spelled as calls."""
    return _compiled(_made_safe(report.program), report.signature.domain, backend)


def _finished(report: Report, backend: Backend) -> Program:
    domain = report.signature.domain

    def finish(program: Program) -> Program:
        program = _compiled(program, domain, backend).program
        return without_overflow(with_free_calls(program, domain.as_call))

    safe = _made_safe(report.program)
    safe = replace(safe, traced={x: x for x in safe.values})
    fast = finish(safe)
    if not layers_read(fast.values):
        return fast
    return with_fallbacks(fast, finish(with_every_call(safe, domain.as_call)))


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
    return write_module(_finished(report, backend), report.program, _summary(report))
