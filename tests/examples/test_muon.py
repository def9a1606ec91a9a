"""The examples' optimiser, against torch's own."""

import pytest
import torch
from muon import Muon

from tests.versions import needs_muon


@needs_muon
@pytest.mark.parametrize("weight_decay", [0, 2])
def test_its_steps_are_torchs_up_to_the_rounding_of_bfloat16(weight_decay):
    torch.manual_seed(0)
    start = [torch.randn(shape) for shape in [(16, 48), (40, 16), (16, 48), (16, 48)]]
    ours, theirs = ([torch.nn.Parameter(x.clone()) for x in start] for _ in range(2))
    optimisers = [
        Muon(ours, 0.01, weight_decay),
        torch.optim.Muon(theirs, 0.01, weight_decay, adjust_lr_fn="match_rms_adamw"),
    ]
    for _ in range(4):
        # The last matrix gets no gradient, and so must stay as it is.
        for own, other in zip(ours[:-1], theirs[:-1], strict=True):
            own.grad = torch.randn(own.shape)
            other.grad = own.grad.clone()
        for optimiser in optimisers:
            optimiser.step()
    for own, other, first in zip(ours, theirs, start, strict=True):
        assert (own - other).norm() <= 0.03 * (other - first).norm()
