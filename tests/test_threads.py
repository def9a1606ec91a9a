"""Threads that check, build and call at once get what one thread gets."""

import os
import subprocess
import sys

from tests.support import ROOT

# In a new process with an empty cache, so that every import, registration and compilation races.
SCRIPT = """
import pickle, sys, threading
from concurrent.futures import ThreadPoolExecutor

import blueprint

sys.setswitchinterval(1e-5)


def together(work):
    start = threading.Barrier(4)

    def run(number):
        start.wait()
        return work(number)

    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(run, range(4)))


paths = [f"specs/{name}.yaml" for name in ("gat", "schnet", "cnn", "lstm")]
reports = together(lambda n: str(blueprint.check(paths[n])))
sources = together(lambda n: blueprint.emit(paths[n % 2], backend="native"))
models = together(lambda n: blueprint.build(paths[0], backend="native"))
assert reports == [str(blueprint.check(path)) for path in paths]
assert sources == [blueprint.emit(paths[n % 2], backend="native") for n in range(4)]
assert len({id(next(model.parameters())) for model in models}) == 4

import torch

torch.manual_seed(0)
x, edge_index = torch.randn(9, 16), torch.randint(9, (2, 30))
reference = blueprint.build(paths[0], backend="reference").eval()


def gradient(model):
    model.load_state_dict(reference.state_dict())
    leaf = x.clone().requires_grad_()
    return torch.autograd.grad(model.eval()(leaf, edge_index).square().sum(), leaf)


torch.testing.assert_close(together(lambda n: gradient(models[n])), [gradient(reference)] * 4)

stored = pickle.dumps(models[0])
del sys.modules[type(models[0]).__module__]
assert len({type(model) for model in together(lambda n: pickle.loads(stored))}) == 1
"""


def test_four_threads_get_four_models(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT],
        cwd=ROOT,
        env={**os.environ, "BLUEPRINT_CACHE": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
