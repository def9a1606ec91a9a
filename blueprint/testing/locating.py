"""The first layer at which a counterexample's symmetry is lost."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import torch
from torch import Tensor, nn

from blueprint import limits
from blueprint.frontend.diagnostics import Refusal, Span
from blueprint.ir import ops
from blueprint.ir.bundles import parts_of
from blueprint.ir.declarations import Field
from blueprint.ir.graph import Value, walk
from blueprint.ir.program import Stage
from blueprint.proofs.residues import Residues
from blueprint.testing.checks import InBatch
from blueprint.testing.subjects import Built
from blueprint.testing.trials import Bench, Trial, largest, relative_error
from blueprint.testing.worlds.batches import Batch
from blueprint.testing.worlds.motions import Motion
from blueprint.testing.worlds.types import IN_SPACE, irrep_size


def _threshold(bench: Bench, trial: Trial) -> float:
    return max(bench.tolerance, min(trial.error, 1) * 1e-4)


def _follows(bench: Bench, trial: Trial, field: Field, before: Tensor, after: Tensor) -> bool:
    error = relative_error(*trial.compare(field, before.double(), after.double()))
    return error <= _threshold(bench, trial) or trial.element.tolerates(field, after)


def _declaration(name: str, x: Value, per: str, span: Span) -> Field:
    if x.rep.degree > 1 or x.rep.plain_name == "matrix":
        kind = "irrep" if x.rep.degree else "matrix"
        parity = "odd" if (x.rep.degree + x.rep.odd) % 2 else "even"
        return Field(name, kind, x.width, per, span, degree=x.rep.degree, parity=parity)
    components = x.rep.size if x.rep.group == "finite" else 0
    return Field(name, x.tensor.kind, x.width, per, span, components=components)


def _probe(subject: Built, stage: Stage, name: str, x: Value) -> Value | None:
    """A hidden value as an output, if it is on a site that the caller knows."""
    layout = subject.report.signature.domain.layout
    listed = {
        site: per for per, site in layout.edge_sets.items() if isinstance(site.op, ops.GivenEdges)
    }
    if x.site is None or x.categories or (x.place == "edge" and x.rep.group == "gauge"):
        return None
    if x.place == "edge" and x.site not in listed:
        return None
    per = listed.get(x.site, x.site_name)
    if x.rep.plain_name == "regular":
        # A group only reorders a regular field's components, so their maximum is a scalar.
        x = ops.ComponentMax()(x)
    with suppress(Refusal):
        return layout.write(_declaration(name, x, per, stage.span), x.tensor.on(None), x)
    return None


def _probed(
    subject: Built, outputs: Iterable[Field], batches: Sequence[Batch]
) -> Iterator[tuple[str, Field, list[Tensor]]]:
    """Each field that leads to these outputs, in order: its place, and its value on each batch."""
    program = subject.report.program
    causes = set(walk(program.outputs[field.name] for field in outputs))
    probes = [
        (f"{stage.title} (line {stage.span.line}), in `{name}`", probe)
        for stage in program.stages
        for name, assigned in stage.assigned.items()
        for x in parts_of(assigned)
        if x in causes and (probe := _probe(subject, stage, name, x))
    ]
    if not probes:
        return
    probing = replace(program, outputs={f"probe{n}": x for n, (_, x) in enumerate(probes)})
    report = replace(subject.report, program=probing, residues=Residues(probing))
    twin = Built(report, "reference", subject.supplied)
    twin.module.load_state_dict(subject.module.state_dict(), strict=False)
    runs = [twin(batch.arguments) for batch in batches]
    for number, (place, probe) in enumerate(probes):
        assert isinstance(probe.op, ops.Output)
        field = probe.op.field
        yield (
            place,
            field,
            [x.read(field, run[number]) for x, run in zip(batches, runs, strict=True)],
        )


def _in_spec(bench: Bench, subject: Built, trial: Trial) -> str | None:
    failing = max(trial.errors, key=trial.errors.__getitem__)
    probed = _probed(subject, [failing], (trial.first, trial.second))
    return next((x for x, field, ends in probed if not _follows(bench, trial, field, *ends)), None)


def first_not_finite(bench: Bench, trial: Trial) -> str | None:
    if not isinstance(bench.subject, Built):
        return None
    bench.subject.weights.set(trial.draw)
    probed = _probed(bench.subject, trial.before, [trial.first])
    return next((place for place, _, (x,) in probed if not x.isfinite().all()), None)


def _recorded(bench: Bench, module: nn.Module, batch: Batch) -> list[tuple[str, Tensor]]:
    """What each submodule returned, in the order in which they finished."""
    record = []

    def note(name: str, part: nn.Module, args: Any, returned: Any) -> None:
        x = returned[0] if isinstance(returned, tuple | list) and returned else returned
        if isinstance(x, Tensor) and x.is_floating_point() and x.dim() and x.numel():
            record.append((f"{name} ({type(part).__name__})", x.detach().clone()))

    hooks = []
    for name, part in list(module.named_modules())[1:]:
        with suppress(RuntimeError):  # in older torch, TorchScript takes no hook
            hooks.append(part.register_forward_hook(partial(note, name)))
    try:
        bench.subject(batch.arguments)
    finally:
        for hook in hooks:
            hook.remove()
    return record


def _typed(bench: Bench, x: Tensor, y: Tensor, axes: int) -> Iterator[tuple[str, Tensor, Tensor]]:
    """The ways in which two hidden tensors, with `axes` leading axes, might transform."""
    yield "scalar", x, y
    yield "pseudoscalar", x, y
    if x.dim() > axes and bench.world.reorders_channels:
        yield "scalar", x.sort().values, y.sort().values
    if x.shape[axes:][-2:] == (bench.world.dimension,) * 2:
        yield "matrix", x, y
    for axis in range(axes, x.dim()):
        kinds = list(IN_SPACE) if x.shape[axis] == bench.world.dimension else []
        if x.shape[axis] == 2:
            kinds.append("tangent")
        yield from ((kind, x.movedim(axis, -1), y.movedim(axis, -1)) for kind in kinds)


def _is_sum_of_irreps(bench: Bench, trial: Trial, field: Field, x: Tensor, y: Tensor) -> bool:
    """Whether the last axis can be cut into runs that each turn as an irrep does, as in e3nn."""
    dimension, width = bench.world.dimension, x.shape[-1]
    allowed = _threshold(bench, trial) * max(largest(x), largest(y))
    runs: list[tuple[int, list[bool]]] = []  # a length, and whether such a run starts at each place
    for degree, parity in product(range(limits.DEGREE + 1), ("even", "odd")):
        size = irrep_size(degree, dimension)
        if size <= width and (degree < 2 or dimension in (2, 3)):
            windows = (z.double().unfold(-1, size, 1) for z in (x, y))
            ends = trial.compare(replace(field, degree=degree, parity=parity), *windows)
            errors = torch.sub(*ends).abs().amax(-1).reshape(-1, width - size + 1).amax(0)
            runs.append((size, (errors <= allowed).tolist()))
    cuts = {0}
    for start in (n for n in range(width) if n in cuts):
        cuts |= {start + size for size, fits in runs if start < len(fits) and fits[start]}
    return width in cuts


def _verdicts(bench: Bench, trial: Trial, before: Tensor, after: Tensor) -> Iterator[bool]:
    """For each way to read a submodule's output, whether it follows the change."""
    world, span = bench.world, bench.world.signature.outputs[0].span
    if isinstance(trial.element, InBatch):
        for per, x in world.readings(before, trial.sample):
            with suppress(ValueError, LookupError):
                field = Field("", "hidden", None, per, span)
                yield _follows(bench, trial, field, x, trial.second.read(field, after))
        return
    afters = list(world.readings(after, trial.element.act(trial.sample)))
    for per, x in world.readings(before, trial.sample):
        axes = {"node": len(trial.sample.size), "sample": 0}.get(per, 1)
        for y in (y for site, y in afters if site == per and y.shape[axes:] == x.shape[axes:]):
            for kind, *ends in _typed(bench, x, y, axes):
                yield _follows(bench, trial, Field("", kind, None, per, span), *ends)
            for axis in range(axes, x.dim()) if isinstance(trial.element, Motion) else ():
                ends = [x.movedim(axis, -1), y.movedim(axis, -1)]
                yield _is_sum_of_irreps(bench, trial, Field("", "irrep", None, per, span), *ends)


def _in_module(bench: Bench, module: nn.Module, trial: Trial) -> str | None:
    records = [_recorded(bench, module, batch) for batch in (trial.first, trial.second)]
    for (name, before), (other, after) in zip(*records, strict=False):
        verdicts = list(_verdicts(bench, trial, before, after)) if name == other else []
        if verdicts and not any(verdicts):
            return name
    return None


def first_loss(bench: Bench, trial: Trial) -> str | None:
    subject = bench.subject
    if not trial.errors or subject.module is None or trial.second.pieces:
        return None
    subject.weights.set(trial.draw)
    if isinstance(subject, Built):
        return _in_spec(bench, subject, trial)
    return _in_module(bench, subject.module, trial)
