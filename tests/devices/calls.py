"""Calls of a model on the stand-in, held to the same calls on the CPU."""

import torch

from tests.devices.standin import NAME, counted_waits
from tests.models.library import assert_near
from tests.support import as_tuple, on_device


def step(model, arguments):
    """The outputs and the weights' gradients on the host, and the waits of both passes."""
    weights = list(model.parameters())
    arguments = on_device(arguments, weights[0].device if weights else NAME)
    torch.manual_seed(0)
    with counted_waits() as waits:
        outputs = as_tuple(model(**arguments))
        loss = sum(x.sin().sum() for x in outputs)
        gradients = torch.autograd.grad(loss, weights, materialize_grads=True) if weights else ()
    # Some gradients are 0 but for rounding, so all are judged on one scale.
    joined = torch.cat([loss.new_zeros(1), *(x.flatten() for x in gradients)])
    return [x.detach().cpu() for x in (*outputs, joined)], waits


def waits_of(model, arguments, tolerance=1e-9):
    """It leaves the model on the device."""
    expected, _ = step(model.cpu(), arguments)
    found, waits = step(model.to(NAME), arguments)
    assert_near(found, expected, tolerance)
    return waits
