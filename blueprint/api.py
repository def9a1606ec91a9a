"""`check`, `infer`, `emit` and `build`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from blueprint.checker.signature import Overrides
from blueprint.checker.stand_ins import is_heterogeneous
from blueprint.compiling import compiling
from blueprint.frontend.spec import SpecLike
from blueprint.ir import ops
from blueprint.report import Report, judge

if TYPE_CHECKING:
    from torch import nn

    from blueprint.compiler import Backend
    from blueprint.explainers import Masking
    from blueprint.inference import Inference

Modules = Mapping[str, Callable[..., Any]] | None


def check(spec: SpecLike, params: Overrides = None) -> Report:
    """Proves the spec's claims, or raises `SpecError`. A spec is a path, a dict or a `Spec`."""
    with compiling():
        return judge(spec, params)


def infer(spec: SpecLike, params: Overrides = None) -> Inference:
    """Every claim that the model can be proved to have as it is built, strongest first.

    The spec's own claims may be false. Any other fault raises `SpecError`.
    """
    with compiling():
        from blueprint.inference import inferred

        return inferred(judge(spec, params, unchecked=True), params)


def emit(
    spec: SpecLike, params: Overrides = None, *, backend: Backend = "torch", unchecked: bool = False
) -> str:
    """The source of a Python file that defines the model, and needs only torch."""
    with compiling():
        from blueprint.backends.torch.formatting import formatted
        from blueprint.compiler import source_of

        return formatted(source_of(judge(spec, params, unchecked), backend))


def build(
    spec: SpecLike,
    params: Overrides = None,
    *,
    backend: Backend = "auto",
    unchecked: bool = False,
    modules: Modules = None,
) -> nn.Module:
    """The model, with fresh weights. `unchecked` builds it despite symmetry errors.

    `modules` has a `torch.nn.Module` or a function for each entry of the spec's `modules`.
    """
    with compiling():
        report = judge(spec, params, unchecked)
    return build_report(report, backend, modules)


def modules_by_name(modules: Modules) -> dict[str, Callable[..., Any]]:
    if modules is None:
        return {}
    if not hasattr(modules, "keys"):  # an nn.ModuleDict is no Mapping
        raise ValueError(f"modules must be a dict by name, but is {type(modules).__name__}")
    return dict(modules)


def _require_modules(report: Report, modules: Mapping[str, Any]) -> None:
    declared = [x.name for x in report.signature.supplied]
    if unknown := [name for name in modules if name not in declared]:
        known = f"it has {', '.join(declared)}" if declared else "it has no `modules`"
        raise ValueError(f"the spec declares no module {unknown[0]!r}: {known}")
    if missing := [name for name in declared if name not in modules]:
        name = missing[0]
        raise ValueError(f'the spec needs the module `{name}`: pass modules={{"{name}": ...}}')


def _masking(report: Report) -> Masking | None:
    from blueprint.compiler import masked_source_of
    from blueprint.explainers import Masking

    def make_source() -> str:
        with compiling():
            return masked_source_of(report)

    listed = {x.op.parameter for x in report.program.values if isinstance(x.op, ops.GivenEdges)}
    stores = {x.name: x.store for x in report.program.arguments if x.name in listed}
    relations = {name: "__".join(store) for name, store in stores.items()}
    if not is_heterogeneous(report.signature):
        relations = {name: "" for name in relations if name == "edge_index"}
    supplied = tuple(x.name for x in report.signature.supplied)
    return Masking(relations, supplied, make_source) if relations else None


def build_report(report: Report, backend: Backend, modules: Modules = None) -> nn.Module:
    modules = modules_by_name(modules)
    _require_modules(report, modules)
    with compiling():
        from blueprint.compiler import source_of
        from blueprint.importer import model_class

        cls = model_class(source_of(report, backend), report.name, _masking(report))
    return cls(**modules)
