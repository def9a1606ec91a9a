"""Broken models that ordinary examples pass, and sound ones that hard examples must not alarm."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric import nn as gnn

import blueprint
from blueprint import compiler
from blueprint.testing import assert_symmetric, verification
from blueprint.testing.styles import ORDINARY
from tests.support import spec


def claim(domain, symmetry, inputs=None, output="scalar(3)"):
    inputs = {"x": "scalar(3)"} if inputs is None else inputs
    return {"domain": domain, "symmetry": symmetry, "inputs": inputs, "outputs": {"h": output}}


POOLED, POSITIONS = "scalar(3) per sample", {"pos": "position"}
SET, POOLED_SET = claim("set", "permutation"), claim("set", "permutation", output=POOLED)
GRAPH, MESH = claim("graph", "permutation"), claim("mesh", "permutation")
CLOUD = claim("set", "permutation", POSITIONS)
RIGID = claim("set", "E(3)", POSITIONS, "scalar")
PULLS = claim("set", ["permutation", "E(3)"], POSITIONS, "vector")
CAUSAL, WARP = claim("sequence", "causal"), claim("sequence", "time_warp")
TOKENS = claim("sequence", "causal", {"x": "category(2)"}, "scalar")
IMAGES = claim("grid(2, boundary=periodic)", "translation")
POOLED_IMAGES = claim("grid(2, boundary=periodic)", "translation", output=POOLED)
SPHERE = claim("sphere(bandwidth=4)", "SO(3)")


def rows_at(x, index):
    """Of a batch of sets."""
    return x[torch.arange(len(x)).view(-1, *[1] * (index.dim() - 1)), index]


def distances(pos):
    return (pos[:, None] - pos[:, :, None]).norm(dim=-1)


def neighbour_sum(x, edge_index):
    return torch.zeros_like(x).index_add(0, edge_index[1], x[edge_index[0]])


def first_neighbours(x, edge_index, most=256):
    edge_index = edge_index[:, edge_index[1].argsort(stable=True)]
    rank = torch.arange(edge_index.shape[1]) - torch.searchsorted(*[edge_index[1]] * 2)
    return neighbour_sum(x, edge_index[:, rank < most])


def mesh_edges(face):
    return torch.cat([face[:2], face[1:], face[::2].flip(0)], 1)


def plain_knn(k, measure=distances):
    def model(pos):
        nearest = measure(pos).topk(min(k + 1, pos.shape[1]), largest=False).indices
        return rows_at(pos, nearest).mean(2)

    return model


def first_within_reach(pos):
    near = distances(pos) < 1.5
    return (near & (near.cumsum(-1) <= 256)).to(pos.dtype) @ pos


def leak_at(step):
    def model(x):
        h = x.cumsum(1).double()
        if x.shape[1] > step + 1:
            h[:, step] += x[:, step + 1].relu()
        return h

    return model


class TopHalf(nn.Module):
    """Top-k pooling on a learned score."""

    def __init__(self):
        super().__init__()
        self.score = nn.Linear(3, 1)

    def forward(self, x, edge_index):
        kept = self.score(x)[:, 0].topk((len(x) + 1) // 2).indices
        return neighbour_sum(x * torch.zeros(len(x), 1).index_fill(0, kept, 1), edge_index)


class LateLeak(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(3, 3, batch_first=True)

    def forward(self, x):
        h = self.gru(x)[0]
        return torch.cat([h[:, :256], h[:, 256:].flip(1)], 1)


def brightest_pixel(x):
    place = x[:, 0].flatten(1).argmax(1)
    return rows_at(x.flatten(2).mT, place)


def above(threshold, axis):
    """The identity, but for a branch that reads a neighbouring place."""
    return lambda x, **_: torch.where(x > threshold, x + x.narrow(axis, 0, 1), x)


def unit_pull(pos):
    return F.normalize((pos[:, None] - pos[:, :, None]).sum(2), dim=-1)


BROKEN = {
    "argmax on a set": (POOLED_SET, lambda x: rows_at(x, x[..., 0].argmax(1))),
    "argmax of lengths": (POOLED_SET, lambda x: rows_at(x, x.norm(dim=-1).argmax(1))),
    "argmax on a grid": (POOLED_IMAGES, brightest_pixel),
    "argmax on a mesh": (MESH, lambda x, pos, face: x + x[x[:, 0].argmax()]),
    "largest bond of a mesh": (MESH, lambda x, pos, face: x + pos[pos.norm(dim=1).argmax()]),
    "topk on a graph": (GRAPH, TopHalf()),
    "knn of 1": (CLOUD, plain_knn(1)),
    "knn of 4": (CLOUD, plain_knn(4)),
    "knn of 20, by cdist": (CLOUD, plain_knn(20, lambda pos: torch.cdist(pos, pos))),
    "noise made a unit vector": (PULLS, unit_pull),
    "clamped coordinates": (RIGID, lambda pos: distances(pos.clamp(-50, 50)).sum(-1)),
    "clamped far out": (RIGID, lambda pos: (-distances(pos.clamp(-1e3, 1e3))).exp().sum(-1)),
    "clamped vectors": (
        claim("set", "O(3)", {"v": "vector"}, "vector"),
        lambda v: v.clamp(-50, 50),
    ),
    "a clamped mesh": (
        claim("mesh", "E(3)", {}, "vector"),
        lambda pos, face: pos.clamp(-50, 50) - pos.mean(0),
    ),
    "a clamped sphere": (SPHERE, lambda x: x.clamp(-50, 50)),
    "above 6 on a set": (SET, above(6, 1)),
    "above 1000 on a set": (SET, above(1000, 1)),
    "above 1000 on a graph": (GRAPH, above(1000, 0)),
    "above 1000 on a grid": (IMAGES, above(1000, 2)),
    "all below -100": (SET, lambda x: x.cumsum(1) if x.max() < -100 else x),
    "a leak above 1000": (CAUSAL, lambda x: x + (x.roll(-1, 1) > 1000)),
    "256 neighbours": (GRAPH, first_neighbours),
    "499 neighbours": (GRAPH, lambda x, edge_index: first_neighbours(x, edge_index, 499)),
    "256 neighbours on a mesh": (MESH, lambda x, pos, face: first_neighbours(x, mesh_edges(face))),
    "256 neighbours in space": (CLOUD, first_within_reach),
    "900 nodes": (POOLED_SET, lambda x: x[:, :900].sum(1)),
    "256 columns": (POOLED_IMAGES, lambda x: x[..., :256].sum((2, 3))),
    "512 pixels": (POOLED_IMAGES, lambda x: x.flatten(2)[..., :512].sum(2)),
    "a leak past 256 steps": (CAUSAL, LateLeak()),
    "a leak at step 41": (CAUSAL, leak_at(41)),
    "a leak at step 255": (CAUSAL, leak_at(255)),
    "a leak at step 998": (CAUSAL, leak_at(998)),
    "a leak of one token": (TOKENS, leak_at(613)),
    "a warp past 600 steps": (
        WARP,
        lambda x: x.cummax(1).values * (torch.arange(x.shape[1]) < 600)[:, None],
    ),
    "a path for float32": (SET, lambda x: x.cumsum(1) if x.element_size() == 4 else x),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_model_fails(name):
    found = blueprint.verify(*BROKEN[name]).counterexample
    assert found.symmetry not in ("batch mates", "padding")
    assert not torch.allclose(found.expected, found.actual, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("name", ["argmax on a set", "clamped far out", "256 neighbours"])
def test_ordinary_examples_would_pass_it(name, monkeypatch):
    monkeypatch.setattr(verification, "STYLES", [ORDINARY])
    assert blueprint.verify(*BROKEN[name]).ok


@pytest.mark.parametrize(
    ("name", "most"),
    [("argmax on a set", 4), ("knn of 1", 4), ("above 6 on a set", 4), ("256 neighbours", 560)],
)
def test_a_counterexample_is_small(name, most):
    inputs = blueprint.verify(*BROKEN[name]).counterexample.inputs
    assert next(iter(inputs.values())).shape[-2] <= most


def test_the_step_of_a_leak_is_named():
    found = blueprint.verify(*BROKEN["a leak at step 255"]).counterexample
    assert "follows step 255 " in str(found.element)


def test_a_condition_on_near_ties_excuses_no_exact_tie():
    layers = [{"neighbors": "knn(pos, 4)", "update": "mean(components(pos_j))"}]
    conditional = spec(layers, POSITIONS, {"h": "scalar(3)"}, "set")
    assert blueprint.check(conditional).guarantees[0].status == "conditional"
    assert blueprint.verify(conditional).ok
    assert not blueprint.verify(conditional, plain_knn(4)).ok


def knn_with_ties(pos):
    """Under a rotation, rounding decides which neighbours tie."""
    d = distances(pos)
    return (d <= d.kthvalue(min(3, d.shape[-1]), keepdim=True).values).sum(-1).double()


def mean_of_the_best(x):
    is_best = (x[..., :1] == x[..., :1].amax(1, keepdim=True)).double()
    return (x * is_best).sum(1) / is_best.sum(1)


def angles(pos):
    """Work that grows with the cube of the size, and `acos` at its steepest."""
    arms = F.normalize(pos[:, None] - pos[:, :, None], dim=-1)
    return (arms @ arms.mT).clamp(-1, 1).acos().sum((2, 3))


def handedness(pos):
    """0 on every symmetric shape."""
    r = pos - pos.mean(1, keepdim=True)
    a, b, c = ((r * (-r.norm(dim=-1, keepdim=True) / n).exp()).sum(1) for n in (1, 2, 3))
    return (torch.linalg.cross(a, b) * c).sum(-1)


def softmax_by_hand(x):
    return x.exp() / x.exp().sum(1, keepdim=True)


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.places, self.attention = nn.Embedding(200, 3), nn.MultiheadAttention(3, 1)

    def forward(self, x):
        h = (x + self.places(torch.arange(x.shape[1]))).transpose(0, 1)
        future = torch.ones(len(h), len(h), dtype=torch.bool).triu(1)
        return self.attention(h, h, h, attn_mask=future)[0].transpose(0, 1)


class Normed(nn.Module):
    def __init__(self):
        super().__init__()
        self.convs = nn.ModuleList(gnn.SAGEConv(3, 3, ["mean", "std", "max"]) for _ in range(3))
        self.norm = gnn.GraphNorm(3)

    def forward(self, x, edge_index, batch):
        for conv in self.convs:
            x = self.norm(conv(x, edge_index), batch).relu()
        return x


RIGID_SET = {**RIGID, "symmetry": ["permutation", "E(3)"]}
SOUND = {
    "ties share": (POOLED_SET, mean_of_the_best),
    "sorted values": (POOLED_SET, lambda x: x.sort(1).values[:, x.shape[1] // 2]),
    "knn with ties": (RIGID_SET, knn_with_ties),
    "plain knn, under rotation": (claim("set", "E(3)", POSITIONS, "position"), plain_knn(3)),
    "a cutoff, by cdist": (RIGID_SET, lambda pos: (torch.cdist(pos, pos) < 2).sum(-1).double()),
    "cdist": (RIGID_SET, lambda pos: (-torch.cdist(pos, pos)).exp().sum(-1)),
    "angles": (RIGID_SET, angles),
    "handedness": ({**PULLS, "outputs": {"h": "pseudoscalar per sample"}}, handedness),
    "a softened direction": (PULLS, lambda pos: F.normalize(pos - pos.mean(1, True), 2, -1, 0.01)),
    "overflow": (SET, softmax_by_hand),
    "a longest length": (CAUSAL, Decoder()),
    "normalised constants": (GRAPH, Normed()),
}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_model_passes(name):
    result = assert_symmetric(*SOUND[name])
    assert result.outcomes[0].examples > 60


def test_an_example_is_no_larger_than_the_model_affords():
    sizes = []

    def model(pos):
        sizes.append(pos.shape[1])
        return angles(pos)

    result = blueprint.verify(RIGID, model)
    assert max(sizes) <= 256 and f"about {max(sizes)} nodes" in result.notes[0]


def test_every_cut_is_tried_up_to_the_longest_length():
    def model(x):
        assert x.shape[1] <= 200
        return leak_at(190)(x)

    assert "follows step 190 " in str(blueprint.verify(CAUSAL, model).counterexample.element)


def test_a_condition_on_cancelling_sums_excuses_no_symmetric_shape(monkeypatch):
    layers = [{"update": "unit(sum(pos_j - pos_i))"}]
    pulls = spec(layers, POSITIONS, {"h": "vector"}, "set", "E(3)")
    assert blueprint.check(pulls).guarantees[0].status == "conditional"
    assert blueprint.verify(pulls).ok
    monkeypatch.setattr(compiler, "with_residues_zeroed", lambda program, found: program)
    assert "magnified" in blueprint.verify(pulls).counterexample.reason


def test_normals_that_tie_on_a_flat_mesh_are_a_near_tie_under_a_rotation():
    layer = {"neighbors": "knn(normal, 2)", "update": "sum(linear(area_j - area_i, 4))"}
    written = spec([layer], domain="mesh", symmetry="O(3)")
    assert blueprint.verify(written, backend="torch", examples=10).ok
