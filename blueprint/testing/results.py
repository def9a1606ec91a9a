"""What `verify` found, for people and as JSON."""

from __future__ import annotations

import math
import re
import textwrap
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from blueprint.testing import pictures
from blueprint.testing.scenes import Scene
from blueprint.testing.worlds.base import Element

_MOST_NUMBERS = 120  # of one tensor, in print


def _plain(x: Any) -> Any:
    """JSON has no NaN, so what is not finite becomes null."""
    if isinstance(x, Tensor):
        return _plain(x.tolist())
    if isinstance(x, dict):
        return {key: _plain(item) for key, item in x.items()}
    if isinstance(x, list):
        return [_plain(item) for item in x]
    return None if isinstance(x, float) and not math.isfinite(x) else x


def _shown(label: str, x: Any) -> str:
    if isinstance(x, Tensor):
        shape = f"shape {list(x.shape)}\n" if x.numel() > _MOST_NUMBERS else ""
        numbers = np.array2string(
            x.numpy(), 80, 4, separator=", ", threshold=_MOST_NUMBERS, edgeitems=2
        )
        x = shape + re.sub("\n+", "\n", numbers)
    head = f"{label}: "
    return head + textwrap.indent(str(x), " " * len(head)).lstrip()


@dataclass(frozen=True, repr=False)
class Counterexample:
    """`expected` is the output on `inputs`, moved by `element`. `actual` should equal it."""

    symmetry: str
    inputs: dict[str, Any]
    element: Element
    transformed: dict[str, Any]  # the inputs, after `element`
    output: str | None  # which one, where the model returned at all
    expected: Tensor | None
    actual: Tensor | None
    error: float
    reason: str
    layer: str | None  # the first at which the symmetry is lost
    seed: int
    weights: dict[str, Tensor]
    scene: Scene  # what its picture shows
    printed: dict[str, Tensor]  # `expected` and `actual`, with their axes laid out as the inputs'

    def to_svg(self) -> str:
        """The input, the changed input, and where the outputs disagree. It needs matplotlib."""
        remarks = [f"change: {self.element}", f"replay with seed {self.seed}"]
        if self.layer:
            remarks.insert(1, f"first lost at: {self.layer}")
        title = f"{self.symmetry} fails: {self.reason}".replace("`", "")
        return pictures.as_svg(self.scene, title, remarks)

    def _repr_svg_(self) -> str | None:
        """A notebook shows the picture, or without matplotlib the text."""
        try:
            return self.to_svg()
        except ImportError as error:
            warnings.warn(str(error), stacklevel=2)
            return None

    def to_dict(self) -> dict[str, Any]:
        left_out = ("weights", "scene", "printed")
        fields = {name: x for name, x in vars(self).items() if name not in left_out}
        return _plain(fields | {"element": str(self.element)})

    def __str__(self) -> str:
        lines = [f"{self.symmetry} fails: {self.reason}"]
        if self.layer:
            lines.append(f"  first lost at: {self.layer}")
        details = [_shown("change", self.element)]
        details += [_shown(f"input {name}", x) for name, x in self.inputs.items()]
        details += [_shown(f"{label} {self.output}", x) for label, x in self.printed.items()]
        if len(self.printed) == 2 and self.error < math.inf:
            expected, actual = self.printed.values()
            gap = (expected - actual).abs()
            place = tuple(int(n) for n in torch.unravel_index(gap.argmax(), gap.shape))
            values = f"{expected[place]:.12g} against {actual[place]:.12g}"
            details.append(f"furthest apart: {values}, at {list(place)}")
        details.append(f"replay with seed {self.seed}")
        return "\n".join([*lines, textwrap.indent("\n".join(details), "  ")])

    __repr__ = __str__


@dataclass(frozen=True)
class Outcome:
    """The result of one check: of a claim, or of independence from the batch or from padding."""

    symmetry: str
    status: Literal["holds", "violated", "untested"]
    error: float  # the worst, relative
    tolerance: float
    examples: int
    skipped: int  # examples on which nothing could be judged
    counterexample: Counterexample | None = None

    @property
    def ok(self) -> bool:
        return self.status != "violated"

    def to_dict(self) -> dict[str, Any]:
        return _plain({name: x for name, x in vars(self).items() if name != "counterexample"})

    def __str__(self) -> str:
        if self.status == "untested":
            return f"{self.symmetry}: untested"
        count = "1 example" if self.examples == 1 else f"{self.examples} examples"
        skipped = f", {self.skipped} skipped" if self.skipped else ""
        figures = f"worst error {self.error:.1e} (tolerance {self.tolerance:g})"
        return f"{self.symmetry}: {self.status}, {figures} in {count}{skipped}"


@dataclass(frozen=True, repr=False)
class Result:
    name: str
    seed: int
    outcomes: list[Outcome]
    warnings: list[str]
    notes: Sequence[str] = ()  # hard examples that were left out, or made smaller

    @property
    def ok(self) -> bool:
        return all(outcome.ok for outcome in self.outcomes)

    @property
    def counterexample(self) -> Counterexample | None:
        """The counterexample of the first check that failed."""
        return next((x.counterexample for x in self.outcomes if x.counterexample), None)

    @property
    def errors(self) -> dict[str, float]:
        """The worst relative error of each check that was tested."""
        return {x.symmetry: x.error for x in self.outcomes if x.status != "untested"}

    def __bool__(self) -> bool:
        return self.ok

    def to_dict(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "name": self.name,
            "seed": self.seed,
            "checks": [outcome.to_dict() for outcome in self.outcomes],
            "warnings": self.warnings,
            "notes": list(self.notes),
            "counterexample": self.counterexample.to_dict() if self.counterexample else None,
        }

    def __str__(self) -> str:
        lines = [self.name, *(f"  {outcome}" for outcome in self.outcomes)]
        lines += [f"  warning: {warning}" for warning in self.warnings]
        lines += [f"  note: {note}" for note in self.notes]
        if not self.ok:
            lines += ["", str(self.counterexample)]
        return "\n".join(lines)

    __repr__ = __str__
