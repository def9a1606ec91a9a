"""`verify` and `assert_symmetric`."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import torch
from rich.console import Console
from rich.progress import Progress
from torch import nn

from blueprint.api import modules_by_name
from blueprint.checker.signature import Overrides
from blueprint.compiler import Backend
from blueprint.frontend.spec import SpecLike
from blueprint.ir.declarations import OWN
from blueprint.report import judge
from blueprint.testing.checks import Check, checks_of, stepping_check
from blueprint.testing.choices import Choices
from blueprint.testing.findings import constant_outputs, doubts_of, outcome_of
from blueprint.testing.large import LargeSearch, affordable_sizes
from blueprint.testing.results import Outcome, Result
from blueprint.testing.search import Search
from blueprint.testing.setting import Size, read_loosely, world_for
from blueprint.testing.styles import ORDINARY, STYLES, Style
from blueprint.testing.subjects import Built, Foreign, Subject
from blueprint.testing.supplied import (
    Modules,
    private_copies,
    rows_check,
    rows_check_name,
    stand_ins,
)
from blueprint.testing.trials import Bench
from blueprint.testing.weights import Checkpoint, Weights, load_state, read_checkpoint, take_part
from blueprint.testing.worlds.base import World

_LONG_PROGRAM = 150  # operations. A proved model with more gets fewer hard examples
_STEPPING_SHARE = 0.3


@contextmanager
def _own_randomness(seed: int) -> Iterator[None]:
    python, numpy = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]), torch.inference_mode(False):
            torch.default_generator.manual_seed(seed % 2**63)
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


def _load(subject: Subject, checkpoint: Checkpoint, supplied: Modules) -> None:
    if subject.module is None:
        raise ValueError("weights can be loaded only into a torch.nn.Module")
    state = read_checkpoint(checkpoint)
    for declared in subject.report.signature.supplied if subject.report else ():
        state, part = take_part(state, declared.name)
        if part and isinstance(module := supplied.get(declared.name), nn.Module):
            load_state(module, part)
    load_state(subject.module, state)


def _prepare(subject: Subject, world: World) -> None:
    if not subject.report:
        # Lazy layers make their weights on the first call that works.
        for seed in range(8):
            with suppress(Exception):
                subject(world.collate([world.sample(Choices.seeded(seed))]).arguments)
                break
    subject.weights = Weights(subject.module, every_buffer=subject.report is not None)


@dataclass
class _Examiner:
    """Tries a check in every style of example."""

    subject: Subject
    examples: int
    seed: int
    tolerance: float | None
    advance: Callable[[], None]
    _sizes: dict[Style, dict[int, float]] = field(default_factory=dict)

    def plan(self, world: World, check: Check) -> dict[Style, int]:
        """How many examples of each style. An approximation is measured on ordinary ones."""
        report = self.subject.report
        is_proved = report is not None and report.ok
        effort = min(1, _LONG_PROGRAM / len(report.program.values)) if report and is_proved else 1
        counts = {ORDINARY: self.examples}
        for style in () if check.within else filter(world.draws, STYLES):
            count = round(style.share * self.examples) * effort
            # Time is saved where faults are rare. Ties and their rounding are what a proof misses.
            if not check.is_claim or (is_proved and not style.ties):
                count /= 2
            if style.nodes and is_proved and not check.is_claim and world.signature.domain.claims:
                continue
            if count and style != ORDINARY:
                counts[style] = math.ceil(count)
        return counts

    def searches(self, world: World, check: Check, redraws: bool, shrinks: bool) -> list[Search]:
        """Runs a search in each style, and stops after the first that fails."""
        bench, done = Bench(world, self.subject, check, redraws, self.tolerance), []
        for style, count in self.plan(world, check).items():
            search = Search(bench.styled(style), count, self.seed, self.advance, shrinks)
            done.append(search)
            if style.nodes:
                if style not in self._sizes:
                    self._sizes[style] = affordable_sizes(world, self.subject, style)
                LargeSearch(search, self._sizes[style]).run()
            else:
                search.run()
            takes_none = not (done[0].counts["held"] or done[0].counts["rounding"])
            if search.failures or takes_none:
                break
        return done

    def examine(self, world: World, check: Check, redraws: bool) -> list[Search]:
        searches = self.searches(world, check, redraws, shrinks=True)
        for other in world.second_opinions(check.name) if searches[-1].failures else ():
            same = next(x for x in checks_of(other) if x.name == check.name)
            again = self.searches(other, same, redraws, shrinks=False)
            if again[0].counts["held"] and not again[-1].failures:
                return again
        if check.name == "causal" and not searches[-1].failures:
            searches += self._stepping(world, redraws)
        return searches

    def _stepping(self, world: World, redraws: bool) -> list[Search]:
        has_steps = any(field.per == OWN for field in world.signature.outputs)
        if not (isinstance(self.subject, Built) and self.subject.steps and has_steps):
            return []
        bench = Bench(world, self.subject, stepping_check(world), redraws, self.tolerance)
        search = Search(bench, math.ceil(_STEPPING_SHARE * self.examples), self.seed, self.advance)
        search.run()
        return [search]


def _untested(check: str) -> Outcome:
    return Outcome(check, "untested", 0.0, 0.0, 0, 0)


def verify(
    spec: SpecLike,
    model: Callable[..., Any] | None = None,
    *,
    params: Overrides = None,
    modules: Modules | None = None,
    backend: Backend = "auto",
    unchecked: bool = False,
    examples: int = 25,
    seed: int = 0,
    weights: Checkpoint | None = None,
    redraw: bool | None = None,
    size: Size = None,
    radius: float | None = None,
    tolerance: float | None = None,
    progress: bool = False,
) -> Result:
    """Tests each of a spec's claims, in eval mode, on `examples` random inputs and on hard ones.

    The hard inputs come in proportion: ties, symmetric shapes, large values and sizes, float32.

    Without `model`, the spec's own is built, and a refused spec raises `SpecError` unless
    `unchecked`. A `model` is any module or function with the spec's inputs and outputs; a module
    is copied first. Weights are redrawn for each example, but not those given as `weights`, nor
    for an approximate claim; `redraw` overrides that. `size` fixes the number of nodes or a grid's
    sides, `radius` is a model's receptive radius on a grid with a zero boundary, or its cutoff
    in a crystal, and `tolerance` is the relative error that an exact claim may have.

    `modules` is as for `build`. Each is copied, and tested for treating each row alone. One that
    is left out gets a stand-in.
    """
    for name, number in (("examples", examples), ("seed", seed)):
        if not isinstance(number, Integral):
            raise TypeError(f"{name} must be a whole number, but is {number!r}")
    if examples < 1:
        raise ValueError(f"examples must be at least 1, but is {examples}")
    if tolerance is not None and not tolerance > 0:
        raise ValueError(f"tolerance must be above 0, but is {tolerance}")
    if radius is not None and not 0 <= radius < math.inf:
        raise ValueError(f"radius must be 0 or more, but is {radius}")
    if modules and model is not None:
        raise ValueError("modules are for the spec's own model, so they can't go with `model`")
    with _own_randomness(seed):
        supplied = private_copies(modules_by_name(modules))
        subject: Subject
        if model is None:
            report = judge(spec, params, unchecked)
            subject = Built(report, backend, {**supplied, **stand_ins(report.signature, supplied)})
            world = world_for(report.signature, report, size, radius, strict=True, large=True)
        else:
            signature, layers = read_loosely(spec, params)
            subject = Foreign(signature, model)
            world = world_for(
                signature, layers, size, radius, large=True, takes_pbc=subject.takes("pbc")
            )
        if weights is not None:
            _load(subject, weights, supplied)
        _prepare(subject, world)

        outcomes, warnings, notes = [], [], []
        ordinary: list[Search] = []
        # A module that mixes its rows is the cause of whatever else fails, so it comes first.
        jobs: list[tuple[World, Subject, Check]] = []
        for declared in world.signature.supplied if model is None else ():
            if declared.name in supplied:
                jobs.append(rows_check(declared, supplied[declared.name]))
            else:
                name = rows_check_name(declared)
                outcomes.append(_untested(name))
                warnings.append(f"{name}: untested, as a stand-in took the module's place")
        jobs += [(world, subject, check) for check in checks_of(world)]
        with Progress(console=Console(stderr=True), transient=True, disable=not progress) as bar:
            task = bar.add_task("")
            examiners = {
                x: _Examiner(x, examples, seed, tolerance, partial(bar.advance, task))
                for _, x, _ in jobs
            }
            for setting, tested, check in jobs:
                total = sum(examiners[tested].plan(setting, check).values())
                bar.reset(task, description=check.name, total=total)
                if missing := next((x for x in check.needs if not tested.takes(x)), None):
                    outcomes.append(_untested(check.name))
                    warnings.append(f"{check.name}: untested, as the model takes no `{missing}`")
                    continue
                redraws = redraw
                if redraws is None:
                    redraws = weights is None and not check.within
                searches = examiners[tested].examine(setting, check, redraws)
                outcomes.append(outcome_of(searches))
                if not outcomes[-1].ok and (caveat := setting.caveat(check.name)):
                    warnings.append(caveat)
                warnings += doubts_of(searches)
                notes += [x.note for x in searches if x.note]
                ordinary.append(searches[0])
        if search := next((x for x in ordinary if x.held and x.bench.subject is subject), None):
            warnings += constant_outputs(search.bench, search.held)
    warnings, notes = (list(dict.fromkeys(x)) for x in (warnings, notes))
    return Result(world.signature.name, seed, outcomes, warnings, notes)


def assert_symmetric(
    spec: SpecLike, model: Callable[..., Any] | None = None, **options: Any
) -> Result:
    """`verify` for a test suite: raises `AssertionError` with the counterexample."""
    __tracebackhide__ = True
    result = verify(spec, model, **options)
    if not result.ok:
        raise AssertionError(str(result))
    return result
