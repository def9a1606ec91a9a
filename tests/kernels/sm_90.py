"""Compiles the Triton kernels of shipped specs for an H100, with no GPU, at a width of 128.

    python -m tests.kernels.sm_90 gat nequip

It prints a line of JSON for each kernel, with what `ptxas` reports. Arguments and options are
those of a real launch. It needs a process in which Triton doesn't interpret.
"""

import contextlib
import io
import json
import os
import re
import sys
import tempfile
import time
from types import SimpleNamespace

import torch

import blueprint
from blueprint.runtime.triton.trial import trial_site
from tests.models.library import path_of


def kernels_of(model):
    """Those that have loops in Triton."""
    found = [getattr(x, "gpu", x) for x in model.forward.__globals__.values()]
    return [x for x in found if type(getattr(x, "loops", None)).__name__ == "TritonLoops"]


def compiled(model, dtype=torch.float32, seen=None):
    """What `ptxas` says of each kernel that isn't in `seen`, with all gradients wanted."""
    import triton
    from triton.backends.compiler import GPUTarget

    triton.runtime.driver.set_active(
        SimpleNamespace(
            get_current_device=lambda: 0,
            get_current_stream=lambda device: 0,
            get_current_target=lambda: GPUTarget("cuda", 90, 32),
        )
    )
    reports, seen = [], set() if seen is None else seen

    def compile_only(grid, kernel, *tensors, **constants):
        key = kernel.src.partition("(")[2], repr(grid.options), repr(constants)
        if key in seen:
            return
        seen.add(key)
        start = time.perf_counter()
        with contextlib.redirect_stdout(io.StringIO()) as log:
            arguments = *grid.graph, *tensors
            binary = kernel.warmup(*arguments, grid=(1,), **grid.options, **constants)
        counts = {"registers": r"(\d+) registers", "spilled": r"(\d+) bytes spill stores"}
        found = {name: re.findall(x, log.getvalue()) for name, x in counts.items()}
        reports.append(
            {"kernel": kernel.__name__, "rows": grid.options["ROWS"]}
            | {name: max(map(int, x), default=None) for name, x in found.items()}
            | {"barriers": binary.asm["ptx"].count("bar.sync"), "shared": binary.metadata.shared}
            | {"atomics": len(re.findall(r"\b(atom|red)\.", binary.asm["ptx"]))}
            | {"seconds": round(time.perf_counter() - start, 2)}
        )

    for kernel in kernels_of(model):
        model.forward.__globals__["LaunchGrid"].__call__ = compile_only
        kernel.loops.module.launching_on = contextlib.nullcontext
        site, wanted = trial_site(kernel, "cpu"), 2 ** len(kernel.takes) - 1
        sizes = kernel.sizes(site) | {"constant": 1}
        inputs, seeds = (
            [torch.zeros(sizes[place], *shape, dtype=dtype) for place, *shape in own]
            for own in (kernel.takes, kernel.gives)
        )
        results = kernel.forward(site, wanted, inputs)
        kernel.backward(site, wanted, [*inputs, *(results[n] for n in kernel.keeps)], seeds)
    return reports


def wide(name):
    params = blueprint.Spec.from_file(path_of(name)).params or ()
    changes = {"width": 128, "hidden": 128, "depth": 2}
    return {key: value for key, value in changes.items() if key in params}


def main(names):
    os.environ.pop("TRITON_INTERPRET", None)
    seen = set()
    with tempfile.TemporaryDirectory() as cache:  # a cached kernel has no report
        os.environ |= {"TRITON_CACHE_DIR": cache, "TRITON_DUMP_PTXAS_LOG": "1"}
        for name in names:
            model = blueprint.build(path_of(name), wide(name), backend="triton")
            for report in compiled(model, seen=seen):
                print(json.dumps({"spec": name, **report}), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
