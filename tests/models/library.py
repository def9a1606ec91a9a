"""The shipped specs, for tests that hold for every one."""

from functools import cache

import pytest
import torch

import blueprint
from blueprint.testing import example_inputs
from tests.support import SPECS, on_device, redraw

NAMES = sorted(path.stem for path in SPECS.glob("*.yaml"))
every_spec = pytest.mark.parametrize("name", NAMES)


def path_of(name):
    return SPECS / f"{name}.yaml"


def shallow(name):
    """Params that leave out repeats of a layer and high degrees, which would only be slow."""
    params = blueprint.Spec.from_file(path_of(name)).params or ()
    return {key: 1 for key in params if key in ("depth", "degree", "angular")}


@cache
def class_of(name, backend):
    """Compiled once, for all tests."""
    return type(blueprint.build(path_of(name), shallow(name), backend=backend))


def model_of(name, backend="auto"):
    return redraw(class_of(name, backend)(), scale=0.2).eval()


def inputs_of(name, seed=0, dtype=torch.float32, **options):
    with torch.device("cpu"):
        arguments = example_inputs(path_of(name), shallow(name), seed, dtype=dtype, **options)
    return on_device(arguments, torch.get_default_device())


def assert_near(found, expected, tolerance=1e-4):
    """Relative to each tensor's largest number."""
    found, expected = ([x] if isinstance(x, torch.Tensor) else list(x) for x in (found, expected))
    for one, other in zip(found, expected, strict=True):
        scale = other.detach().abs().max().item() if other.numel() else 0
        torch.testing.assert_close(one, other, rtol=0, atol=tolerance * (scale + 1e-3))
