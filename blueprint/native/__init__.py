"""Fused regions to a loop form that knows no target, and from there to C."""

from __future__ import annotations

from dataclasses import dataclass

from blueprint.ir.graph import Origin
from blueprint.ir.program import Program


@dataclass(frozen=True)
class Fusion:
    """What became of the edge work at one place, for `explain`."""

    origin: Origin | None
    fused: bool
    text: str


def available() -> bool:
    return False


def fuse(program: Program) -> tuple[Program, list[Fusion]]:
    return program, []
