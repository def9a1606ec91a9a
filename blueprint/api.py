"""`check`, `emit` and `build`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from blueprint.checker.signature import Overrides
from blueprint.compiling import compiling
from blueprint.frontend.spec import SpecLike
from blueprint.report import Report, judge

if TYPE_CHECKING:
    from torch import nn

    from blueprint.compiler import Backend


def check(spec: SpecLike, params: Overrides = None) -> Report:
    """Proves the spec's claims, or raises `SpecError`. A spec is a path, a dict or a `Spec`."""
    with compiling():
        return judge(spec, params)


def emit(
    spec: SpecLike, params: Overrides = None, *, backend: Backend = "torch", unchecked: bool = False
) -> str:
    """The source of a Python file that defines the model, and needs only torch."""
    with compiling():
        from blueprint.backends.torch.formatting import formatted
        from blueprint.compiler import source_of

        return formatted(source_of(judge(spec, params, unchecked), backend))


def build(
    spec: SpecLike, params: Overrides = None, *, backend: Backend = "auto", unchecked: bool = False
) -> nn.Module:
    """The model, with fresh weights. `unchecked` builds it despite symmetry errors."""
    with compiling():
        report = judge(spec, params, unchecked)
    return build_report(report, backend)


def build_report(report: Report, backend: Backend) -> nn.Module:
    with compiling():
        from blueprint.compiler import source_of
        from blueprint.importer import load

        module = load(source_of(report, backend))
    return getattr(module, report.name)()
