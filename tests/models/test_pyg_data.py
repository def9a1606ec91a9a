"""A `Data`, a `Batch` or an `adj_t` gives what its plain tensors give, or an error."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch_geometric.data import Batch, Data
from torch_geometric.nn import GraphConv
from torch_geometric.transforms import ToSparseTensor

import blueprint
from tests.support import BACKENDS, SPECS, as_tuple, built, spec

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")

WEIGHTED = spec(
    [{"message": "w * x_j", "aggregate": "sum", "update": "linear(m, 4, name=lin_rel)"}],
    {"x": "scalar(4)", "w": "scalar per edge"},
)


def randn(*shape):
    return torch.randn(*shape, dtype=torch.float64)


def distinct_edges(nodes, count):
    chosen = torch.randperm(nodes * nodes)[:count]
    return torch.stack([chosen // nodes, chosen % nodes])


def atoms(**more):
    z, edges = torch.tensor([1, 2, 3]), torch.tensor([[0, 1], [1, 2]])
    return Data(x=randn(3, 4), edge_index=edges, z=z, pos=randn(3, 3), cell=torch.eye(3), **more)


@pytest.mark.parametrize("name", ["schnet", "egnn"])
@pytest.mark.parametrize("form", [torch.tensor, np.array, list, any])
def test_periodic_data_is_refused_by_a_model_that_reads_positions(name, form):
    model = built(SPECS / f"{name}.yaml")
    molecule, slab = atoms(pbc=form([False] * 3)), atoms(pbc=form([False, True, False]))
    for data in (slab, Batch.from_data_list([molecule, slab])):
        with pytest.raises(ValueError, match="`lattice`"):
            model(data)
    plain = molecule.clone()
    del plain.cell, plain.pbc
    assert_close(model(molecule), model(plain))
    assert_close(model(Batch.from_data_list([molecule])), model(plain))


def test_periodic_data_suits_a_model_that_reads_no_positions():
    model, crystal = built(WEIGHTED), atoms(pbc=True, w=randn(2))
    assert_close(model(crystal), model(crystal.x, crystal.edge_index, crystal.w))


def test_a_search_by_plain_numbers_named_pos_refuses_periodic_data():
    layer = {"neighbors": "knn(pos, 1)", "update": "sum(pos_j)"}
    with pytest.raises(ValueError, match="`lattice`"):
        built(spec([layer], {"pos": "scalar(3)"}, {"h": "scalar(3)"}))(atoms(pbc=True))


@pytest.mark.parametrize("kind", ["vector", "pseudovector", "pseudoscalar(3)"])
def test_x_and_edge_attr_stand_for_nothing_that_turns(kind):
    data = Data(randn(2, 3), torch.tensor([[0, 1], [1, 0]]), randn(2, 3), velocity=randn(2, 3))
    on_nodes = spec([{"update": "vel"}], {"vel": kind}, {"h": kind})
    on_edges = spec([{"update": "sum(vel)"}], {"vel": f"{kind} per edge"}, {"h": kind})
    for written in (on_nodes, on_edges):
        with pytest.raises(ValueError, match="vel must be a tensor, but it is missing"):
            built(written)(data)


def test_x_stands_for_the_only_features_unless_it_names_another_input():
    data = Data(x=randn(2, 3), vel=randn(2, 3))
    beside = spec([{"update": "f * norm(vel)"}], {"f": "scalar(3)", "vel": "vector"})
    beside["outputs"] = {"h": "scalar(3)"}
    assert_close(built(beside)(data), data.x * data.vel.norm(dim=1, keepdim=True))
    taken = spec([{"update": "f * norm(x)"}], {"f": "scalar(3)", "x": "vector"}, beside["outputs"])
    with pytest.raises(ValueError, match="f must be a tensor"):
        built(taken)(data)


def graphs_with(key, counts, cls=Data):
    return [
        cls(x=randn(n, 16), edge_index=distinct_edges(n, 7), **{key: distinct_edges(n, count)})
        for n, count in zip((4, 6, 5), counts, strict=True)
    ]


class Shifting(Data):
    def __inc__(self, key, *args):
        return self.num_nodes if key == "second" else super().__inc__(key, *args)


class Joining(Data):
    def __cat_dim__(self, key, *args):
        return -1 if key == "second" else super().__cat_dim__(key, *args)


class ShiftingAndJoining(Shifting, Joining):
    pass


@pytest.mark.parametrize(
    ("name", "key", "counts", "cls"),
    [
        ("rgcn", "second", (3, 3, 3), Data),
        ("rgcn", "second", (3, 3, 3), Shifting),
        ("rgcn", "second", (2, 0, 5), ShiftingAndJoining),
        ("rgcn", "second_index", (2, 0, 5), Data),
        ("gae", "pairs", (2, 2, 2), Data),
        ("gae", "pairs_index", (2, 4, 5), Data),
        ("gae", "edge_label_index", (2, 4, 5), Data),
    ],
)
def test_a_batch_with_another_edge_set_gives_each_graphs_outputs(name, key, counts, cls):
    model, graphs = built(SPECS / f"{name}.yaml"), graphs_with(key, counts, cls)
    alone = [as_tuple(model(graph.x, graph.edge_index, graph[key])) for graph in graphs]
    expected = tuple(torch.cat(parts) for parts in zip(*alone, strict=True))
    assert_close(as_tuple(model(Batch.from_data_list(graphs))), expected)


def test_an_edge_set_put_on_a_batch_is_taken_as_it_is():
    model, batch = built(SPECS / "gae.yaml"), Batch.from_data_list(graphs_with("pairs", (3, 3, 3)))
    batch.pairs = batch.edge_index.flip(0)
    assert_close(model(batch), model(batch.x, batch.edge_index, batch.pairs))


def test_an_edge_set_that_a_batch_left_unshifted_is_refused():
    batch = Batch.from_data_list(graphs_with("second", (1, 2, 3), Joining))
    with pytest.raises(ValueError, match=r'names with "index" in them.*second_index'):
        built(SPECS / "rgcn.yaml")(batch)
    assert "store second as second_index" in str(blueprint.check(SPECS / "rgcn.yaml"))


@pytest.mark.parametrize("name", ["refractive_index", "batch_effect"])
def test_features_that_a_batch_shifted_are_refused(name):
    model = built(spec([{"update": name}], {name: "scalar"}, {"h": "scalar"}))
    graphs = [Data(num_nodes=2, **{name: 1 + randn(2).abs()}) for _ in range(2)]
    assert_close(model(graphs[0]), graphs[0][name])
    with pytest.raises(ValueError, match=f"changed the values of {name}"):
        model(Batch.from_data_list(graphs))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("layout", [torch.sparse_csr, torch.sparse_coo])
@pytest.mark.not_on_standin("it has no sparse tensors")
def test_adj_t_gives_what_its_edge_list_gives(backend, layout):
    to_sparse = ToSparseTensor(layout=layout)
    graphs = [Data(randn(n, 11), distinct_edges(n, 9), randn(9, 4)) for n in (5, 6)]
    sparse = [to_sparse(graph.clone()) for graph in graphs]
    model = built(SPECS / "mpnn.yaml", backend)
    assert_close(model(sparse[0]), model(graphs[0]))
    assert_close(model(sparse[0].x, sparse[0].adj_t, sparse[0].edge_attr), model(graphs[0]))
    assert_close(model(Batch.from_data_list(sparse)), model(Batch.from_data_list(graphs)))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("layout", [torch.sparse_csr, torch.sparse_csc, torch.sparse_coo])
@pytest.mark.not_on_standin("it has no sparse tensors")
def test_the_values_of_adj_t_are_edge_weights(backend, layout):
    model, peer = built(WEIGHTED, backend), GraphConv(4, 4).double()
    peer.lin_rel = model.lin_rel
    torch.nn.init.zeros_(peer.lin_root.weight)
    x, edges, weights = randn(5, 4), distinct_edges(5, 9), randn(9).requires_grad_()
    adj_t = torch.sparse_coo_tensor(edges.flip(0), weights, (5, 5)).to_sparse(layout=layout)
    found, expected = model(x, adj_t), peer(x, edges, weights)
    assert_close(found, expected)
    assert_close(*(torch.autograd.grad(y.square().sum(), weights) for y in (found, expected)))
    assert_close(model(ToSparseTensor()(Data(x, edges, edge_weight=weights))), expected)


@pytest.mark.not_on_standin("it has no sparse tensors")
def test_an_adj_t_that_would_be_misread_is_refused():
    x, places = randn(3, 4), torch.tensor([[2, 0], [1, 1]])
    plain = built(spec([{"update": "sum(x_j)"}]))
    with pytest.raises(ValueError, match="values other than 1"):
        plain(x, torch.sparse_coo_tensor(places, randn(2), (3, 3)))
    with pytest.raises(ValueError, match="values other than 1"):
        built(WEIGHTED)(x, torch.sparse_coo_tensor(places, randn(2), (3, 3)).coalesce(), randn(2))
    with pytest.raises(ValueError, match="not sorted by row"):
        built(WEIGHTED)(x, torch.sparse_coo_tensor(places, torch.ones(2), (3, 3)), randn(2))
    with pytest.raises(ValueError, match=r"must be \[nodes, nodes\]"):
        plain(x, torch.ones(2, 3).to_sparse())


@pytest.mark.cpu_only("the loader samples on the CPU")
def test_the_loader_reads_a_weighted_adj_t():
    data, model = Data(randn(6, 4), distinct_edges(6, 14), edge_weight=randn(14)), built(WEIGHTED)
    loader = blueprint.NeighborLoader(WEIGHTED, ToSparseTensor()(data.clone()), batch_size=6)
    (batch,) = loader
    assert_close(model(**batch.inputs)[batch.rows], model(data))
