"""Time and peak memory of a training step."""

import argparse
import ctypes
import gc
import re
import statistics
import time
from dataclasses import dataclass
from pathlib import Path

import torch


@dataclass(frozen=True)
class Measurement:
    seconds: float
    megabytes: float


def _resident(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def peak_megabytes(step):
    """The most that one step adds to the resting process (Linux)."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    resting = _resident("VmRSS")
    step()
    return _resident("VmHWM") - resting


def race(steps, budget, rounds=3):
    """The median seconds of each of these named steps.

    They take turns, so that the machine's changes of pace fall on all alike. In its turn a quick
    step repeats for a tenth of a second, as it would in a training loop.
    """
    times = {name: [] for name in steps}
    while rounds > 0 or sum(map(sum, times.values())) < budget:
        rounds -= 1
        for name, step in steps.items():
            end = time.perf_counter() + 0.1
            while (start := time.perf_counter()) < end:
                step()
                times[name].append(time.perf_counter() - start)
    return {name: statistics.median(own) for name, own in times.items()}


def measure(steps, budget=6.0):
    """A step's first call compiles, and builds what is remembered of a graph, so it is left out."""
    megabytes = {}
    for name, step in steps.items():
        step()
        megabytes[name] = peak_megabytes(step)
    return {name: Measurement(x, megabytes[name]) for name, x in race(steps, budget).items()}


def backward_step(model, *arguments):
    def step():
        model.zero_grad()
        result = model(*arguments)
        outputs = result if isinstance(result, tuple) else (result,)
        sum(x.square().mean() for x in outputs).backward()

    return step


def usual_options(description, seconds, **flags):
    """Reads the command line, and seeds torch and sets its threads. `flags` have their help."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--seconds", type=float, default=seconds, help="for each row")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--only", default="", help="the rows whose title holds this")
    for name, text in flags.items():
        parser.add_argument(f"--{name}", action="store_true", help=text)
    options = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(options.threads)
    return options


def print_table(header, rows):
    print("\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows]))
