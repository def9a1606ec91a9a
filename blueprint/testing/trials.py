"""One example: run the model before and after a change."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from torch import Tensor

from blueprint.ir.declarations import Field
from blueprint.testing.checks import Check
from blueprint.testing.choices import Choices
from blueprint.testing.styles import ORDINARY, Style
from blueprint.testing.subjects import Built, Subject
from blueprint.testing.weights import Draw
from blueprint.testing.worlds.base import Element, World
from blueprint.testing.worlds.batches import Batch, with_reals
from blueprint.testing.worlds.sample import Sample

Outputs = dict[Field, Tensor]
Verdict = Literal["held", "broken", "raised", "rounding", "not finite", "refused"]

# The largest relative error that passes, and a nudge of well over a rounding error.
_DOUBLE, _SINGLE_CONSTANTS, _SINGLE = (1e-10, 1e-13), (1e-6, 1e-6), (1e-3, 1e-5)
_GAINS = (1.0, 1.4, 0.6, None)


@dataclass
class Trial:
    world: World
    choices: Choices
    draw: Draw
    sample: Sample
    element: Element
    first: Batch
    second: Batch
    verdict: Verdict = "held"
    before: Outputs = field(default_factory=dict)
    after: Outputs = field(default_factory=dict)
    errors: dict[Field, float] = field(default_factory=dict)
    reason: str = ""
    exception: Exception | None = None

    @property
    def error(self) -> float:
        return max(self.errors.values(), default=math.inf)

    def compare(self, field: Field, before: Tensor, after: Tensor) -> tuple[Tensor, Tensor]:
        return self.world.compare((self.sample, self.element), field, before, after)

    def compared(self, output: Field) -> tuple[Tensor, Tensor]:
        """What the output should be after the change, and what it is."""
        return self.compare(output, self.before[output], self.after[output])

    def judged(self, verdict: Verdict, reason: str = "") -> Trial:
        self.verdict, self.reason = verdict, reason
        return self


def largest(x: Tensor) -> float:
    return float(x.abs().max()) if x.numel() else 0.0


def _root_mean_square(x: Tensor) -> float:
    return float(x.double().square().mean().sqrt()) if x.numel() else 0.0


def relative_error(expected: Tensor, found: Tensor, typical: float | None = None) -> float:
    """By the largest entry, or given an output's `typical` size, by the root mean square."""
    if expected.shape != found.shape or not (expected.isfinite().all() and found.isfinite().all()):
        return math.inf
    size = largest if typical is None else _root_mean_square
    difference = size(expected - found)
    return difference and difference / max(size(expected), size(found), typical or 0)


def _is_finite(outputs: Outputs) -> bool:
    return all(bool(x.isfinite().all()) for x in outputs.values())


def _described(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


class Bench:
    """Runs the trials of one check, in one style."""

    def __init__(
        self,
        world: World,
        subject: Subject,
        check: Check,
        redraw: bool,
        tolerance: float | None = None,
    ) -> None:
        self.world, self.subject, self.check, self.style = world, subject, check, ORDINARY
        self.redraw = redraw and len(subject.weights) > 0
        self._tolerance = check.within or tolerance
        self.typical: Mapping[Field, float] = self._typical_sizes() if check.within else {}

    def styled(self, style: Style) -> Bench:
        bench = copy.copy(self)
        bench.style = style
        return bench

    @property
    def _precision(self) -> tuple[float, float]:
        if self.style.float32:
            return _SINGLE
        return _SINGLE_CONSTANTS if self.subject.single_precision else _DOUBLE

    @property
    def jitter(self) -> float:
        return self._precision[1]

    @property
    def tolerance(self) -> float:
        if self.style.float32:
            return max(self._tolerance or 0, self._precision[0])
        return self._tolerance or self._precision[0]

    def _typical_sizes(self) -> dict[Field, float]:
        """An output that happens to be near 0 on one input is no measure of an approximation."""
        self.subject.weights.set(Draw())
        runs = []
        for seed in range(8):
            with suppress(Exception):
                runs.append(self.run(self.world.collate([self.world.sample(Choices.seeded(seed))])))
        runs = [outputs for outputs in runs if _is_finite(outputs)]
        return {
            f: math.sqrt(sum(_root_mean_square(x[f]) ** 2 for x in runs) / max(1, len(runs)))
            for f in self.world.signature.outputs
        }

    def run(self, batch: Batch) -> Outputs:
        subject, arguments = self.subject, batch.arguments
        if self.style.float32:
            subject, arguments = subject.in_float32(), with_reals(arguments, Tensor.float)
        if batch.pieces:
            assert isinstance(subject, Built)
            outputs = subject.stepped(arguments, batch.pieces)
        else:
            outputs = dict(zip(self.world.signature.outputs, subject(arguments), strict=True))
        return {f: batch.read(f, x).double() for f, x in outputs.items()}

    def draw(self, choices: Choices) -> Trial:
        """An example that has not been run yet."""
        sample, element = self.check.draw(choices)
        draw = Draw(choices.reseed(), choices.pick_or(_GAINS, 1.0)) if self.redraw else Draw()
        batches = self.world.collate([sample]), element.batch(self.world, sample)
        return Trial(self.world, choices, draw, sample, element, *batches)

    def redrawn(self, trial: Trial, **changes: Any) -> Trial:
        """Nearly the same example, with these changes to its `Choices` and the same weights."""
        return replace(self.draw(trial.choices.again(**changes)), draw=trial.draw)

    def takes(self, sample: Sample) -> bool:
        with suppress(Exception):
            return _is_finite(self.run(self.world.collate([sample])))
        return False

    def attempt(self, trial: Trial) -> Trial:
        """Runs it once. A difference counts as a break, whatever its cause."""
        self.subject.weights.set(trial.draw)
        try:
            trial.before = self.run(trial.first)
            if not _is_finite(trial.before):
                return trial.judged("not finite", "an output is NaN or infinite")
            trial.after = self.run(trial.second)
        except Exception as error:
            trial.exception, trial.reason = error, f"the model raised {_described(error)}"
            if self.subject.report and not isinstance(error, ValueError):
                return trial.judged("broken", trial.reason)
            if not trial.before:
                return trial.judged("refused", _described(error))
        for f in trial.after:
            trial.errors[f] = relative_error(*trial.compared(f), self.typical.get(f))
        if trial.error <= self.tolerance:
            return trial
        # A hard example may overflow, or be longer than the model takes, only after the change.
        if trial.error == math.inf and not (
            self.style == ORDINARY and all(map(self.takes, trial.element.companions(trial.sample)))
        ):
            return trial.judged("refused", trial.reason or "an output is NaN or infinite")
        return trial.judged("broken", trial.reason)
