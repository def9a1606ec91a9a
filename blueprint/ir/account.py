"""What the compiler did to a program, for `explain`."""

from __future__ import annotations

from dataclasses import dataclass

from blueprint.ir.origins import Origin


@dataclass(frozen=True)
class Firing:
    """A rewrite that was made."""

    name: str
    algebra: str
    origin: Origin | None


@dataclass(frozen=True)
class Fusion:
    """What became of the work at one place."""

    origin: Origin | None
    fused: bool
    text: str
