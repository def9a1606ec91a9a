"""A compiler for geometric deep learning: from a spec to a provably symmetric PyTorch module."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from blueprint.api import build, check, emit, infer
from blueprint.checker.guarantees import Guarantee
from blueprint.frontend.diagnostics import Diagnostic, SpecError
from blueprint.frontend.spec import Layer, Spec
from blueprint.report import Report

if TYPE_CHECKING:
    from blueprint.meshes import read_mesh
    from blueprint.minibatch import NeighborLoader
    from blueprint.testing import verify

# These need torch, which `check` and `emit` must not wait for.
_LATE = {
    "NeighborLoader": "blueprint.minibatch",
    "read_mesh": "blueprint.meshes",
    "verify": "blueprint.testing",
}

__all__ = [
    "Diagnostic",
    "Guarantee",
    "Layer",
    "NeighborLoader",
    "Report",
    "Spec",
    "SpecError",
    "build",
    "check",
    "emit",
    "infer",
    "read_mesh",
    "verify",
]


def __getattr__(name: str) -> Any:
    if name in _LATE:
        return getattr(import_module(_LATE[name]), name)
    if name in ("atoms", "population", "testing"):
        return import_module(f"blueprint.{name}")
    raise AttributeError(f"module 'blueprint' has no attribute {name!r}")
