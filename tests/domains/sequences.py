"""What the tests of sequences share."""

import torch

from tests.support import spec

# Holes at the start, in the middle and at the end; a full sample; an empty one; a single step.
MASK = torch.tensor(
    [
        [0, 1, 1, 0, 1, 1, 0],
        [1, 1, 1, 1, 1, 1, 1],
        [0, 0, 0, 0, 0, 0, 0],
        [0, 0, 0, 1, 0, 0, 0],
    ],
    dtype=torch.bool,
)


def sequence(*layers, symmetry="none", out="scalar(4)", inputs=None, outputs=None):
    return spec(list(layers), inputs, outputs or {"h": out}, "sequence", symmetry)


def cell(update, state=None, **keys):
    state = {"h": "scalar(4)"} if state is None else state
    return {
        "neighbors": "previous",
        **({"state": state} if state else {}),
        **keys,
        "update": update,
    }


def steps(*shape):
    return torch.randn(*shape, dtype=torch.float64)


def padded_with_nan(width=4):
    return steps(*MASK.shape, width).masked_fill(~MASK[..., None], torch.nan)


def assert_equals_on_each(model, expected, width=4):
    """`expected` maps one sequence [steps, channels] to its output per step."""
    x = padded_with_nan(width)
    found = model(x, MASK)
    assert (found[~MASK] == 0).all()
    for row, real in enumerate(MASK):
        if real.any():
            torch.testing.assert_close(found[row, real], expected(x[row, real]), rtol=0, atol=1e-11)
    torch.testing.assert_close(model(x[1:2])[0], expected(x[1]), rtol=0, atol=1e-11)
