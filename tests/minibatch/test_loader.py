import pickle

import pytest
import torch
from torch.utils.data import DataLoader, DistributedSampler
from torch_geometric.data import Data

import blueprint
from blueprint import NeighborLoader
from tests.support import SPECS, as_tuple, built, spec

NODES = 150
SAGE = SPECS / "graphsage.yaml"
WEIGHTED = {"x": "scalar(4)", "w": "scalar per edge"}
SUM = {"message": "x_j", "aggregate": "sum"}


def edge_list(count):
    """Sparse enough that a few hops reach only a part, with loops and repeats."""
    edges = torch.randint(NODES, (2, count))
    return torch.cat([edges, edges[:, :9], edges[:1, :9].expand(2, -1)], 1)


def whole_graph(features=16, **more):
    return {"x": torch.randn(NODES, features).double(), "edge_index": edge_list(250), **more}


def assert_served_exactly(model_spec, graph, hops, **options):
    model = built(model_spec, **options)
    expected = as_tuple(model(**graph))[0]
    seeds = torch.randperm(len(expected))[:40]
    loader = NeighborLoader(model_spec, graph, seeds, batch_size=2, **options)
    batches = list(loader)
    found = torch.cat([as_tuple(model(**batch.inputs))[0][batch.rows] for batch in batches])
    assert loader.hops == hops
    assert min(len(batch.nodes) for batch in batches) < NODES / 3
    torch.testing.assert_close(found, expected[seeds])
    weights = list(model.parameters())
    if weights:
        gradients = (torch.autograd.grad(x.sum(), weights) for x in (found, expected[seeds]))
        torch.testing.assert_close(*gradients)


@pytest.mark.parametrize(
    ("name", "params", "hops"),
    [
        ("graphsage", {}, 2),
        ("gat", {}, 2),
        ("gcn", {}, 3),
        ("gated_gcn", {"depth": 3}, 3),
        ("chebnet", {"order": 2}, 5),
    ],
)
def test_outputs_and_gradients_are_the_whole_graphs(name, params, hops):
    assert_served_exactly(SPECS / f"{name}.yaml", whole_graph(), hops, params=params)


def test_two_relations():
    assert_served_exactly(SPECS / "rgcn.yaml", whole_graph(second=edge_list(90)), 2)


def test_seeds_are_pairs_when_an_output_is_on_them():
    assert_served_exactly(SPECS / "vgae.yaml", whole_graph(pairs=edge_list(60)), 3)


WEIGHTED_GCN = {
    "neighbors": "edges + self(w=1)",
    "let": {"d": "sum(w)"},
    "message": "w * inv_sqrt(d_i * d_j) * linear(x_j, 4)",
    "aggregate": "sum",
    "update": {"x": "m", "h": "m"},
}


@pytest.mark.parametrize(
    ("layers", "per", "hops"),
    [
        ([{"update": "linear(x, 4)"}], "node", 0),
        ([WEIGHTED_GCN | {"repeat": 2}], "node", 3),
        ([SUM | {"message": "x_j / sqrt(degree_i)"}], "node", 1),
        ([SUM, {"message": "h_i * w", "aggregate": "max"}], "node", 1),
        ([SUM | {"neighbors": "sample(edges, 1) + self", "message": "w * x_j"}], "node", 1),
        ([SUM | {"aggregate": "lstm"}, {"message": "h_j", "aggregate": "first"}], "node", 2),
        ([{"update": "w * (x_i - x_j)"}], "edge", 0),
        ([SUM, {"update": "w * h_j"}], "edge", 1),
        ([SUM, {"attention": "h_j", "update": "alpha"}], "edge", 2),
        ([SUM, {"neighbors": "edges + self", "update": "h_i * degree_j"}], "edge", 1),
    ],
)
def test_hops_follow_what_is_read(layers, per, hops):
    graph = whole_graph(4)
    graph["w"] = torch.rand(graph["edge_index"].shape[1]).double()
    if "edge" not in per and not hops:
        del graph["edge_index"]
    model_spec = spec(layers, WEIGHTED, {"h": f"scalar(4) per {per}"}, symmetry="none")
    assert_served_exactly(model_spec, graph, hops)


@pytest.mark.parametrize("mean", ["sum(w * x_j) / sum(w)", "sum(x_j) * log(degree)"])
def test_nodes_at_the_rim_put_no_nan_in_the_gradients(mean):
    ring = torch.stack([torch.arange(NODES), torch.arange(NODES).roll(1)])
    graph = whole_graph(4)
    graph["edge_index"] = torch.cat([graph["edge_index"][:, :60], ring], 1)
    graph["w"] = torch.rand(NODES + 60).double()
    layers = [{"update": {"x": f"linear({mean}, 4)", "h": "x"}, "repeat": 2}]
    assert_served_exactly(spec(layers, WEIGHTED), graph, 2)


