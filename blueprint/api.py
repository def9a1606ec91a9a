"""`check`, `emit` and `build`."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING

from blueprint.checker.judge import judge
from blueprint.checker.report import Report
from blueprint.checker.signature import Overrides
from blueprint.frontend.spec import SpecLike

if TYPE_CHECKING:
    from torch import nn

    from blueprint.compiler import Backend

# One thread compiles at a time. The stages load lazily and share tables, operators are registered
# with torch once, and Python 3.11's own `ast` is not thread-safe. As all of it holds the GIL,
# taking turns costs nothing.
_COMPILING = threading.RLock()


def check(spec: SpecLike, params: Overrides = None) -> Report:
    """Proves the spec's claims, or raises `SpecError`. A spec is a path, a dict or a `Spec`."""
    with _COMPILING:
        return judge(spec, params)


def emit(
    spec: SpecLike, params: Overrides = None, *, backend: Backend = "torch", unchecked: bool = False
) -> str:
    """The source of a Python file that defines the model, and needs only torch."""
    with _COMPILING:
        from blueprint.compiler import source_of

        return source_of(judge(spec, params, unchecked), backend)


def build(
    spec: SpecLike, params: Overrides = None, *, backend: Backend = "auto", unchecked: bool = False
) -> nn.Module:
    """The model, with fresh weights. `unchecked` builds it despite symmetry errors."""
    with _COMPILING:
        report = judge(spec, params, unchecked)
    return build_report(report, backend)


def build_report(report: Report, backend: Backend) -> nn.Module:
    with _COMPILING:
        from blueprint.compiler import source_of
        from blueprint.importer import load

        module = load(source_of(report, backend))
    return getattr(module, report.name)()
