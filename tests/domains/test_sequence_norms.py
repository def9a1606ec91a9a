"""Under `causal`, `batch_norm` reads no later step, in training too."""

import pytest
import torch
from torch import nn

from tests.support import BACKENDS, built, spec


def causal(layer, kind="scalar(4)"):
    return spec([layer], {"x": kind}, {"h": kind}, "sequence", "causal")


def holes():
    mask = torch.rand(3, 6) < 0.7
    mask[:, 0], mask[0, 1] = torch.tensor([False, True, True]), True
    return mask


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize(
    ("layer", "kind"),
    [
        ({"update": "batch_norm(x)"}, "scalar(4)"),
        ({"update": "batch_norm(x)"}, "vector(4)"),
        ({"neighbors": "past", "update": "mean(batch_norm(x_j * x_i))"}, "scalar(4)"),
        ({"neighbors": "all", "update": "first(batch_norm(x_j * x_i))"}, "scalar(4)"),
    ],
)
def test_no_step_moves_when_a_later_one_changes(backend, masked, layer, kind):
    model, mask = built(causal(layer, kind), backend).train(), holes() if masked else None
    x = torch.randn(3, 6, 4, *[3][: "vector" in kind]).double()
    for cut in range(1, 6):
        other = torch.cat([x[:, :cut], 9 + torch.randn_like(x[:, cut:])], 1)
        torch.testing.assert_close(model(other, mask)[:, :cut], model(x, mask)[:, :cut])


@pytest.mark.parametrize("offset", [0, 1e6])
def test_a_step_has_the_statistics_of_the_batch_so_far(offset):
    model, mask = built(causal({"update": "batch_norm(x, name=n)"})).train(), holes()
    x, peer = torch.randn(3, 6, 4).double() + offset, nn.BatchNorm1d(4).double()
    peer.load_state_dict(model.n.state_dict())
    found = model(x, mask)
    for step in range(6):
        so_far = x[:, : step + 1][mask[:, : step + 1]]
        scaled = (x[:, step] - so_far.mean(0)) / (so_far.var(0, correction=0) + 1e-5).sqrt()
        expected = (scaled * peer.weight + peer.bias) * mask[:, step, None]
        torch.testing.assert_close(found[:, step], expected)
    peer(x[mask])
    torch.testing.assert_close(model.n.state_dict(), peer.state_dict())
    torch.testing.assert_close(model.eval()(x, mask)[mask], peer.eval()(x[mask]))


def test_it_trains_under_compile():
    model, x = built(causal({"update": "batch_norm(x)"})).train(), torch.randn(3, 6, 4).double()
    torch.testing.assert_close(torch.compile(model, fullgraph=True, backend="eager")(x), model(x))
    assert torch.autograd.gradcheck(model, x.requires_grad_())