def test_inputs_per_sample_follow_their_nodes():
    batch, edges = torch.arange(NODES) % 3, edge_list(700)
    graph = whole_graph(4, batch=batch, u=torch.randn(3, 4).double())
    graph["edge_index"] = edges[:, batch[edges[0]] == batch[edges[1]]]
    inputs = {"x": "scalar(4)", "u": "scalar(4) per sample"}
    assert_served_exactly(spec([SUM | {"message": "u * x_j"}], inputs), graph, 1)


def test_a_model_with_no_node_input():
    model_spec = spec([{"message": "degree_j", "aggregate": "sum"}], {}, {"h": "scalar"})
    assert_served_exactly(model_spec, {"edge_index": edge_list(250), "num_nodes": NODES}, 2)


def test_each_edge_set_is_followed_only_as_far_as_it_is_read():
    chain = torch.stack([torch.arange(1, 9), torch.arange(8)])
    layers = [SUM, {"neighbors": "other", "message": "h_j", "aggregate": "sum"}]
    model_spec = spec(layers, {"x": "scalar(4)", "other": "edges"})
    graph = {"x": torch.randn(9, 4), "edge_index": chain, "other": torch.tensor([[4, 8], [0, 4]])}
    (batch,) = NeighborLoader(model_spec, graph, [0])
    assert {0, 4, 5} <= set(batch.nodes.tolist()) <= {0, 1, 2, 4, 5}


def test_fanout_draws_distinct_real_edges_evenly():
    edge_index = torch.tensor([[*range(1, 7), 7, 8, 9], [0] * 6 + [1] * 3])
    graph = {"x": torch.randn(10, 16), "edge_index": edge_index}
    loader = NeighborLoader(SAGE, graph, [0], fanout=[4, 1])
    counts = torch.zeros(10)
    for _ in range(300):
        (batch,) = loader
        sender, receiver = batch.nodes[batch.inputs["edge_index"]]
        assert len(set(sender[receiver == 0].tolist()) & {*range(1, 7)}) == 4
        assert len(sender) == 4 + (1 in sender)
        assert torch.equal(batch.inputs["x"], graph["x"][batch.nodes])
        counts[sender] += 1 / 300
    assert (counts[1:7] - 2 / 3).abs().max() < 0.1
    assert (counts[7:] - 2 / 9).abs().max() < 0.1


def test_a_short_fanout_repeats_its_last_entry():
    assert NeighborLoader(SPECS / "gcn.yaml", whole_graph(), fanout=[-1, 5]).fanout == [None, 5, 5]


def two_epochs(graph, **options):
    loader = NeighborLoader(SAGE, graph, fanout=1, batch_size=50, shuffle=True, **options)
    return [[(x.seeds.tolist(), x.nodes.tolist()) for x in loader] for _ in range(2)]


@pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")
def test_a_seed_fixes_every_epoch_whatever_the_workers():
    graph = whole_graph()
    first, second = expected = two_epochs(graph, seed=5)
    assert first != second
    assert sorted(n for seeds, _ in first for n in seeds) == list(range(NODES))
    assert two_epochs(graph, seed=6) != expected
    assert two_epochs(graph, seed=5, num_workers=2, persistent_workers=True) == expected


def test_without_a_seed_torchs_own_is_used():
    graph, runs = whole_graph(), []
    for seed in (1, 1, 2):
        torch.manual_seed(seed)
        runs.append(two_epochs(graph))
    assert runs[0] == runs[1] != runs[2]


def test_spawned_workers_can_be_sent_what_they_need():
    collate = NeighborLoader(SAGE, whole_graph(), fanout=1).collate_fn
    assert torch.equal(pickle.loads(pickle.dumps(collate))([3, 4]).nodes, collate([3, 4]).nodes)


def test_distributed_samplers_share_out_the_seeds():
    graph, seeds, found = whole_graph(), torch.arange(10, 50), []
    for rank in range(2):
        loader = NeighborLoader(SAGE, graph, seeds, sampler=DistributedSampler(seeds, 2, rank))
        found += [batch.seeds for batch in loader]
    assert torch.equal(torch.cat(found).sort().values, seeds)


def test_data_objects_masks_repeats_and_no_seeds():
    graph = whole_graph()
    data = Data(x=graph["x"], edge_index=graph["edge_index"].int())
    loader = NeighborLoader(SAGE, data, torch.arange(NODES) < 7, batch_size=4)
    assert isinstance(loader, DataLoader)
    assert [batch.seeds.tolist() for batch in loader] == [[0, 1, 2, 3], [4, 5, 6]]
    (batch,) = NeighborLoader(SAGE, data, [9, 2, 9])
    assert batch.nodes[batch.rows].tolist() == [9, 2, 9]
    assert batch.to("meta").inputs["x"].is_meta
    assert list(NeighborLoader(SAGE, data, [], shuffle=True)) == []


