"""One example: run the model before and after a change, and tell a break from rounding."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Literal

from torch import Tensor

from blueprint.ir.program import Field
from blueprint.testing.checks import Check
from blueprint.testing.choices import Choices
from blueprint.testing.setting import real_inputs
from blueprint.testing.subjects import Subject
from blueprint.testing.weights import Draw
from blueprint.testing.worlds.base import Batch, Element, Sample, World

Outputs = dict[Field, Tensor]
Verdict = Literal["held", "broken", "raised", "rounding", "not finite", "refused"]

# The largest relative error that passes, and a nudge of well over a rounding error.
_DOUBLE, _SINGLE = (1e-10, 1e-13), (1e-6, 1e-6)
_GAINS = (1.0, 1.4, 0.6, None)


@dataclass
class Trial:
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

    def judged(self, verdict: Verdict, reason: str = "") -> Trial:
        self.verdict, self.reason = verdict, reason
        return self


def largest(x: Tensor) -> float:
    return float(x.abs().max()) if x.numel() else 0.0


def _mean_square_root(x: Tensor) -> float:
    return float(x.square().mean().sqrt()) if x.numel() else 0.0


def relative_error(expected: Tensor, found: Tensor, typical: float | None = None) -> float:
    """By the largest entry, or given an output's `typical` size, by the root mean square."""
    if expected.shape != found.shape or not (expected.isfinite().all() and found.isfinite().all()):
        return math.inf
    size = largest if typical is None else _mean_square_root
    difference = size(expected - found)
    return difference and difference / max(size(expected), size(found), typical or 0)


def _is_finite(outputs: Outputs) -> bool:
    return all(bool(x.isfinite().all()) for x in outputs.values())


def _described(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


class Bench:
    """Runs the trials of one check."""

    def __init__(
        self,
        world: World,
        subject: Subject,
        check: Check,
        redraw: bool,
        tolerance: float | None = None,
    ) -> None:
        self.world, self.subject, self.check = world, subject, check
        self.redraw = redraw and len(subject.weights) > 0
        self._tolerance = check.within or tolerance
        self.typical: Mapping[Field, float] = self._typical_sizes() if check.within else {}

    @property
    def _precision(self) -> tuple[float, float]:
        return _SINGLE if self.subject.single_precision else _DOUBLE

    @property
    def tolerance(self) -> float:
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
            f: math.sqrt(sum(_mean_square_root(x[f]) ** 2 for x in runs) / max(1, len(runs)))
            for f in self.world.signature.outputs
        }

    def run(self, batch: Batch) -> Outputs:
        outputs = zip(self.world.signature.outputs, self.subject(batch.arguments), strict=True)
        return {f: batch.read(f, x).double() for f, x in outputs}

    def draw(self, choices: Choices) -> Trial:
        """An example that has not been run yet."""
        sample, element = self.check.draw(choices)
        draw = Draw(choices.reseed(), choices.pick(_GAINS)) if self.redraw else Draw()
        batches = self.world.collate([sample]), element.batch(self.world, sample)
        return Trial(choices, draw, sample, element, *batches)

    def _retreats(self, trial: Trial) -> Iterator[Trial]:
        """The example, then tamer forms of it, for models that blow up or take only some values."""
        yield trial
        signature, draw = self.world.signature, trial.draw
        positives = [frozenset[str](), real_inputs(signature, edges_only=True)]
        draws = [draw]
        if self.redraw:
            draws += [replace(draw, gain=0.4), replace(draw, gain=0.1), replace(draw, gain=None)]
        # A claim of ours speaks only of finite values. In anyone else's model a NaN is a fault.
        if self.subject.report:
            positives.append(real_inputs(signature))
            draws += [replace(draw, gain=1.0, positive=True)] * self.redraw
        for weights in dict.fromkeys(draws):
            for positive in dict.fromkeys(positives):
                if (weights, positive) != (draw, frozenset()):
                    yield replace(self.draw(trial.choices.again(positive)), draw=weights)

    def _takes(self, sample: Sample) -> bool:
        with suppress(Exception):
            return _is_finite(self.run(self.world.collate([sample])))
        return False

    def _attempt(self, trial: Trial) -> Trial:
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
        for f, after in trial.after.items():
            pair = trial.element.compare(f, trial.before[f], after)
            trial.errors[f] = relative_error(*pair, self.typical.get(f))
        if trial.error <= self.tolerance:
            return trial
        if trial.error == math.inf and not all(
            map(self._takes, trial.element.companions(trial.sample))
        ):
            return trial.judged("refused", trial.reason or "an output is NaN or infinite")
        return trial.judged("broken", trial.reason)

    def _is_random(self, trial: Trial) -> bool:
        again = self.run(trial.first)
        change = max(relative_error(x, again[f]) for f, x in trial.before.items())
        return change > trial.error / 100

    def _is_rounding(self, trial: Trial, nudges: int) -> bool:
        """Whether nudging inputs and weights in their last digits moves the outputs as far.

        That is so at a near tie, and where a model is ill-conditioned.
        """
        jitter = self._precision[1]
        doubted = {f: error for f, error in trial.errors.items() if error > self.tolerance}
        for f in tuple(doubted):
            # Terms that cancel exactly in one order leave a trace in another, whatever the inputs.
            sizes = sorted(map(largest, trial.element.compare(f, trial.before[f], trial.after[f])))
            if sizes[0] == 0 and sizes[1] < 1e-14:
                del doubted[f]
        if not doubted:
            return True
        for _ in range(nudges):
            nudged = self.draw(trial.choices.again(trial.choices.positive, jitter))
            self.subject.weights.set(replace(trial.draw, jitter=jitter))
            try:
                before, after = self.run(nudged.first), self.run(nudged.second)
            except ValueError:
                return True
            for f, error in tuple(doubted.items()):
                ends = [
                    trial.element.compare(f, x[f], y[f])
                    for x, y in ((before, after), (trial.before, trial.after))
                ]
                moved = max(largest(new - old) for new, old in zip(*ends, strict=True))
                if not 4 * moved < error * max(map(largest, ends[1])):
                    del doubted[f]
            if not doubted:
                return True
        trial.errors = doubted
        return False

    def judge(self, trial: Trial, nudges: int = 12) -> Trial:
        doubtful = []
        for tamer in self._retreats(trial):
            self._attempt(tamer)
            if tamer.verdict == "held":
                return tamer
            if tamer.verdict == "broken" and tamer.error < math.inf:
                if not self.subject.report and self._is_random(tamer):
                    return tamer.judged("broken", "the same input gives another answer each time")
                if self.check.within or not self._is_rounding(tamer, nudges):
                    return tamer
                tamer.judged("rounding")
            doubtful.append(tamer)
            if sum(x.verdict == "rounding" for x in doubtful) == 2:
                break
        order = ("rounding", "broken", "not finite", "refused")
        trial = min(doubtful, key=lambda x: order.index(x.verdict))
        if trial.verdict == "not finite" and not self.subject.report:
            trial.verdict = "broken"
        return trial
