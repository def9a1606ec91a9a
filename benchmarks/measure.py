"""Time and peak memory of a training step."""

import ctypes
import gc
import re
import statistics
import time
from dataclasses import dataclass
from pathlib import Path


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


def median_seconds(step, budget, at_least=3):
    times = []
    while len(times) < at_least or sum(times) < budget:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def measure(step, budget=2.0):
    """The first step compiles and builds what is remembered of the graph, and is left out."""
    step()
    megabytes = peak_megabytes(step)
    return Measurement(median_seconds(step, budget), megabytes)


def print_table(header, rows):
    print("\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows]))
