import pytest
import torch
from e3nn.util.test import assert_equivariant
from scipy.stats import ortho_group
from torch_geometric.data import Batch, Data
from torch_geometric.nn.models.schnet import GaussianSmearing, InteractionBlock

import blueprint
from tests.support import SPECS, built, spec


def complete(nodes):
    return (~torch.eye(nodes).bool()).nonzero().T


@pytest.fixture
def float64():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def test_e3nn_finds_painn_equivariant(float64):
    model, z = built(SPECS / "painn.yaml", params={"width": 4}), torch.randint(10, (7,))
    assert_equivariant(
        lambda pos: tuple(x.view(len(x), -1) for x in model(z, pos)),
        args_in=[2 * torch.randn(7, 3)],
        irreps_in=["cartesian_points"],
        irreps_out=["0e", "1o"],
        tolerance=1e-9,
        ntrials=3,
    )


def test_e3nn_finds_egnn_equivariant(float64):
    model = built(SPECS / "egnn.yaml", params={"width": 4})
    assert_equivariant(
        lambda x, pos: tuple(model(x, pos, complete(7))),
        args_in=[torch.randn(7, 4), torch.randn(7, 3)],
        irreps_in=["4x0e", "cartesian_points"],
        irreps_out=["4x0e", "cartesian_points"],
        tolerance=1e-9,
        ntrials=3,
    )


@pytest.mark.parametrize("dimension", [1, 2, 5])
def test_egnn_in_other_dimensions(dimension):
    model = built(SPECS / "egnn.yaml", params={"dimension": dimension, "width": 4})
    x, pos, shift = (torch.randn(*n).double() for n in [(6, 4), (6, dimension), (dimension,)])
    turn = torch.tensor(ortho_group.rvs(dimension, random_state=0)).view(dimension, dimension)
    h, moved = model(x, pos, complete(6))
    for matrix in (turn, torch.cat([-turn[:1], turn[1:]])):
        found = model(x, pos @ matrix + shift, complete(6))
        torch.testing.assert_close(
            tuple(found), (h, moved @ matrix + shift), rtol=1e-10, atol=1e-10
        )


def test_schnet_equals_pytorch_geometrics_interaction_block(float64):
    model = built(SPECS / "schnet.yaml", params={"depth": 1, "bases": 6})
    block = InteractionBlock(16, 6, 16, cutoff=5.0)
    ours = [model.filter1, model.filter2, model.lin1, model.lin2, model.lin3]
    theirs = [block.mlp[0], block.mlp[2], block.conv.lin1, block.conv.lin2, block.lin]
    for source, target in zip(ours, theirs, strict=True):
        target.load_state_dict(source[0].state_dict())
    z, pos = torch.randint(10, (12,)), 2 * torch.randn(12, 3, requires_grad=True)
    edges = complete(12)
    edges = edges[:, (pos[edges[0]] - pos[edges[1]]).norm(dim=1) < 5]
    d, h = (pos[edges[0]] - pos[edges[1]]).norm(dim=1), model.embedding(z)
    h = h + block(h, edges, d, GaussianSmearing(0, 5, 6)(d))
    energy = model.out2(block.act(model.out1(h))).sum(0)
    torch.testing.assert_close(tuple(model(z, pos)), (energy, -torch.autograd.grad(energy, pos)[0]))


def test_takes_a_batch_of_molecules():
    model = built(SPECS / "schnet.yaml")
    molecules = [Data(z=torch.randint(10, (n,)), pos=torch.randn(n, 3).double()) for n in (3, 5)]
    expected = torch.cat([model(x.z, x.pos).energy for x in molecules])
    torch.testing.assert_close(model(Batch.from_data_list(molecules)).energy, expected)


def test_chirality_tells_mirror_images_apart():
    model = built(SPECS / "chirality.yaml")
    z, pos = torch.tensor([6, 1, 7, 8, 9]), torch.randn(5, 3).double()
    assert model(z, pos).abs() > 1e-3
    torch.testing.assert_close(model(z, -pos), -model(z, pos))
    assert model(z, pos * torch.tensor([1, 1, 0])).abs() < 1e-12


def test_the_classifier_ignores_a_motion_and_dgcnn_does_not():
    pos = torch.randn(2, 40, 3).double()
    moved = pos @ torch.tensor(ortho_group.rvs(3, random_state=0)) + 3
    invariant, plain = (built(SPECS / f"{x}.yaml") for x in ("point_cloud_classifier", "dgcnn"))
    torch.testing.assert_close(invariant(moved), invariant(pos), rtol=1e-10, atol=1e-10)
    assert not torch.allclose(plain(moved), plain(pos), rtol=1e-3)


@pytest.mark.parametrize(
    "formula", ["linear(v, 4)", "layer_norm(v)", "batch_norm(v)", "dropout(v)"]
)
def test_learned_layers_treat_a_vector_as_a_whole_in_training_too(formula):
    vectors = spec([{"update": {"v": formula}}], {"v": "vector(4)"}, {"v": "vector(4)"})
    model = built(vectors | {"symmetry": "O(3)"}).train()
    v, turn = torch.randn(20, 4, 3).double(), torch.tensor(ortho_group.rvs(3, random_state=0))

    def run(v):
        torch.manual_seed(1)
        return model(v)

    assert not torch.allclose(run(v), v)
    torch.testing.assert_close(run(v @ turn), run(v) @ turn)


@pytest.mark.parametrize("formula", ["norm(v)", "norm(unit(v) + w)", "norm(layer_norm(v))"])
def test_two_derivatives_are_finite_at_a_zero_vector(formula):
    inputs = {"v": "vector", "w": "vector"}
    model = blueprint.build(spec([{"update": formula}], inputs, {"h": "scalar"}), backend="torch")
    v = torch.zeros(2, 3, requires_grad=True)
    (first,) = torch.autograd.grad(model(v, torch.randn(2, 3)).sum(), v, create_graph=True)
    assert first.isfinite().all() and torch.autograd.grad(first.sum(), v)[0].isfinite().all()
