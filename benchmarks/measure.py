"""Time and peak memory of a training step."""

import argparse
import ctypes
import gc
import math
import re
import statistics
import sys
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


def moved(x, device):
    """A tensor on the device, as a leaf. Anything else stays as it is."""
    if not torch.is_tensor(x) or device == "cpu":
        return x
    return x.detach().to(device).requires_grad_(x.requires_grad)


def seconds_of(step, device="cpu"):
    """From an idle device until it has done the step's work."""
    wait = (lambda: None) if device == "cpu" else torch.get_device_module(device).synchronize
    wait()
    start = time.perf_counter()
    step()
    wait()
    return time.perf_counter() - start


def _peak_allocated(step, allocator):
    if not hasattr(allocator, "max_memory_allocated"):
        return math.nan
    allocator.reset_peak_memory_stats()
    resting = allocator.memory_allocated()
    step()
    return (allocator.max_memory_allocated() - resting) / 2**20


def peak_megabytes(step, device="cpu"):
    """The most that one step adds to the resting process (Linux), or to torch's use of a device."""
    gc.collect()
    if device != "cpu":
        return _peak_allocated(step, torch.get_device_module(device))
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    resting = _resident("VmRSS")
    step()
    return _resident("VmHWM") - resting


def race(steps, budget, rounds=3, device="cpu", turn=0.1):
    """The median seconds of each of these named steps.

    They take turns, so that the machine's changes of pace fall on all alike. In its turn a quick
    step repeats for `turn` seconds, as it would in a training loop.
    """
    times = {name: [] for name in steps}
    while rounds > 0 or sum(map(sum, times.values())) < budget:
        rounds -= 1
        for name, step in steps.items():
            end = time.perf_counter() + turn
            while time.perf_counter() < end:
                times[name].append(seconds_of(step, device))
    return {name: statistics.median(own) for name, own in times.items()}


def measure(steps, budget=6.0, device="cpu"):
    """A step's first call compiles, and builds what is remembered of a graph, so it is left out."""
    megabytes = {}
    for name, step in steps.items():
        step()
        megabytes[name] = peak_megabytes(step, device)
    times = race(steps, budget, device=device)
    return {name: Measurement(x, megabytes[name]) for name, x in times.items()}


def usual_options(description, seconds, **more):
    """Reads the command line, and seeds torch and sets its threads.

    `more` has the keywords of `add_argument`, for each further option.
    """
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--seconds", type=float, default=seconds, help="for each row")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--only", nargs="+", default=[""], help="words of a title or a section")
    parser.add_argument("--eager", action="store_true", help="leave out torch.compile")
    parser.add_argument("--device", default="cpu", help="a kind of device, such as cuda")
    parser.add_argument(
        "--backend",
        choices=("auto", "native", "triton", "torch"),
        help="native on a CPU, else auto",
    )
    for name, keywords in more.items():
        parser.add_argument(f"--{name}", **keywords)
    options = parser.parse_args()
    try:
        torch.empty(0, device=options.device)
    except (RuntimeError, AssertionError) as error:
        parser.error(f"there is no device {options.device}: {str(error).splitlines()[0]}")
    options.backend = options.backend or ("native" if options.device == "cpu" else "auto")
    torch.manual_seed(0)
    torch.set_num_threads(options.threads)
    return options


def is_chosen(title, options):
    return any(words in title for words in options.only)


def print_left_out(title, reason):
    """On stderr, so that the tables stay whole."""
    print(f"left out {title}: {reason}", file=sys.stderr, flush=True)


def working(steps, title, options):
    """The peers' steps that are wanted, each run once. On a device, one that fails is left out."""
    found = {}
    for name, make in steps.items():
        if options.eager and "compiled" in name:
            continue
        try:
            (step := make())()
        except Exception as error:
            if options.device == "cpu":
                raise
            print_left_out(f"{name} in {title}", f"{error!r:.200}")
        else:
            found[name] = step
    return found


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print_row(*row)
