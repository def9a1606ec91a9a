"""A checked spec through the stages of a back end."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_args

from blueprint.backends.c import probe
from blueprint.backends.c import target as c
from blueprint.backends.c.attention import ATTENTION_RULES
from blueprint.backends.c.batch_norms import BATCH_NORM_RULES
from blueprint.backends.c.chains import account_of_chains, with_chains
from blueprint.backends.c.convolutions import CONVOLUTION_RULES, with_winograd
from blueprint.backends.c.harmonics import HARMONIC_RULES
from blueprint.backends.c.layouts import with_cheap_layouts
from blueprint.backends.c.norms import NORM_RULES
from blueprint.backends.c.products import with_native_products
from blueprint.backends.c.searches import SEARCH_RULES
from blueprint.backends.c.small_products import with_products_by_label, with_small_products
from blueprint.backends.torch.module import write_module
from blueprint.backends.torch.shortcuts import with_counted_nodes
from blueprint.backends.triton import target as triton
from blueprint.backends.triton.labels import with_label_kernels
from blueprint.checker.analysis import Model
from blueprint.domains.base import Domain
from blueprint.domains.sequence.rules import STEP_RULES
from blueprint.ir import ops
from blueprint.ir.account import Firing, Fusion
from blueprint.ir.declarations import Argument
from blueprint.ir.program import Program
from blueprint.ir.rewrite import merged, rewrite
from blueprint.kernels.cells import fuse_cells, fuse_recurrent_layers
from blueprint.kernels.fusion import Target, fuse
from blueprint.passes import dense_attention
from blueprint.passes.algebra import simplify
from blueprint.passes.bands import with_bands
from blueprint.passes.branches import with_guarded_branches
from blueprint.passes.calls import with_every_call, with_free_calls, with_recordings
from blueprint.passes.edge_masks import with_edge_masks
from blueprint.passes.fallbacks import layers_read, with_fallbacks
from blueprint.passes.gradients import with_gradients_written_out
from blueprint.passes.narrow import with_narrow_products
from blueprint.passes.outputs import with_own_outputs
from blueprint.passes.overflow import without_overflow
from blueprint.passes.precision import with_exact_counts
from blueprint.passes.residues import with_residues_zeroed
from blueprint.passes.roll import rolled
from blueprint.passes.stepping import with_memory, with_steps_alone
from blueprint.passes.under_grad import with_work_on_nodes
from blueprint.passes.unfused import specialise
from blueprint.passes.zeros import without_zeros
from blueprint.proofs.residues import Residues

Backend = Literal["auto", "native", "triton", "torch", "reference"]
Observer = Callable[[str, Program], None]


@dataclass
class Compiled:
    """A program on its way through the passes, and an account of what they did, for `explain`.

    `observe` sees the program after each pass, by that pass's name.
    """

    program: Program
    observe: Observer | None = None
    firings: list[Firing] = field(default_factory=list)
    fusions: list[Fusion] = field(default_factory=list)

    def run(self, step: Callable[..., Program | tuple[Program, list[Any]]], *options: Any) -> None:
        result = step(self.program, *options)
        self.program, account = result if isinstance(result, tuple) else (result, [])
        self.firings += (x for x in account if isinstance(x, Firing))
        self.fusions += (x for x in account if isinstance(x, Fusion))
        if self.observe:
            self.observe(step.__name__, self.program)


def _has_grad(program: Program) -> bool:
    return any(x.op.differentiates for x in program.values)


def _prepared(model: Model, backend: Backend, observe: Observer | None) -> Compiled:
    """What every back end needs for its numbers to be right, on the rounds as they were proved."""
    if backend not in get_args(Backend):
        raise ValueError(f"backend must be one of {', '.join(get_args(Backend))}, not {backend!r}")
    compiled = Compiled(model.program, observe)
    compiled.run(with_residues_zeroed, model.residues)
    if backend != "reference":
        compiled.run(with_bands)
    for step in (with_guarded_branches, with_exact_counts, without_zeros):
        compiled.run(step)
    compiled.run(model.signature.domain.finish)
    if model.program.supplied:
        compiled.run(with_recordings, ops.CallSupplied)
    # Under `grad` the loops come last: a backward kernel computes again what a loop would store.
    if backend != "reference" and not _has_grad(compiled.program):
        compiled.run(rolled)
    return compiled


def _differentiate(compiled: Compiled) -> None:
    magnifies_a_gradient = any(x.op.differentiates for x in Residues(compiled.program).sums)
    compiled.run(with_gradients_written_out)
    if magnifies_a_gradient:
        # The sums inside a gradient exist only now that it is written out.
        compiled.run(with_residues_zeroed, Residues(compiled.program))


def _targets(backend: Backend) -> list[Target]:
    """Triton builds its launcher with a C compiler, so `auto` has it only beside C."""
    if backend == "auto" and probe.available():
        return [c.C_TARGET, triton.TRITON_TARGET] if triton.is_installed() else [c.C_TARGET]
    if backend == "triton":
        return [triton.TRITON_TARGET]
    return [c.C_TARGET] if backend == "native" else []


def _speed_up(compiled: Compiled, domain: Domain, targets: list[Target]) -> None:
    has_c = c.C_TARGET in targets
    if has_c:
        compiled.run(fuse_recurrent_layers, c.C_TARGET)
        compiled.run(rewrite, NORM_RULES)
    compiled.run(simplify, domain.rules)
    compiled.run(rewrite, dense_attention.RULES)
    if has_c:
        compiled.run(with_winograd)
        compiled.run(
            rewrite, (*SEARCH_RULES, *CONVOLUTION_RULES, *ATTENTION_RULES, *HARMONIC_RULES)
        )
        compiled.run(fuse_cells, c.C_TARGET)
    if targets:
        compiled.run(fuse, *targets)
    if triton.TRITON_TARGET in targets:
        compiled.run(with_label_kernels, not has_c)
    if has_c:
        compiled.run(with_products_by_label)
        compiled.run(with_native_products)
        compiled.run(rewrite, BATCH_NORM_RULES)
    compiled.run(specialise)


def _optimise(compiled: Compiled, domain: Domain, backend: Backend) -> None:
    has_grad = _has_grad(compiled.program)
    if backend != "reference":
        compiled.run(with_narrow_products)
    if has_grad and backend != "reference":
        # What layers share, such as a basis, is then gone back through once.
        compiled.run(merged)
        compiled.run(with_work_on_nodes)
    if has_grad:
        _differentiate(compiled)
    if backend != "reference":
        _speed_up(compiled, domain, _targets(backend))
    compiled.run(with_own_outputs)


def compile_program(model: Model, backend: Backend, observe: Observer | None = None) -> Compiled:
    """The model as it runs while its layers are plain, before they are written as calls."""
    compiled = _prepared(model, backend, observe)
    has_grad = _has_grad(compiled.program)
    _optimise(compiled, model.signature.domain, backend)
    if has_grad:
        compiled.fusions += account_of_chains(compiled.program)
    return compiled


def _stepping(model: Model, prepared: Compiled, backend: Backend) -> Program | None:
    """The program of `step`, if the model is causal. It calls every layer, and has no kernels."""
    program, domain = prepared.program, model.signature.domain
    is_causal = any(x.claim.name == "causal" for x in model.guarantees)
    if not is_causal or "step" in (
        *(x[0] for x in program.modules),
        *(x.name for x in program.supplied),
    ):
        return None
    state = "state"
    while any(x.name == state for x in program.arguments):
        state += "_"
    arguments = (*program.arguments, Argument(state, optional=True, annotation="State"))
    compiled = Compiled(replace(program, arguments=arguments), prepared.observe)
    compiled.run(with_steps_alone)
    compiled.run(with_every_call, domain.as_call)
    if backend != "reference":
        compiled.run(simplify, STEP_RULES)
    compiled.run(with_memory, domain.layout.nodes, state)
    if backend != "reference":
        compiled.run(specialise)
    compiled.run(with_own_outputs)
    compiled.run(without_overflow)
    return compiled.program


def _finished(model: Model, prepared: Compiled, backend: Backend) -> Program:
    domain, observe = model.signature.domain, prepared.observe
    if backend != "reference":
        prepared.run(with_counted_nodes)
    start = replace(prepared.program, traced={x: x for x in prepared.program.values})

    def finish(program: Program) -> Program:
        compiled = Compiled(program, observe)
        _optimise(compiled, domain, backend)
        compiled.run(with_free_calls, domain.as_call)
        compiled.run(without_overflow)
        if c.C_TARGET in _targets(backend):
            compiled.run(with_small_products)
            compiled.run(with_cheap_layouts)
        if backend != "reference" and _has_grad(start):
            compiled.run(rolled)
            compiled.run(with_chains)
        return compiled.program

    fast = finish(start)
    if not layers_read(fast.values):
        return fast
    return with_fallbacks(fast, finish(with_every_call(start, domain.as_call)))


def _summary(model: Model) -> str:
    signature = model.signature
    inputs, outputs = (
        ", ".join(f"{x.name}: {x}" for x in fields)
        for fields in (signature.inputs, signature.outputs)
    )
    lines = [f"On a {signature.domain}: ({inputs}) -> ({outputs})"]
    if signature.params:
        lines.append(f"Params: {', '.join(f'{name}={x}' for name, x in signature.params.items())}")
    lines += [f"Symmetry {guarantee}" for guarantee in model.guarantees]
    lines += [f"UNCHECKED: {x.message}" for x in model.diagnostics if x.severity == "error"]
    return "\n".join(lines)


def source_of(model: Model, backend: Backend, observe: Observer | None = None) -> str:
    prepared = _prepared(model, backend, observe)
    step = _stepping(model, prepared, backend)
    return write_module(_finished(model, prepared, backend), step, model.program, _summary(model))


def masked_source_of(model: Model) -> str:
    """The same model, with a last argument that masks its messages."""
    program = with_edge_masks(model.program)
    return source_of(replace(model, program=program, residues=Residues(program)), "torch")
