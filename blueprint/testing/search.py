"""Hypothesis looks for an example that breaks a check, and shrinks it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity
from hypothesis import strategies as st

from blueprint.testing.choices import Choices, Source
from blueprint.testing.judging import judge
from blueprint.testing.provider import uniform_backend
from blueprint.testing.styles import ORDINARY
from blueprint.testing.trials import Bench, Trial, Verdict

_TRIES_PER_EXAMPLE = 4
_SHRINK_RUNS, _SHRINK_STEPS = 100, 400


def source_from(draw: Callable[[st.SearchStrategy[int]], int]) -> Source:
    # In a range from 0 the shrinker sees a choice of branch, and draws what follows at random.
    return lambda low, high: draw(st.integers(low + 1, high + 1)) - 1


class _Broken(Exception):
    pass


class _Enough(BaseException):
    """Stops a search early. Hypothesis doesn't catch it."""


@dataclass
class Search:
    bench: Bench
    examples: int
    seed: int
    advance: Callable[[], None]
    shrinks: bool = True
    counts: Counter[Verdict] = field(default_factory=Counter)
    worst: float = 0.0
    held: list[Trial] = field(default_factory=list)  # the last few
    failures: list[Trial] = field(default_factory=list)  # each simpler than the one before
    skipped: dict[Verdict, Trial] = field(default_factory=dict)
    note: str = ""  # what was left out
    _seen: dict[tuple[int, ...], Verdict] = field(default_factory=dict)
    _steps: int = 0
    _awaits_numbers: bool = False  # two outputs that differ show more than an exception does

    def explore(self, trial: Trial) -> Verdict:
        trial = judge(self.bench, trial)
        if trial.verdict == "broken" and trial.exception and self._awaits_numbers:
            trial.verdict = "raised"
        self.counts[trial.verdict] += 1
        if trial.verdict in ("held", "broken"):
            self.worst = max(self.worst, trial.error)
            self.held = [*self.held[-5:], trial]
            self.advance()
        else:
            self.skipped.setdefault(trial.verdict, trial)
        if trial.verdict == "broken":
            self.failures.append(trial)
        return trial.verdict

    def _shrink(self, trial: Trial) -> Verdict:
        trial = judge(self.bench, trial, nudges=1)
        # A smaller example must fail in the same way, and not by a hair.
        first = self.failures[0]
        if trial.verdict != "broken" or bool(trial.reason) != bool(first.reason):
            return "held"
        if trial.error < min(first.error, 1) / 100:
            return "held"
        self.failures.append(trial)
        return "broken"

    def _is_over(self) -> bool:
        if not self.failures:
            tries = _TRIES_PER_EXAMPLE if self.bench.style == ORDINARY else 1
            too_many = self.counts.total() >= tries * self.examples
            too_many |= self._steps >= _TRIES_PER_EXAMPLE * self.examples
            return too_many or self.counts["held"] + self.counts["rounding"] // 2 >= self.examples
        runs = len(self._seen) - self.counts.total()
        return (
            not self.shrinks
            or runs >= _SHRINK_RUNS
            or self._steps >= _SHRINK_STEPS + self.counts.total()
        )

    def _step(self, data: st.DataObject) -> None:
        self._steps += 1
        trial = self.bench.draw(Choices(source_from(data.draw), self.seed, self.bench.style))
        key = tuple(trial.choices.made)
        if key not in self._seen:
            if self._is_over():
                raise _Enough
            self._seen[key] = self._shrink(trial) if self.failures else self.explore(trial)
        if self._seen[key] == "broken":
            raise _Broken

    def _replayed(self, trial: Trial) -> Trial:
        return self.bench.draw(trial.choices.again(style=self.bench.style, positive=()))

    def run(self) -> None:
        """Afterwards the last of `failures`, if there are any, is the simplest."""
        self._awaits_numbers = True
        self._search()
        if self.counts["raised"] and not self.failures:
            self.counts, self._seen, self._steps, self._awaits_numbers = Counter(), {}, 0, False
            self._search()
        # Shrinking skimps on the test for rounding, so its result is judged again in full.
        for shrunk in reversed(self.failures[1:]):
            trial = judge(self.bench, self._replayed(shrunk))
            if trial.verdict == "broken":
                self.failures = [trial]
                return
        del self.failures[1:]

    def _search(self) -> None:
        def holds(data: st.DataObject) -> None:
            self._step(data)

        with uniform_backend(f"{self.seed} {self.bench.check.name} {self.bench.style}") as backend:
            settings = hypothesis.settings(
                backend=backend,
                max_examples=_TRIES_PER_EXAMPLE * self.examples,
                phases=(Phase.generate, Phase.shrink),
                database=None,
                deadline=None,
                derandomize=False,
                report_multiple_bugs=False,
                suppress_health_check=list(HealthCheck),
                verbosity=Verbosity.quiet,
            )
            with suppress(_Broken, _Enough):
                hypothesis.seed(self.seed)(settings(hypothesis.given(st.data())(holds)))()
