"""Compiles the Triton kernels of shipped specs for an H100, with no GPU, at a width of 128.

    python -m tests.kernels.sm_90 SPEC... [--formulas SEED...]

It prints a line of JSON for each kernel that a training step launches, with what `ptxas` reports.
Arguments and options are those of a real launch. It fails if one spills or uses atomics.
"""

import argparse
import contextlib
import io
import json
import os
import re
import tempfile
from types import SimpleNamespace

import torch

import blueprint
from blueprint.runtime.triton.trial import trial_site
from blueprint.testing import example_inputs
from tests.kernels.test_random_formulas import Formulas
from tests.models.library import path_of


def kernels_of(model):
    """Those that have loops in Triton."""
    found = [getattr(x, "gpu", x) for x in model.forward.__globals__.values()]
    return [x for x in found if type(getattr(x, "loops", None)).__name__ == "TritonLoops"]


def calls_of(model, arguments):
    """Each kernel that a call asks for, with the gradients that it wants. The twins answer."""
    calls = {}
    for kernel in kernels_of(model):
        kernel.least_rows = 0
        kernel.loops.is_ready = lambda twin, inputs, wanted, own=kernel: calls.update(
            {(own, inputs[0].dtype, wanted): None}
        )
    if kernels_of(model):
        model(**arguments)
    return list(calls)


def launches_of(model, arguments):
    launches = []

    def record(grid, function, *tensors, **constants):
        launches.append((function, (*grid.graph, *tensors), grid.options | constants))

    for kernel, dtype, wanted in calls_of(model, arguments):
        model.forward.__globals__["LaunchGrid"].__call__ = record
        kernel.loops.module.launching_on = contextlib.nullcontext
        site = trial_site(kernel, 1, "cpu")
        sizes = kernel.sizes(site) | {"constant": 1}
        inputs, seeds = (
            [torch.zeros(sizes[place], *shape, dtype=dtype) for place, *shape in own]
            for own in (kernel.takes, kernel.gives)
        )
        results = kernel.forward(site, wanted, inputs)
        kernel.backward(site, wanted, [*inputs, *(results[n] for n in kernel.keeps)], seeds)
    return launches


def identity(function, options):
    """The same for kernels that differ only in their names."""
    numbers = {}
    pattern = r"\b(?:d_)?(?:in|out|saved|tile|ready|kept|forward|backward)\d+"
    text = re.sub(pattern, lambda x: f"${numbers.setdefault(x[0], len(numbers))}", function.src)
    wanted = options.get("WANTED", 0)
    text = re.sub(r"WANTED & (\d+)", lambda x: str(bool(wanted & int(x[1]))), text)
    return text, options["REAL"], options["ROWS"], options["num_warps"]


def report(function, arguments, options):
    with contextlib.redirect_stdout(io.StringIO()) as log:
        ptx = function.warmup(*arguments, grid=(1,), **options).asm["ptx"]
    counts = {"registers": r"(\d+) registers", "spilled": r"(\d+) bytes spill stores"}
    found = {name: max(map(int, re.findall(x, log.getvalue()))) for name, x in counts.items()}
    return {
        "kernel": function.__name__,
        **found,
        "atomics": len(re.findall(r"\b(atom|red)\.", ptx)),
    }


@contextlib.contextmanager
def an_h100():
    os.environ.pop("TRITON_INTERPRET", None)
    with tempfile.TemporaryDirectory() as cache:  # a cached kernel has no report
        os.environ |= {"TRITON_CACHE_DIR": cache, "TRITON_DUMP_PTXAS_LOG": "1"}
        os.environ["TRITON_DISABLE_LINE_INFO"] = "1"
        import triton
        from triton.backends.compiler import GPUTarget

        driver = SimpleNamespace(
            get_current_device=lambda: 0,
            get_current_stream=lambda device: 0,
            get_current_target=lambda: GPUTarget("cuda", 90, 32),
        )
        triton.runtime.driver.set_active(driver)
        yield


def wide(name):
    params = blueprint.Spec.from_file(path_of(name)).params or ()
    return {key: 128 for key in ("width", "hidden") if key in params}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="SPEC")
    parser.add_argument("--formulas", nargs="*", type=int, default=[], help="seeds of random ones")
    given, seen, is_clean = parser.parse_args(), set(), True
    models = [(seed, Formulas(seed).spec(), None) for seed in given.formulas]
    models += [(name, path_of(name), wide(name)) for name in given.names]
    with an_h100():
        for name, spec, params in models:
            model = blueprint.build(spec, params, backend="triton")
            arguments = example_inputs(spec, params, 0, dtype=torch.float32)
            for function, tensors, options in launches_of(model, arguments):
                if (key := identity(function, options)) not in seen:
                    seen.add(key)
                    found = report(function, tensors, options)
                    is_clean = is_clean and not (found["spilled"] or found["atomics"])
                    print(json.dumps({"spec": name, **found}), flush=True)
    return 0 if is_clean else "a kernel spills registers or uses atomics"


if __name__ == "__main__":
    raise SystemExit(main())
