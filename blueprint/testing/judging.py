"""Telling a break of a claim from rounding, and from an input that the model can't take."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import torch

from blueprint.ir.declarations import Field
from blueprint.testing.choices import jittered
from blueprint.testing.setting import real_inputs
from blueprint.testing.styles import ORDINARY
from blueprint.testing.trials import Bench, Trial, largest, relative_error
from blueprint.testing.worlds.batches import Batch, with_reals

_NUDGES = 12
# A lattice stretched by a multiple of the first keeps exact coordinates. With the second, which
# moves the outputs further, their products are exact too, as in `torch.cdist`.
_STRETCHES = (2.0**-43, 2.0**-16)
_RANDOM = "the same input gives another answer each time"
_MAGNIFIED = (
    "a value that the shape's symmetry makes 0 arrives as rounding noise, and is magnified, "
    "as by dividing a vector by its length"
)


def _retreats(bench: Bench, trial: Trial) -> Iterator[Trial]:
    """The example, then tamer forms of it, for models that blow up or take only some values."""
    yield trial
    signature, draw = bench.world.signature, trial.draw
    positives = [frozenset[str](), real_inputs(signature, edges_only=True)]
    draws = [draw]
    if bench.redraw:
        draws += [replace(draw, gain=0.4), replace(draw, gain=0.1), replace(draw, gain=None)]
    # A claim of ours speaks only of finite values. In anyone else's model a NaN is a fault.
    if bench.subject.report:
        positives.append(real_inputs(signature))
        if bench.redraw:
            draws.append(replace(draw, gain=1.0, positive=True))
    for weights in dict.fromkeys(draws):
        for positive in dict.fromkeys(positives):
            if (weights, positive) != (draw, frozenset()):
                yield replace(bench.redrawn(trial, positive=positive), draw=weights)


def _is_random(bench: Bench, trial: Trial) -> bool:
    again = bench.run(trial.first)
    change = max(relative_error(x, again[f]) for f, x in trial.before.items())
    return change > trial.error / 100


def _rounded(batch: Batch, amount: float) -> Batch:
    """A rotation rounds each coordinate of a mesh as it does the largest, so none stays flat."""
    arguments = with_reals(batch.arguments, partial(jittered, amount=amount))
    if batch.world.signature.domain.name == "mesh":
        pos = arguments["pos"]
        arguments["pos"] = pos + (pos == 0) * amount * largest(pos) * torch.randn_like(pos)
    return replace(batch, arguments=arguments)


def _nudged(bench: Bench, trial: Trial, stretch: float) -> Trial:
    """The example run again, with inputs and weights that differ in their last digits.

    Exact ties stay, unless the change itself rounds the inputs, and so makes near ties of them.
    """
    nudged = bench.redrawn(trial, jitter=bench.jitter, stretch=stretch)
    batches = [nudged.first, nudged.second]
    if trial.element.rounds:
        batches = [_rounded(x, bench.jitter) for x in batches]
    bench.subject.weights.set(replace(trial.draw, jitter=bench.jitter))
    before, after = map(bench.run, batches)
    return replace(trial, before=before, after=after)


def _noise_floors(bench: Bench, trial: Trial) -> dict[Field, float]:
    """The rounding error of each output, from how much larger it is in float32 than in float64.

    No nudge reaches the rounding of a sum of constants, such as degrees.
    """
    ratio = torch.finfo(torch.float32).eps / torch.finfo(torch.float64).eps
    other = bench.styled(replace(bench.style, float32=not bench.style.float32))
    other_trial = other.attempt(replace(trial, before={}, after={}, errors={}))
    floors = dict.fromkeys(trial.after, 0.0)
    for f in other_trial.after if other_trial.error < math.inf else ():
        ours, theirs = torch.stack(trial.compared(f)), torch.stack(other_trial.compared(f))
        if not bench.style.float32:
            floors[f] = largest(ours - theirs) / ratio
        elif largest(theirs) < 1e-6 * largest(ours):
            floors[f] = largest(ours)
        else:
            floors[f] = largest(theirs[0] - theirs[1]) * ratio
    return floors


def _above_noise(bench: Bench, trial: Trial) -> dict[Field, float]:
    """The errors that are over the tolerance, but for those of outputs that are all noise."""
    floors = _noise_floors(bench, trial)
    reals = [x for x in trial.sample.tensors.values() if x.is_floating_point()]
    trace = bench.jitter / 10 * max([1, *map(largest, reals)])
    doubted = {}
    for f, error in trial.errors.items():
        size = max(map(largest, trial.compared(f)))
        if error > bench.tolerance and size > trace and error * size > 100 * floors[f]:
            doubted[f] = error
    return doubted


def _steady(
    bench: Bench, trial: Trial, errors: dict[Field, float], nudges: int, step: float
) -> dict[Field, float]:
    """Those errors that are much larger than what any nudge does to their outputs."""
    doubted = dict(errors)
    for number in range(1, nudges + 1):
        if not doubted:
            break
        try:
            nudged = _nudged(bench, trial, 1 + step * number)
        except ValueError:
            return {}
        for f, error in tuple(doubted.items()):
            ends = zip(nudged.compared(f), trial.compared(f), strict=True)
            moved = max(largest((new - old).nan_to_num(math.inf)) for new, old in ends)
            if not 4 * moved < error * max(map(largest, trial.compared(f))):
                del doubted[f]
    return doubted


def _is_rounding(bench: Bench, trial: Trial, nudges: int) -> bool:
    """Whether nudges move the outputs as far: at a near tie, or in an ill-conditioned model."""
    keeps_ties = bench.style.ties and not trial.element.rounds
    doubted = _above_noise(bench, trial)
    for step in _STRETCHES if keeps_ties else _STRETCHES[:1]:
        if steady := _steady(bench, trial, doubted, nudges, step):
            trial.errors = steady
            return False
    return True


def _gap(trial: Trial, output: Field, usual: float) -> float:
    """The relative error, where an output that a symmetry makes 0 is held to its usual size."""
    if not trial.errors or trial.error == math.inf:
        return math.nan
    expected, found = trial.compared(output)
    return largest(expected - found) / (max(largest(expected), largest(found), usual) or 1)


def _magnified_noise(bench: Bench, trial: Trial) -> Trial | None:
    """A failure on a symmetric shape that is no near tie, though rounding decides it.

    Bend the shape very slightly, and a tie is gone, while a magnified value is still inaccurate.
    Bend it well, and that is gone too, unless the model is ill-conditioned everywhere.
    """
    if not (bench.style.ties and bench.world.has_geometry) or bench.subject.single_precision:
        return None
    slight, bent = (bench.attempt(bench.redrawn(trial, blur=x)) for x in (1e-8, 0.1))
    for output in bent.after:
        gap = partial(_gap, output=output, usual=largest(bent.before[output]))
        if not (gap(trial) > bench.tolerance and max(1e-11, 1000 * gap(bent)) < gap(slight) < 1e-4):
            continue
        if largest(torch.sub(*trial.compared(output))) < 1e-11:
            continue  # nothing was magnified: the output is just small
        # It must matter in the precision that it is shown in.
        if gap(trial) > 1e-6:
            return replace(trial, errors={output: trial.errors[output]})
        narrow = bench.styled(replace(bench.style, float32=True))
        shown = narrow.attempt(narrow.redrawn(trial, style=narrow.style))
        if gap(shown) > 0.1:
            return replace(shown, errors={output: shown.errors[output]})
    return None


def judge(bench: Bench, trial: Trial, nudges: int = _NUDGES) -> Trial:
    """The trial with its verdict, or a tamer form of it that could be judged."""
    doubtful = []
    for tamer in _retreats(bench, trial):
        bench.attempt(tamer)
        if tamer.verdict == "held":
            return tamer
        if tamer.verdict == "broken" and tamer.error < math.inf:
            if not bench.subject.report and _is_random(bench, tamer):
                return tamer.judged("broken", _RANDOM)
            if bench.check.within or not _is_rounding(bench, tamer, nudges):
                return tamer
            if shown := _magnified_noise(bench, tamer):
                return shown.judged("broken", _MAGNIFIED)
            tamer.judged("rounding")
        doubtful.append(tamer)
        # Tamer weights won't take the ties out of an example.
        if sum(x.verdict == "rounding" for x in doubtful) == (1 if bench.style.ties else 2):
            break
    order = ("rounding", "broken", "not finite", "refused")
    trial = min(doubtful, key=lambda x: order.index(x.verdict))
    if trial.verdict == "not finite" and not bench.subject.report and bench.style == ORDINARY:
        trial.verdict = "broken"
    return trial
