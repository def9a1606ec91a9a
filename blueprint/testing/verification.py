"""`verify` and `assert_symmetric`."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from rich.console import Console
from rich.progress import Progress

from blueprint.api import build_report
from blueprint.checker.judge import judge
from blueprint.checker.signature import Overrides
from blueprint.compiler import Backend
from blueprint.spec import SpecLike
from blueprint.testing.checks import checks_of
from blueprint.testing.choices import Choices
from blueprint.testing.findings import constant_outputs, doubts_of, outcome_of
from blueprint.testing.results import Outcome, Result
from blueprint.testing.search import Search
from blueprint.testing.setting import Size, read_loosely, world_for
from blueprint.testing.subjects import Built, Foreign, Subject
from blueprint.testing.trials import Bench, Trial
from blueprint.testing.weights import Checkpoint, Weights, load_checkpoint
from blueprint.testing.worlds.base import World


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


def _prepare(subject: Subject, world: World, checkpoint: Checkpoint | None) -> None:
    if checkpoint is not None:
        if subject.module is None:
            raise ValueError("weights can be loaded only into a torch.nn.Module")
        load_checkpoint(subject.module, checkpoint)
    if not subject.report:
        # Lazy layers make their weights on the first call that works.
        for seed in range(8):
            with suppress(Exception):
                subject(world.collate([world.sample(Choices.seeded(seed))]).arguments)
                break
    subject.weights = Weights(subject.module, every_buffer=subject.report is not None)


def _second_opinion(failed: Search, redraws: bool, tolerance: float | None) -> Search | None:
    name = failed.bench.check.name
    for world in failed.bench.world.second_opinions(name):
        check = next(x for x in checks_of(world) if x.name == name)
        bench = Bench(world, failed.bench.subject, check, redraws, tolerance)
        search = Search(bench, failed.examples, failed.seed, failed.advance, shrinks=False)
        if search.run() is None and search.counts["held"]:
            return search
    return None


def verify(
    spec: SpecLike,
    model: Callable[..., Any] | None = None,
    *,
    params: Overrides = None,
    backend: Backend = "auto",
    unchecked: bool = False,
    examples: int = 25,
    seed: int = 0,
    weights: Checkpoint | None = None,
    redraw: bool | None = None,
    size: Size = None,
    radius: int | None = None,
    tolerance: float | None = None,
    progress: bool = False,
) -> Result:
    """Tests a spec's claims on `examples` random inputs each, in float64 and eval mode.

    Without `model`, the spec's own is built, and a refused spec raises `SpecError` unless
    `unchecked`. A `model` is any module or function with the spec's inputs and outputs; a module
    is copied first. Weights are redrawn for each example, but not those given as `weights`, nor
    for an approximate claim; `redraw` overrides that. `size` fixes the number of nodes or a grid's
    sides, `radius` is a model's receptive radius on a grid with a zero boundary, and `tolerance`
    is the relative error that an exact claim may have.
    """
    if examples < 1:
        raise ValueError(f"examples must be at least 1, but is {examples}")
    if tolerance is not None and not tolerance > 0:
        raise ValueError(f"tolerance must be above 0, but is {tolerance}")
    if radius is not None and radius < 0:
        raise ValueError(f"radius must be 0 or more, but is {radius}")
    with _own_randomness(seed):
        subject: Subject
        if model is None:
            report = judge(spec, params, unchecked)
            subject = Built(report, build_report(report, backend))
            world = world_for(report.signature, report, size, radius, strict=True, large=True)
        else:
            signature, layers = read_loosely(spec, params)
            subject = Foreign(signature, model)
            world = world_for(signature, layers, size, radius, large=True)
        _prepare(subject, world, weights)

        outcomes, warnings = [], []
        held: list[Trial] = []
        checks = list(checks_of(world))
        with Progress(console=Console(stderr=True), transient=True, disable=not progress) as bar:
            task = bar.add_task("", total=len(checks) * examples)
            for number, check in enumerate(checks):
                bar.update(task, description=check.name, completed=number * examples)
                if check.needs and not subject.takes(check.needs):
                    outcomes.append(Outcome(check.name, "untested", 0.0, 0.0, 0, 0))
                    warnings.append(
                        f"{check.name}: untested, as the model takes no `{check.needs}`"
                    )
                    continue
                redraws = weights is None and not check.within if redraw is None else redraw
                bench = Bench(world, subject, check, redraws, tolerance)
                search = Search(bench, examples, seed, partial(bar.advance, task))
                outcome = outcome_of(search, search.run())
                if not outcome.ok and (better := _second_opinion(search, redraws, tolerance)):
                    search, outcome = better, outcome_of(better, None)
                outcomes.append(outcome)
                warnings += filter(None, [world.caveat(check.name)] * (not outcome.ok))
                warnings += doubts_of(search)
                held = held or search.held
        warnings += constant_outputs(bench, held) if held else ()
    return Result(world.signature.name, seed, outcomes, list(dict.fromkeys(warnings)))


def assert_symmetric(
    spec: SpecLike, model: Callable[..., Any] | None = None, **options: Any
) -> Result:
    """`verify` for a test suite: raises `AssertionError` with the counterexample."""
    __tracebackhide__ = True
    result = verify(spec, model, **options)
    if not result.ok:
        raise AssertionError(str(result))
    return result
