"""From a finished search to its outcome, and to warnings of what it could not show."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

import torch
from torch import Tensor

from blueprint.ir.declarations import Field
from blueprint.testing.checks import PADDING
from blueprint.testing.locating import first_loss, first_not_finite
from blueprint.testing.results import Counterexample, Outcome
from blueprint.testing.scenes import scene_of
from blueprint.testing.search import Search
from blueprint.testing.trials import Bench, Trial, Verdict
from blueprint.testing.worlds.batches import Batch, with_reals


def _counterexample(bench: Bench, trial: Trial, seed: int) -> Counterexample:
    subject, reason = bench.subject, trial.reason
    field, expected, actual = None, None, None
    if trial.errors:
        field = max(trial.errors, key=trial.errors.__getitem__)
        expected, actual = trial.compared(field)
        found = f"is off by a relative {trial.error:.2g}"
        if trial.error == math.inf:
            found = "becomes NaN or infinite" if expected.shape == actual.shape else "changes shape"
        reason = reason or f"the output `{field.name}` {found}"
    elif trial.before and not trial.exception:
        field, actual = next(x for x in trial.before.items() if not x[1].isfinite().all())

    float32 = trial.choices.style.float32
    if float32:
        reason = f"in float32, {reason}"

    def passed(batch: Batch) -> dict[str, object]:
        taken = {name: x for name, x in batch.arguments.items() if subject.takes(name)}
        return with_reals(taken, Tensor.float) if float32 else taken

    printed = {
        label: bench.world.as_returned(field, x, trial.first.joined)
        for label, x in (("expected", expected), ("actual", actual))
        if field and x is not None
    }
    subject.weights.set(trial.draw)
    state = subject.state_dict()
    return Counterexample(
        symmetry=bench.check.name,
        inputs=passed(trial.first),
        element=trial.element,
        transformed=passed(trial.second),
        output=field.name if field else None,
        expected=expected,
        actual=actual,
        error=trial.error,
        reason=reason,
        layer=first_loss(bench, trial),
        seed=seed,
        weights={name: x.clone() for name, x in state.items() if isinstance(x, Tensor)},
        scene=scene_of(trial, field, expected, actual),
        printed=printed,
    )


def outcome_of(searches: Sequence[Search]) -> Outcome:
    """A check's outcome, from its searches. The ordinary one is first, and any failed one last."""
    ordinary, last = searches[0], searches[-1]
    bench, counts = ordinary.bench, sum((x.counts for x in searches), Counter[Verdict]())
    failure = last.failures[-1] if last.failures else None
    tested = counts["held"] + counts["broken"]
    if not (tested or counts["rounding"]):
        failure = ordinary.skipped.get("not finite")
        # A model of one fixed size takes no shorter sample to pad.
        if failure is None and bench.check.name != PADDING:
            refused = ordinary.skipped["refused"]
            raise ValueError(
                f"the model took none of the {counts.total()} inputs drawn for {bench.check.name}. "
                f"The first ended in {refused.reason}{bench.subject.how_called()}"
            ) from refused.exception
    worst = max(x.worst for x in searches if not x.bench.style.float32)
    figures = (bench.tolerance, tested, counts.total() - tested)
    if failure is None:
        return Outcome(bench.check.name, "holds" if tested else "untested", worst, *figures)
    found = _counterexample(bench, failure, ordinary.seed)
    return Outcome(bench.check.name, "violated", max(worst, found.error), *figures, found)


def doubts_of(searches: Sequence[Search]) -> Iterator[str]:
    ordinary = searches[0]
    counts, name = ordinary.counts, ordinary.bench.check.name
    if searches[-1].failures:
        return
    if counts["rounding"] > counts["held"]:
        yield f"most examples of {name} were skipped, as rounding alone decides their outputs"
    # An overflow on very large values is no news.
    for search in (x for x in searches if x.counts["not finite"] and x.bench.style.scale == 1):
        place = first_not_finite(search.bench, search.skipped["not finite"])
        where = f", first at {place}" if place else ""
        inputs = "inputs with ties" if search.bench.style.ties else "inputs"
        yield f"some {inputs} give NaN or infinity{where}; no claim speaks of those"
        break
    if counts["refused"] and not ordinary.bench.subject.report:
        yield f"the model refuses some inputs, with {ordinary.skipped['refused'].reason}"


def _rows(bench: Bench, field: Field, x: Tensor) -> Tensor:
    return x.reshape(-1, math.prod(bench.world.channel_axes(field)))


def constant_outputs(bench: Bench, trials: list[Trial]) -> Iterator[str]:
    """A constant has every symmetry, so to pass says nothing of the model."""
    suspects = dict.fromkeys(bench.world.signature.outputs, 0)
    for trial in trials:
        bench.subject.weights.set(trial.draw)
        runs = []
        for other in trials:
            with suppress(Exception):
                runs.append(bench.run(other.first))
        for field in tuple(suspects) if len(runs) > 1 else ():
            rows = torch.cat([_rows(bench, field, outputs[field]) for outputs in runs])
            suspects[field] += 1
            if not torch.allclose(rows, rows[:1], rtol=1e-12, atol=0):
                del suspects[field]
        if not suspects:
            return
    for field in (field for field, looks in suspects.items() if looks):
        yield f"the output `{field.name}` is constant, so it has every symmetry and shows nothing"
