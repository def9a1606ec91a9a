"""Stored specs and weights give the outputs that they gave when they were stored.

Beside each spec lie its `state_dict`, arguments and outputs. Never rewrite one: a change that fails
here needs a migration. `python -m tests.checkpoints.test_checkpoints` stores those of a new spec.
"""

from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

import blueprint
from blueprint.testing import example_inputs
from tests.support import BACKENDS, as_tuple, built

STORED = sorted(Path(__file__).parent.glob("*.yaml"))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_a_checkpoint_opens_whole(path, backend):
    stored = load_file(path.with_suffix(".safetensors"))
    weights, arguments, outputs = (
        {key.removeprefix(part): x for key, x in sorted(stored.items()) if key.startswith(part)}
        for part in ("weights/", "arguments/", "outputs/")
    )
    model = blueprint.build(path, backend=backend).double().eval()
    model.load_state_dict(weights)
    torch.testing.assert_close(as_tuple(model(**arguments)), tuple(outputs.values()))


def store(path):
    model, arguments = built(path, "reference"), example_inputs(path, samples=1)
    parts = {
        "weights": model.state_dict(),
        "arguments": arguments,
        "outputs": dict(enumerate(as_tuple(model(**arguments)))),
    }
    tensors = {f"{name}/{key}": x for name, part in parts.items() for key, x in part.items()}
    own = {key: x.detach().contiguous() for key, x in tensors.items()}
    save_file(own, path.with_suffix(".safetensors"))


if __name__ == "__main__":
    for path in STORED:
        if not path.with_suffix(".safetensors").exists():
            store(path)
