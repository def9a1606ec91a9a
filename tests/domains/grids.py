"""Specs and inputs for the tests of grids."""

import torch

from tests.support import spec


def grid(layers, output="scalar(4)", symmetry="none", axes=2, boundary="periodic", **inputs):
    """A layer that is a string is an `update`."""
    layers = [{"update": x} if isinstance(x, str) else x for x in layers]
    domain = f"grid({axes}, boundary={boundary})"
    return spec(layers, inputs or None, {"h": output}, domain, symmetry)


def messages(message, aggregate="sum", neighbors="window(3)", **keys):
    return {"neighbors": neighbors, "message": message, "aggregate": aggregate, **keys}


def pooled(pool, k=2, phase="fixed", **keys):
    return {"pool": pool, "over": f"blocks({k}, phase={phase})", **keys}


def images(*extent, channels=4, batch=2):
    return torch.randn(batch, channels, *extent, dtype=torch.float64)


def assert_same(found, expected):
    torch.testing.assert_close(found, expected, rtol=1e-10, atol=1e-10)
