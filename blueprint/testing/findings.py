"""From a finished search to its outcome, and to warnings of what it could not show."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress

import torch
from torch import Tensor

from blueprint.ir.program import Field
from blueprint.testing.locating import first_loss, first_not_finite
from blueprint.testing.results import Counterexample, Outcome
from blueprint.testing.search import Search
from blueprint.testing.trials import Bench, Trial
from blueprint.testing.worlds.base import Batch


def _counterexample(bench: Bench, trial: Trial, seed: int) -> Counterexample:
    subject, reason = bench.subject, trial.reason
    field, expected, actual = None, None, None
    if trial.errors:
        field = max(trial.errors, key=trial.errors.__getitem__)
        expected, actual = trial.element.compare(field, trial.before[field], trial.after[field])
        found = f"is off by a relative {trial.error:.2g}"
        if trial.error == math.inf:
            found = "becomes NaN or infinite" if expected.shape == actual.shape else "changes shape"
        reason = reason or f"the output `{field.name}` {found}"
    elif trial.before and not trial.exception:
        field, actual = next(x for x in trial.before.items() if not x[1].isfinite().all())

    def passed(batch: Batch) -> dict[str, object]:
        return {name: x for name, x in batch.arguments.items() if subject.takes(name)}

    subject.weights.set(trial.draw)
    state = subject.module.state_dict() if subject.module is not None else {}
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
    )


def outcome_of(search: Search, failure: Trial | None) -> Outcome:
    bench, counts = search.bench, search.counts
    tested = counts["held"] + counts["broken"]
    if not (tested or counts["rounding"]):
        failure = search.skipped.get("not finite")
        # A model of one fixed size takes no shorter sample to pad.
        if failure is None and bench.check.needs != "mask":
            refused = search.skipped["refused"]
            raise ValueError(
                f"the model took none of the {counts.total()} inputs drawn for {bench.check.name}. "
                f"The first ended in {refused.reason}"
            ) from refused.exception
    figures = (bench.tolerance, tested, counts.total() - tested)
    if failure is None:
        return Outcome(bench.check.name, "holds" if tested else "untested", search.worst, *figures)
    found = _counterexample(bench, failure, search.seed)
    return Outcome(bench.check.name, "violated", max(search.worst, found.error), *figures, found)


def doubts_of(search: Search) -> Iterator[str]:
    counts, name = search.counts, search.bench.check.name
    if search.failures:
        return
    if counts["rounding"] > counts["held"]:
        yield f"most examples of {name} were skipped, as rounding alone decides their outputs"
    if counts["not finite"]:
        place = first_not_finite(search.bench, search.skipped["not finite"])
        where = f", first at {place}" * bool(place)
        yield f"some inputs give NaN or infinity{where}; no claim speaks of those"
    if counts["refused"] and not search.bench.subject.report:
        yield f"the model refuses some inputs, with {search.skipped['refused'].reason}"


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
