"""What a device does in another way than the CPU: long sums, searches and recurrent layers."""

import pytest
import torch

from blueprint.runtime.graph import search_tiles
from blueprint.runtime.graph.edges import Edges
from blueprint.runtime.graph.fixed_sum import fixed_sum
from blueprint.runtime.graph.search import search_by_blocks
from blueprint.runtime.graph.search_between import search_between
from blueprint.runtime.graph.sparse import neighbor_sum
from blueprint.runtime.graph.sparse_max import neighbor_max
from tests.devices.standin import NAME, counted_waits, without_float64
from tests.models.library import assert_near
from tests.support import built, derivatives, on_device, spec

SUMS = {
    "stored": lambda x, edges, w: edges.sum(edges.at_j(x)),
    "fixed": lambda x, edges, w: fixed_sum(x, edges, w.detach()),
    "weighted": lambda x, edges, w: neighbor_sum(x, edges, w),
    "largest": lambda x, edges, w: neighbor_max(x, edges),
}


@pytest.mark.parametrize("hub", [0, 49])
@pytest.mark.parametrize("name", SUMS)
def test_a_hub_is_summed_in_runs_without_a_wait_or_float64(name, hub):
    """Added one by one in float32, these equal terms would be 1e-4 off."""
    j, i = torch.cat([torch.full((2, 40_000), hub), torch.randint(1, 50, (2, 3000))], 1)

    def results(device, dtype):
        x = torch.full((50, 4), 0.1, dtype=dtype, device=device).requires_grad_()
        w = torch.ones(len(i), 1, dtype=dtype, device=device).requires_grad_()
        edges = Edges(j.to(device), i.to(device), 50)
        with counted_waits() as waits:
            total = SUMS[name](x, edges, w)
            (slope,) = torch.autograd.grad(total, x, torch.full_like(total, 0.1))
        assert waits == []
        return [y.detach().cpu() for y in (total, slope)]

    with without_float64():
        found = results(NAME, torch.float32)
    assert_near([x.double() for x in found], results("cpu", torch.float64), 2e-5)


@pytest.mark.parametrize("sizes", [[700], [300, 0, 2, 1, 90], [7] * 40, [1], [0]])
@pytest.mark.parametrize(("r", "k"), [(2.0, 0), (1e-3, 0), (torch.inf, 5), (torch.inf, 80)])
def test_a_search_in_tiles_finds_the_same_edges_in_four_waits(sizes, r, k, monkeypatch):
    """The points lie on a lattice far from the origin, so distances tie and points coincide."""
    monkeypatch.setattr(search_tiles, "WIDEST_TILE", 16)
    monkeypatch.setattr(search_tiles, "DEVICE_DISTANCES_AT_ONCE", 2**16)
    monkeypatch.setattr(search_tiles, "KEPT_BLOCKS", 1)
    sample = torch.repeat_interleave(torch.tensor(sizes))[torch.randperm(sum(sizes))]
    points = torch.randint(10, (len(sample), 3)).double() + 1e6
    searches = (
        lambda x, sample: torch.stack(search_by_blocks(x, sample, len(sizes), r, k)),
        lambda x, sample: search_between(x, sample, len(sizes), len(x) // 3, r, k),
    )
    for search in searches:
        given = points.to(NAME), sample.to(NAME)
        with counted_waits() as waits:
            found = search(*given)
        assert torch.equal(found.cpu(), search(points, sample))
        assert len(waits) <= 4, waits


@pytest.mark.parametrize("formula", ["lstm(x, 4)", "gru(x, 4)"])
@pytest.mark.parametrize("domain", ["sequence", "set"])
def test_a_recurrent_layer_has_every_derivative_in_eval_mode(domain, formula):
    model = built(spec([{"update": formula}], domain=domain, symmetry="none"))
    arguments = {"x": torch.randn(2, 3, 4).double()}
    expected = derivatives(model, arguments, second=True)
    for is_second in (False, True):
        found = derivatives(model.to(NAME), on_device(arguments, NAME), is_second)
        assert_near([x.cpu() for x in found], expected[: len(found)], 1e-9)


def test_a_step_waits_once():
    layers = [{"update": "lstm(embed(z, 4), 4)"}]
    model = built(spec(layers, {"z": "category(3)"}, domain="sequence", symmetry="causal"))
    z, state = torch.randint(3, (2, 3)), None
    expected, steps = model(z), z.to(NAME).split(1, 1)
    model.to(NAME)
    with counted_waits() as waits:
        for new in steps:
            found, state = model.step(new, state=state)
    assert_near(found.cpu(), expected[:, -1:], 1e-9)
    assert len(waits) == len(steps), waits
