"""Large examples: as large as a model can afford, and with every cut of a sequence."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from blueprint.testing.choices import Choices
from blueprint.testing.judging import judge
from blueprint.testing.search import Search
from blueprint.testing.setting import real_inputs
from blueprint.testing.styles import Style
from blueprint.testing.subjects import Subject
from blueprint.testing.trials import Bench, Trial, relative_error
from blueprint.testing.worlds.base import World
from blueprint.testing.worlds.sequence import OtherFuture, steps_of

_SMALLEST = 16
# Work is counted in numbers written, and not in seconds, so that a seed replays on any machine.
_WORK_OF_A_CALL = 2e8
_WORK_OF_A_BATCH_OF_CUTS = 2e7
_WORK_OF_ALL_CUTS = 8e9
_WORK_OF_PROVED_CUTS = 2e8  # where the checker has the claim, and this is a second opinion
_MOST_CUTS_AT_ONCE = 50


class _Meter(TorchFunctionMode):
    written = 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        for x in result if isinstance(result, tuple) else [result]:
            if isinstance(x, Tensor) and x.layout is torch.strided and not x._is_view():
                self.written += x.numel()
        return result


def _work_of(world: World, subject: Subject, style: Style, nodes: int) -> int | None:
    """The work of one call on a sample of this size, or None if the model refuses it."""
    choices = Choices.seeded(0, replace(style, nodes=nodes))
    choices.positive = real_inputs(world.signature)
    arguments = world.collate([world.sample(choices)]).arguments
    with suppress(Exception), _Meter() as meter:
        subject(arguments)
        return 1 + meter.written
    return None


def _forecast(work: dict[int, float], nodes: int) -> float:
    """The work of twice as many nodes."""
    return work[nodes] ** 2 / work.get(nodes // 2, work[nodes]) if nodes in work else 0


def affordable_sizes(world: World, subject: Subject, style: Style) -> dict[int, float]:
    """Rising numbers of nodes that the model takes, each with the work of a call.

    A model of all triples of nodes must not be given enough of them to run out of memory.
    """
    assert style.nodes
    work: dict[int, float] = {}
    nodes, refused = _SMALLEST, None
    while True:
        if found := _work_of(world, subject, style, nodes):
            work[nodes] = found
        elif work:
            refused = nodes
        if refused:
            # The model has a longest length, which bisection finds.
            nodes = (max(work) + refused) // 2
            if nodes in work:
                return work
        elif nodes == style.nodes or _forecast(work, nodes) > _WORK_OF_A_CALL:
            return work
        elif subject.report and 2 * nodes >= style.nodes:
            # A spec's own model takes any size within its bounds, so the costliest call is spared.
            return work | {style.nodes: max(1, _forecast(work, nodes))}
        else:
            nodes = min(2 * nodes, style.nodes)


@dataclass
class LargeSearch:
    """Hypothesis would take too many runs, so a failure is shrunk by its size alone."""

    search: Search
    work: dict[int, float]

    def _drawn(self, number: int, **changes: Any) -> tuple[Bench, Trial]:
        bench = self.search.bench.styled(replace(self.search.bench.style, **changes))
        return bench, bench.draw(Choices.seeded(1000 * self.search.seed + number, bench.style))

    def _shrink(self, number: int, nodes: int) -> None:
        low, high, smallest = 1, nodes, None
        while high - low > high // 16 + 1:
            middle = (low + high) // 2
            with suppress(ValueError):  # too small a grid to shift
                if judge(*self._drawn(number, nodes=middle), nudges=1).verdict == "broken":
                    high = smallest = middle
                    continue
            low = middle
        if smallest and (trial := judge(*self._drawn(number, nodes=smallest))).verdict == "broken":
            self.search.failures = [trial]

    def _blocks(self, steps: int, nodes: int) -> Iterator[range]:
        """Batches of cuts, each given by the number of steps that it keeps."""
        start, world, report = 1, self.search.bench.world, self.search.bench.subject.report
        left = _WORK_OF_PROVED_CUTS if report and report.ok else _WORK_OF_ALL_CUTS
        while start < steps:
            size = min((n for n in self.work if n >= start), default=nodes)
            each = self.work[size] * (1 if world.fixed_count or world.sets else start / size)
            count = int(min(_MOST_CUTS_AT_ONCE, 1 + _WORK_OF_A_BATCH_OF_CUTS / each))
            if (left := left - count * each) < 0:
                self.search.note = f"every cut was tried only in the first {start} steps"
                return
            yield range(start, min(steps, start + count))
            start += count

    def _suspect_cuts(self, nodes: int) -> Iterator[tuple[int, int]]:
        """A leak at one step shows at one cut alone. The cuts are screened in batches."""
        steps = self._drawn(0, nodes=nodes)[1].sample.size[0]
        bench, trial = self._drawn(0, nodes=nodes, cut=(0, steps))
        assert isinstance(trial.element, OtherFuture)
        world, other = bench.world, trial.element.future
        bench.subject.weights.set(trial.draw)
        whole = bench.run(trial.first)
        for block in self._blocks(steps, nodes):
            # To save work, the new future ends soon after the cut.
            end = steps if world.fixed_count else block.stop
            cuts = [OtherFuture(kept, steps_of(other, kept, end)) for kept in block]
            bench.subject.weights.set(trial.draw)
            batch = world.collate([x.act(trial.sample) for x in cuts])
            errors = []
            for field, x in zip(whole, bench.subject(batch.arguments), strict=True):
                for row, cut in enumerate(cuts):
                    found = replace(batch, focus=row).read(field, x).double()
                    ends = world.compare((trial.sample, cut), field, whole[field], found)
                    errors.append((relative_error(*ends), cut.kept))
            error, kept = max(errors)
            if error > bench.tolerance:
                yield kept, end

    def _try_every_cut(self, nodes: int) -> None:
        try:
            for kept, end in self._suspect_cuts(nodes):
                # The shortest sequence that has this cut may show it too.
                for steps, cut in ((kept + 1, (kept, kept + 1)), (nodes, (kept, end))):
                    if self.search.explore(self._drawn(0, nodes=steps, cut=cut)[1]) == "broken":
                        return
        except Exception as error:
            self.search.note = f"not every cut was tried, as the model raised {error!r}"

    def run(self) -> None:
        search, sizes = self.search, sorted(self.work)
        for number in range(search.examples):
            for nodes in reversed(sizes):
                verdict = search.explore(self._drawn(number, nodes=nodes)[1])
                if verdict == "broken":
                    return self._shrink(number, nodes)
                if verdict != "refused":
                    break
        if not sizes:
            return
        if sizes[-1] != search.bench.style.nodes:
            search.note = f"the largest example had about {sizes[-1]} nodes"
        if search.bench.check.name == "causal":
            self._try_every_cut(sizes[-1])
