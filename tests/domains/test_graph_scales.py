import math

import pytest
import torch
from torch_geometric.data import Batch, Data
from torch_geometric.nn import TopKPooling, global_add_pool, max_pool
from torch_geometric.utils import scatter

import blueprint
from tests.support import BACKENDS, assert_backends_agree, built, errors, spec

NO_EDGES = torch.zeros(2, 0, dtype=torch.long)
CLUSTERED = {"x": "scalar(4)", "c": "cluster"}
SCORED = {"x": "scalar(4)", "s": "scalar"}
NEIGHBOR_SUM = {"message": "h_j", "aggregate": "sum"}
UNPOOL = {"unpool": "h"}


def graphs(*sizes):
    return Batch.from_data_list(
        [
            Data(
                x=torch.randn(n, 4).double(),
                edge_index=torch.randint(n, (2, 3 * n)),
                s=torch.randn(n).double(),
                c=torch.randint(4, (n,)),
            )
            for n in sizes
        ]
    )


def neighbor_sum(x, edge_index):
    return scatter(x[edge_index[0]], edge_index[1], dim_size=len(x))


def kept(scores, ratio, batch=None, dtype=torch.float64):
    layers = [{"pool": "sum(1)", "over": f"top(s, {ratio})"}, UNPOOL]
    model = blueprint.build(spec(layers, {"s": "scalar"}, {"h": "scalar"}), backend="torch")
    return model(torch.tensor(scores, dtype=dtype), batch=batch).nonzero()[:, 0].tolist()


@pytest.mark.parametrize("backend", BACKENDS)
def test_clusters_are_pygs(backend):
    layers = [{"pool": "max(x)", "over": "clusters(c)"}, NEIGHBOR_SUM, UNPOOL]
    data = graphs(9, 1, 12)
    cluster = (data.c + 4 * data.batch).unique(return_inverse=True)[1]
    coarse = max_pool(cluster, data)
    expected = neighbor_sum(coarse.x, coarse.edge_index)[cluster]
    torch.testing.assert_close(built(spec(layers, CLUSTERED), backend)(data), expected)


@pytest.mark.parametrize("backend", BACKENDS)
def test_top_is_pygs(backend):
    layers = [
        {"pool": "sum(x * tanh(s))", "over": "top(s, 0.4)"},
        NEIGHBOR_SUM,
        {"pool": "sum"},
    ]
    data, peer = graphs(9, 1, 12), TopKPooling(1, 0.4).double()
    peer.select.weight.data.fill_(1)
    x, edge_index, _, batch, *_ = peer(data.x, data.edge_index, batch=data.batch, attn=data.s)
    expected = global_add_pool(neighbor_sum(x, edge_index), batch)
    model = built(spec(layers, SCORED, {"h": "scalar(4) per sample"}), backend)
    torch.testing.assert_close(model(data), expected)


def test_labels_are_any_integers_and_never_join_samples():
    model = built(spec([{"pool": "sum(x)", "over": "clusters(c)"}, UNPOOL], CLUSTERED))
    x = torch.tensor([1.0, 10, 100, 1000, 10000]).double()[:, None].expand(-1, 4)
    c, batch = torch.tensor([2**62, 2**62, -5, 2**62, 2**62]), torch.tensor([0, 1, 0, 1, 0])
    assert model(x, c, batch=batch)[:, 0].tolist() == [10001, 1010, 100, 1010, 10001]
    with pytest.raises(ValueError, match="c must hold integers"):
        model(x, c.double())


def test_attention_weighs_within_each_cluster():
    layers = [{"update": "x"}, {"pool": "sum", "attention": "s", "over": "clusters(c)"}, UNPOOL]
    data = graphs(12)
    found = built(spec(layers, CLUSTERED | SCORED))(data)
    for label in data.c.unique():
        members = data.c == label
        torch.testing.assert_close(found[members][0], data.s[members].softmax(0) @ data.x[members])


def test_top_keeps_the_share_rounded_up_in_each_sample():
    assert kept(range(30), 0.1) == [27, 28, 29]
    assert kept(range(7), "1 / 3") == [4, 5, 6]
    assert kept(range(3), 1e-12) == [2]
    assert kept(range(3), 1) == [0, 1, 2]
    assert kept([1, -9, 2, -8, 3], 0.5, torch.tensor([2, 0, 2, 0, 2])) == [2, 3, 4]


def test_top_keeps_all_ties_at_the_cut():
    assert kept([1, 5, 1, 0, 1, 0], 0.3) == [0, 1, 2, 4]
    assert kept([0, 0, 0], 0.1) == [0, 1, 2]
    assert kept([math.inf, 1, math.inf, -math.inf], 0.25) == [0, 2]
    assert kept([1, 1 + 2e-7, 0.999, 0], 0.25, dtype=torch.float32) == [0, 1]
    assert kept([1, 1 + 2e-7, 0.999, 0], 0.25) == [1]


