"""Every shipped spec, function and neighbourhood, through `build` and through emitted files.

python -m benchmarks.survey [--only TEXT ...]

The peer is the `reference` back end, which runs a formula as it is written. Each speed is of a
training step and then of inference.
"""

import inspect
import runpy
import sys
import tempfile
import warnings
from pathlib import Path

import torch

import blueprint
from benchmarks.contest import SPECS, inference, training
from benchmarks.formulas import one_layer_specs
from benchmarks.measure import is_chosen, peak_megabytes, print_row, race, usual_options
from blueprint.testing import example_inputs

# How many samples a batch has, and a sample's nodes or sides, where the spec leaves them free.
SIZES = {"small": (2, 19, 16), "large": (13, 150, 32)}
MOST_MEGABYTES_WHEN_SMALL = 50  # past this, `reference` has room for only one large sample
SIDE_OF_A_VOLUME = 12
ROOM_OF_A_POINT = 15  # about that of an atom in a solid, in cubic ångströms
WAYS = ("build", "emitted, torch", "emitted, native")


def emitted(spec, backend, name):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "emitted.py").write_text(blueprint.emit(spec, backend=backend))
        return runpy.run_path(str(path))[name]()


def models_of(spec, name):
    made = blueprint.build(spec), emitted(spec, "torch", name), emitted(spec, "native", name)
    return {
        "peer": blueprint.build(spec, backend="reference"),
        **dict(zip(WAYS, made, strict=True)),
    }


def arguments_of(report, spec, samples, nodes, side):
    domain = report.signature.domain
    size = {"grid": side, "sphere": None}.get(domain.name, nodes)
    if domain.name == "grid" and domain.shape.axes == 3:
        size = min(side, SIDE_OF_A_VOLUME)
    if domain.name == "grid" and domain.size:
        size = None
    given = example_inputs(spec, size=size, samples=samples, dtype=torch.float32)
    if "pos" in given and domain.name != "mesh":
        box = (ROOM_OF_A_POINT * nodes) ** (1 / 3)
        given["pos"] = box * torch.rand_like(given["pos"])
        if given.get("cell") is not None:
            given["cell"] = box * torch.eye(3).expand_as(given["cell"])
    return given


def row_of(models, given, options):
    """The cells, and the peer's megabytes."""
    call = inspect.signature(models["peer"].forward).bind(**given)
    call.apply_defaults()
    if not list(models["peer"].parameters()):
        for x in given.values():
            if torch.is_tensor(x) and x.is_floating_point():
                x.requires_grad_()
    times, megabytes = [], []
    for mode in (training, inference):
        steps = {way: mode(model, [call.args]) for way, model in models.items()}
        for step in steps.values():
            step()
        megabytes = megabytes or [peak_megabytes(steps[way]) for way in ("peer", "build")]
        times.append(race(steps, options.seconds, turn=0.01))
    speeds = ["; ".join(f"{x['peer'] / x[way]:.2f}x" for x in times) for way in WAYS]
    memory = "; ".join(f"{x:.0f}" for x in megabytes)
    return [f"{1e3 * times[0]['peer']:.3g}", *speeds, memory], megabytes[0]


def main():
    options = usual_options(__doc__, 0.15)
    warnings.simplefilter("ignore")
    warnings.filterwarnings("always", "using plain torch")
    specs = [*((f"specs/{x.name}", x) for x in sorted(SPECS.glob("*.yaml"))), *one_layer_specs()]
    if not (specs := [(title, x) for title, x in specs if is_chosen(title, options)]):
        sys.exit(f"no row has the words {' or '.join(options.only)}")
    header = ["model", "size", "`reference`, ms", *WAYS, "MB, its and `build`'s"]
    print_row(*header)
    print_row(*["---"] * len(header))
    for title, spec in specs:
        report = blueprint.check(spec)
        models, megabytes = models_of(spec, report.name), 0
        for size, (samples, *sizes) in SIZES.items():
            if size == "large" and megabytes > MOST_MEGABYTES_WHEN_SMALL:
                samples = 1
            given = arguments_of(report, spec, samples, *sizes)
            cells, megabytes = row_of(models, given, options)
            print_row(title, size, *cells)


if __name__ == "__main__":
    main()