@pytest.mark.parametrize(
    ("layers", "output", "culprit", "reason"),
    [
        ([{"pool": "mean(x)"}], "scalar(4) per sample", "mean", "at any distance"),
        ([{"pool": {"g": "max(x)"}}, {"update": "x - g"}], "scalar(4)", "max", "at any distance"),
        ([SUM | {"neighbors": "all"}], "scalar(4)", "all", "among all the nodes"),
        ([SUM | {"neighbors": "sample(others, 2)"}], "scalar(4)", "others", "among all the nodes"),
        ([SUM | {"neighbors": "knn(x, 2)"}], "scalar(4)", "knn", "among all the nodes"),
        ([{"update": "x * index"}], "scalar(4)", "index", "numbers its nodes anew"),
        ([{"update": "lstm(x)"}], "scalar(4)", "lstm", "at any distance"),
        ([{"update": "param(4)"}], "scalar(4) per sample", "the output h", "per sample"),
        (
            [{"pool": "sum(x)", "over": "top(degree, 0.5)"}, {"unpool": "h"}],
            "scalar(4)",
            "top",
            "at any distance",
        ),
    ],
)
def test_what_reads_beyond_a_neighbourhood_is_refused(layers, output, culprit, reason):
    with pytest.raises(blueprint.SpecError) as caught:
        NeighborLoader(spec(layers, outputs={"h": output}), whole_graph(4))
    (error,) = caught.value.diagnostics
    assert error.message == f"mini-batches can't serve {culprit}"
    assert reason in error.reason


def test_other_domains_and_two_scored_sets_are_refused():
    with pytest.raises(blueprint.SpecError, match="need a graph, and this is a set"):
        NeighborLoader(spec([SUM], domain="set"), {})
    layers = [{"update": {"a": "x_j"}}, {"neighbors": "pairs", "update": {"b": "x_j"}}]
    outputs = {"a": "scalar(4) per edge", "b": "scalar(4) per pairs"}
    with pytest.raises(blueprint.SpecError, match="both edges and pairs"):
        NeighborLoader(spec(layers, {"x": "scalar(4)", "pairs": "edges"}, outputs), {})


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"x": None}, {}, "x must be a tensor"),
        ({"edge_idx": 0}, {}, "no argument 'edge_idx': did you mean `edge_index`"),
        ({"edge_index": torch.zeros(5, 2, dtype=torch.long)}, {}, "edge_index must have shape"),
        ({"edge_index": torch.zeros(2, 5)}, {}, "edge_index must hold integers"),
        ({"edge_index": torch.tensor([[0], [NODES]])}, {}, "edge_index must be at least 0"),
        ({"w": torch.ones(3)}, {}, "w must have a row for each of the 268 edges"),
        ({}, {"seeds": [-1]}, "seeds must be at least 0"),
        ({}, {"seeds": [0.5]}, "seeds must hold integers"),
        ({}, {"seeds": [True]}, "seeds, as a mask, must have shape"),
        ({}, {"fanout": 0}, "fanout must be"),
        ({}, {"fanout": [2, 2]}, "fanout lists 2 hops, but the model reads only 1"),
        ({}, {"shuffle": True, "sampler": [0]}, "give only one"),
        ({}, {"batch_size": None}, "batch_size must be"),
    ],
)
def test_bad_arguments_are_named(change, options, message):
    graph = whole_graph(4, w=torch.ones(268)) | change
    with pytest.raises(ValueError, match=message):
        NeighborLoader(spec([SUM | {"message": "w * x_j"}], WEIGHTED), graph, **options)


def test_zeros_and_ones_are_never_read_as_the_nodes_0_and_1():
    graph = {"x": torch.randn(4, 16), "edge_index": torch.randint(4, (2, 6))}

    def seeds_of(values, dtype):
        seeds = torch.tensor(values, dtype=dtype)
        return blueprint.NeighborLoader(SPECS / "gcn.yaml", graph, seeds).seeds.tolist()

    assert seeds_of([0, 0, 1, 1], torch.uint8) == [2, 3]
    assert seeds_of([3, 1], torch.uint8) == [3, 1]
    assert seeds_of([1, 0], torch.long) == [1, 0]
    with pytest.raises(ValueError, match="as a mask"):
        seeds_of([0, 1, 1], torch.uint8)
    with pytest.raises(ValueError, match="looks like a mask"):
        seeds_of([0, 0, 1, 1], torch.long)