def test_a_score_of_nan_is_an_error():
    with pytest.raises(ValueError, match="top got a score that is NaN"):
        kept([1, math.nan], 0.5)


@pytest.mark.parametrize("how", ["sum", "mean", "max", "min", "std", "first", "flatten(1)"])
def test_under_top_each_node_is_alone(how):
    layers = [{"update": "x"}, {"pool": how, "attention": "s", "over": "top(s, 0.5)"}, UNPOOL]
    data = graphs(6)
    expected = data.x * (data.s > data.s.median())[:, None] * (how != "std")
    torch.testing.assert_close(built(spec(layers, SCORED, symmetry="none"))(data), expected)


@pytest.mark.parametrize("over", ["clusters(c)", "top(s, 0.6)"])
def test_every_named_edge_set_is_coarsened(over):
    def model(neighbors):
        layers = [{"pool": "sum(x)", "over": over}, NEIGHBOR_SUM | {"neighbors": neighbors}, UNPOOL]
        return built(spec(layers, CLUSTERED | SCORED | {"other": "edges"}))

    data = graphs(8, 9)
    expected = model("edges + self")(data)
    data.other, data.edge_index = data.edge_index, NO_EDGES
    torch.testing.assert_close(model("other + self")(data), expected)


def nested(first, second):
    layers = [
        {"update": {"h": "linear(x, 4)"}},
        {"pool": {"h": "mean(h)", "s": "max(s)"}, "over": first},
        {"message": "tanh(linear(h_j - h_i, 4))", "aggregate": "sum", "update": "h + m"},
        {"update": {"skip": "h"}},
        {"pool": "max", "over": second},
        {"neighbors": "edges + self", "message": "linear(h_j, 4)", "aggregate": "mean"},
        {"pool": {"g": "sum(h)"}},
        UNPOOL,
        {"update": "h * skip + g"},
        UNPOOL,
    ]
    outputs = {"h": "scalar(4)", "g": "scalar(4) per sample"}
    return spec(layers, SCORED | {"c": "cluster", "d": "cluster"}, outputs)


def arguments_of(data):
    given = {name: data[name] for name in ("x", "s", "c", "edge_index")}
    return given | {"d": data.c // 2, "batch": data.batch}


NESTINGS = [
    ("clusters(c)", "clusters(d)"),
    ("clusters(c)", "top(s, 0.5)"),
    ("top(s, 0.7)", "clusters(c)"),
    ("top(s, 0.7)", "top(s, 0.5)"),
]


@pytest.mark.parametrize(("first", "second"), NESTINGS)
def test_nested_levels_ignore_numbering_and_batch_mates(first, second):
    model, data = built(nested(first, second)), graphs(10, 1, 7)
    alone = [model(**arguments_of(graph)) for graph in data.to_data_list()]
    order = torch.randperm(data.num_nodes)
    mixed = {name: x[order] for name, x in arguments_of(data).items() if name != "edge_index"}
    found = model(**mixed, edge_index=order.argsort()[data.edge_index].flip(1), num_samples=4)
    torch.testing.assert_close(found.h, torch.cat([x.h for x in alone])[order])
    torch.testing.assert_close(found.g[:3], torch.cat([x.g for x in alone]))
    assert found.g[3].tolist() == [0] * 4


@pytest.mark.parametrize(("first", "second"), NESTINGS[1:3])
def test_back_ends_agree_on_nested_levels(first, second):
    assert_backends_agree(nested(first, second), arguments_of(graphs(10, 7)))


@pytest.mark.parametrize(("first", "second"), NESTINGS)
def test_a_graph_with_no_nodes(first, second):
    none = torch.zeros(0, dtype=torch.long)
    model = built(nested(first, second))
    found = model(torch.zeros(0, 4).double(), none.double(), none, none, NO_EDGES)
    assert found.h.shape == (0, 4)
    assert found.g.tolist() == [[0] * 4]


def test_a_second_clustering_must_not_split_the_first():
    arguments = arguments_of(graphs(12)) | {"d": torch.arange(12)}
    with pytest.raises(ValueError, match="d must give one label to all the members"):
        built(nested(*NESTINGS[0]))(**arguments)


@pytest.mark.parametrize(("first", "second"), NESTINGS[1:2])
def test_an_exported_model_takes_other_scores_and_labels(first, second):
    model = built(nested(first, second))
    example, other = (arguments_of(graphs(10, 7)) | {"num_samples": 2} for _ in range(2))
    exported = torch.export.export(model, (), example).module()
    torch.testing.assert_close(tuple(exported(**other)), tuple(model(**other)))


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        ({"over": "clusters(s)"}, "clusters takes labels"),
        ({"over": "top(c, 0.5)"}, "is a label"),
        ({"over": "top(x, 0.5)"}, "one number each"),
        ({"over": "top(v, 0.5)"}, "one number each"),
        ({"over": "top(s_j, 0.5)"}, "per edge"),
        ({"over": "top(s, 0)"}, "above 0 and at most 1"),
        ({"over": "top(s, 2)"}, "above 0 and at most 1"),
        ({"over": "top(s, 0.5)", "pool": "flatten(x, 2)"}, "needs 2 nodes"),
        ({"over": "blocks(2)"}, "doesn't exist on a graph"),
    ],
)
def test_refusals(layer, message):
    inputs = CLUSTERED | SCORED | {"v": "vector"}
    (error,) = errors(spec([{"pool": "sum(x)"} | layer, UNPOOL], inputs))
    assert message in error.message


def test_a_score_that_cannot_learn_gets_a_warning():
    def warnings(pooled):
        layers = [{"update": {"s": "linear(x, 1)"}}, {"pool": pooled, "over": "top(s, 0.5)"}]
        return [x.message for x in blueprint.check(spec([*layers, UNPOOL])).diagnostics]

    assert warnings("sum(x)") == ["choosing nodes gives the score's weights no gradient"]
    assert warnings("sum(x * tanh(s))") == []


def in_space(layers, output, symmetry="E(3)"):
    inputs = {"pos": "position", "s": "scalar", "q": "pseudoscalar", "c": "cluster"}
    return spec(layers, inputs, {"h": output}, symmetry=["permutation", symmetry])


def pooled(formula, over, *later):
    return [{"pool": formula, "over": over}, *later]


DISPLACED = [
    {"pool": {"centre": "mean(pos)"}},
    *pooled("sum(centre - pos)", "top(s, 0.5)", UNPOOL, {"update": "pos + h"}),
]
SOUND = [
    in_space(pooled("mean(pos)", "clusters(c)", UNPOOL), "position"),
    in_space(pooled("sum(pos)", "top(s, 0.5)", {"pool": "mean"}), "position per sample"),
    in_space(DISPLACED, "position"),
    in_space(pooled("sum(pos)", "top(s, 0.5)", UNPOOL), "vector", "O(3)"),
    in_space(pooled("sum(q)", "top(abs(q), 0.5)", UNPOOL), "pseudoscalar"),
    in_space(pooled("sum(s)", "top(q, 0.5)", UNPOOL), "scalar", "SE(3)"),
]
UNSOUND = [
    (in_space(pooled("mean(pos)", "top(s, 0.5)", UNPOOL), "position"), "that top dropped"),
    (in_space(pooled("sum(s)", "top(q, 0.5)", UNPOOL), "scalar"), "sign in a mirror"),
    (in_space(pooled("sum(s)", "top(norm(pos), 0.5)", UNPOOL), "scalar"), "origin"),
    (in_space(pooled("sum(pos)", "clusters(c)", UNPOOL), "vector"), "origin"),
    (in_space(pooled("max(pos)", "clusters(c)", UNPOOL), "position"), "origin"),
]


@pytest.mark.parametrize("sound", SOUND)
def test_sound_uses_of_space_hold(sound):
    assert blueprint.verify(sound, examples=10).ok


@pytest.mark.parametrize(("unsound", "reason"), UNSOUND)
def test_unsound_uses_of_space_are_refused_and_really_fail(unsound, reason):
    error = errors(unsound)[0]
    assert (error.kind, error.symmetry) == ("symmetry", "E(3)")
    assert reason in error.reason
    assert not blueprint.verify(unsound, unchecked=True, examples=10).ok


@pytest.mark.parametrize("over", ["clusters(c)", "top(sum(norm(pos_j - pos_i)), 0.6)"])
def test_forces_pass_through_a_coarser_scale(over):
    layers = [
        {"pool": {"p": "mean(pos)"}, "over": over},
        {"neighbors": "sample(edges, 2)", "message": "sin(norm(p_j - p_i))", "aggregate": "sum"},
        UNPOOL,
        {"pool": {"energy": "sum(h * h)"}},
        {"update": {"force": "grad(energy, pos)"}},
    ]
    outputs = {"energy": "scalar per sample", "force": "vector"}
    model = built(spec(layers, {"pos": "position", "c": "cluster"}, outputs, symmetry="E(3)"))
    data = graphs(9, 8)
    data.pos = torch.randn(17, 3).double().requires_grad_()
    energy, force = model(data)
    assert force.any()
    torch.testing.assert_close(force, torch.autograd.grad(energy.sum(), data.pos)[0])
