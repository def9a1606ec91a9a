"""Several node sets, against formulas in plain torch and against each sample alone."""

import pytest
import torch
from torch_geometric.data import Batch, HeteroData

import blueprint
from tests.support import BACKENDS, as_tuple, assert_backends_agree, built, errors, spec

every_backend = pytest.mark.parametrize("backend", BACKENDS)
SHOP = {
    "x": "scalar(4)",
    "y": "scalar(4) per item",
    "buys": "edges(node, item)",
    "w": "scalar(1) per buys",
}


def shop(layers, outputs=None, inputs=SHOP, **keys):
    outputs = outputs or {"h": "scalar(4) per item"}
    return spec(layers, inputs, outputs, nodes={"item": "graph"}, **keys)


def draw(*shape):
    return torch.randn(*shape, dtype=torch.float64)


def purchases(users=7, items=4, edges=20, seed=0):
    torch.manual_seed(seed)
    ends = [torch.randint(max(n, 1), (edges,)) for n in (users, items)]
    return {
        "x": draw(users, 4),
        "y": draw(items, 4),
        "buys": torch.stack(ends),
        "w": draw(edges, 1),
    }


def as_data(given):
    data = HeteroData()
    data["node"].x, data["item"].x = given["x"], given["y"]
    data["node", "buys", "item"].edge_index = given["buys"]
    data["node", "buys", "item"].w = given["w"]
    return data


@every_backend
@pytest.mark.parametrize("how", ["sum", "mean", "max", "min", "std", "median"])
@pytest.mark.parametrize(("users", "items"), [(7, 4), (3, 12)])
def test_each_aggregator_between_two_sets(backend, how, users, items):
    layer = {"neighbors": "buys", "message": "w * x_j + y_i", "aggregate": how}
    given = purchases(users, items)
    found = built(shop([layer]), backend)(**given)
    j, i = given["buys"]
    messages = given["w"] * given["x"][j] + given["y"][i]
    reductions = {
        "max": lambda m: m.amax(0),
        "min": lambda m: m.amin(0),
        "std": lambda m: m.std(0, correction=0),
        "median": lambda m: m.median(0).values,
    }
    reduce = reductions.get(how, lambda m: getattr(m, how)(0))
    for item in range(items):
        own = messages[i == item]
        torch.testing.assert_close(found[item], reduce(own) if len(own) else own.sum(0))


@pytest.mark.parametrize(
    "layer",
    [
        {"message": "x_j", "aggregate": "mean"},
        {"message": "x_j", "aggregate": "max"},
        {"message": "w * x_j", "aggregate": "sum"},
        {"message": "tanh(linear(concat(x_j, y_i, w), 4))", "aggregate": "sum"},
        {"message": "mlp(x_j - y_i, 24, 24, 4)", "aggregate": "max"},
        {"attention": "dot(y_i, x_j, heads=2)", "message": "linear(x_j, 4)", "aggregate": "sum"},
    ],
)
@pytest.mark.parametrize("sizes", [(7, 4, 20), (40, 900, 70_000), (5, 3, 0)])
def test_back_ends_agree_both_ways(layer, sizes):
    back = {"neighbors": "reverse(buys)", "update": {"g": "x + sum(w * h_j) / 100"}}
    outputs = {"h": "scalar(4) per item", "g": "scalar(4)"}
    assert_backends_agree(
        shop([{"neighbors": "buys", **layer}, back], outputs), purchases(*sizes), sizes[2] < 100
    )


@every_backend
def test_a_batch_of_hetero_data_gives_each_graph_as_when_alone(backend):
    layers = [
        {"neighbors": "buys", "update": {"h": "y + mean(w * x_j)", "s": "dot(x_j, y_i)"}},
        {"pool": {"g": "concat(max(x), sum(h))"}},
    ]
    outputs = {"h": "scalar(4) per item", "s": "scalar per buys", "g": "scalar(8) per sample"}
    model = built(shop(layers, outputs), backend)
    sizes = [(5, 3, 9), (2, 4, 0), (3, 2, 4), (4, 0, 0)]
    graphs = [purchases(*size, seed=n) for n, size in enumerate(sizes)]
    together = model(Batch.from_data_list([as_data(x) for x in graphs]))
    for found, *parts in zip(together, *(model(**x) for x in graphs), strict=True):
        torch.testing.assert_close(found, torch.cat(parts))
    torch.testing.assert_close(model(as_data(graphs[0])), model(**graphs[0]))


def test_a_set_that_only_sends_keeps_its_fields():
    layers = [{"neighbors": "buys", "message": "x_j", "aggregate": "sum"}]
    given = purchases()
    found = built(shop(layers, {"h": "scalar(4) per item", "x": "scalar(4)"}))(**given)
    assert torch.equal(found.x, given["x"])


def test_the_own_set_may_go_unused():
    inputs = {"a": "scalar(4) per user", "buys": "edges(user, item)"}
    layers = [
        {"neighbors": "buys", "message": "a_j", "aggregate": "sum"},
        {"pool": {"g": "max(h)"}},
    ]
    outputs = {"h": "scalar(4) per item", "g": "scalar(4) per sample"}
    model = built(spec(layers, inputs, outputs, nodes={"user": "graph", "item": "graph"}))
    given = purchases()
    found = model(given["x"], given["buys"], item_num_nodes=6)
    expected = draw(6, 4).zero_().index_add(0, given["buys"][1], given["x"][given["buys"][0]])
    torch.testing.assert_close(found.h, expected)
    with pytest.raises(ValueError, match="item_num_nodes or item_batch"):
        model(given["x"], given["buys"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"buys": torch.tensor([[0], [4]]), "w": draw(1, 1)}, "row 1 of buys .* below 4"),
        ({"batch": torch.tensor([0, 0, 0, 1, 1, 1, 1])}, "item_batch must be given"),
        ({"batch": torch.zeros(7).long(), "item_batch": torch.ones(4).long()}, "different samples"),
        ({"y": draw(4, 3)}, r"y must have shape \[4, 4\]"),
    ],
)
def test_wrong_arguments_are_named(change, message):
    model = built(shop([{"neighbors": "buys", "update": "y + sum(w * x_j)"}]))
    with pytest.raises(ValueError, match=message):
        model(**purchases() | change)


def test_a_relation_that_some_graphs_of_a_batch_lack_is_never_misnumbered():
    model = built(shop([{"neighbors": "buys", "update": "y + sum(w * x_j)"}]))
    graphs = [as_data(purchases(seed=n)) for n in range(3)]
    del graphs[1]["node", "buys", "item"]
    with pytest.raises(ValueError, match="empty edge_index"):
        model(Batch.from_data_list(graphs))


@every_backend
@pytest.mark.parametrize("domain", ["graph", "set", "masked"])
def test_a_union_joins_and_parts_again(backend, domain):
    layers = [
        {"update": {"t": "join(x, tokens(slot, 4, name=w))"}},
        {"neighbors": "all(t)", "update": {"t": "t + sum(t_j)"}},
        {"update": {"h": "only(t, node)", "s": "only(t, slot)"}},
    ]
    outputs = {"h": "scalar(4)", "s": "scalar(4) per slot"}
    nodes = {"slot": 2, "token": "slot + node"}
    model = built(
        spec(layers, None, outputs, domain.replace("masked", "set"), nodes=nodes), backend
    )
    x, mask = draw(2, 3, 4), torch.ones(2, 3, dtype=torch.bool)
    mask[1, 1] = domain == "set"
    if domain == "graph":
        h, s = model(x[mask], batch=mask.nonzero()[:, 0])
    else:
        h, s = model(x, mask=mask if domain == "masked" else None)
        h = h[mask]
    total = (x * mask[..., None]).sum(1, keepdim=True) + model.w.weight.sum(0)
    torch.testing.assert_close(h, (x + total)[mask])
    torch.testing.assert_close(s, model.w.weight + total)


@every_backend
@pytest.mark.parametrize("search", ["radius(p, 0.3, to=q)", "knn(p, 3, to=q)"])
@pytest.mark.parametrize("sizes", [[(9, 4), (2, 6), (0, 2), (3, 0)], [(1500, 700)]])
def test_a_search_from_one_set_to_another(backend, search, sizes):
    inputs = {"p": "position", "q": "position per item"}
    layer = {"neighbors": search, "update": "sum(p_j - q_i)"}
    model = built(shop([layer], {"h": "vector per item"}, inputs, symmetry="E(3)"), backend)
    torch.manual_seed(0)
    batch, item_batch = (torch.repeat_interleave(n) for n in torch.tensor(sizes).T)
    p, q = (torch.rand(len(x), 3, dtype=torch.float64) for x in (batch, item_batch))
    apart = torch.cdist(q, p).masked_fill(item_batch[:, None] != batch, torch.inf)
    near = apart < 0.3
    if "knn" in search:
        near = (apart <= apart.kthvalue(3, keepdim=True).values) & apart.isfinite()
    expected = near.double() @ p - near.sum(1, keepdim=True) * q
    torch.testing.assert_close(model(p, q, batch=batch, item_batch=item_batch), expected)


@every_backend
def test_where_and_reverse_keep_the_edge_fields(backend):
    layers = [
        {"neighbors": "where(reverse(buys), w > 0)", "update": {"g": "sum(w * y_j) + degree"}},
        {"neighbors": "reverse(buys)", "update": {"s": "w * dot(x_i, y_j)"}},
    ]
    given = purchases()
    g, s = built(shop(layers, {"g": "scalar(4)", "s": "scalar(1) per buys"}), backend)(**given)
    (j, i), w = given["buys"], given["w"]
    expected = torch.zeros_like(g).index_add(0, j, (w > 0) * (w * given["y"][i] + 1))
    torch.testing.assert_close(g, expected)
    torch.testing.assert_close(s, w * (given["x"][j] * given["y"][i]).sum(1, keepdim=True))


BANDS = [
    "where(past, index_i - index_j < 5)",
    "where(past, index_j + 3 >= index_i)",
    "where(all, abs(index_i - index_j) <= 2.5)",
    "where(all, (index_j < index_i) * (index_j > index_i - 4))",
    "where(all, index_j == index_i + 2)",
    "where(where(all, index_j < index_i + 3), index_i - index_j < 1)",
    "where(past, (index_i - index_j < 9) * (x_j[0] > 0))",
    "where(past, index_i - index_j < 0)",
    "where(past, index_i - index_j < 1000)",
]


@pytest.mark.parametrize("neighbors", BANDS)
@pytest.mark.parametrize("score", ["dot(x_i, x_j, heads=2)", "dot(x_i, x_j) - index_j"])
def test_a_band_gives_what_the_condition_does(neighbors, score):
    layer = {"neighbors": neighbors, "attention": score, "message": "x_j", "aggregate": "sum"}
    banded = spec([layer], domain="sequence", symmetry="none")
    torch.manual_seed(0)
    for given in ({"x": draw(2, 7, 4)}, {"x": draw(2, 101, 4), "mask": torch.rand(2, 101) < 0.9}):
        assert_backends_agree(banded, given, backends=["torch"])
    assert "all_pairs" not in blueprint.emit(banded)


def test_index_is_on_the_set_of_what_it_meets():
    inputs = {"x": "scalar(4)", "y": "scalar(4) per text"}
    layers = [{"update": {"h": "2 * index + y", "g": "x + index"}}]
    outputs = {"h": "scalar(4) per text", "g": "scalar(4)"}
    x, y = draw(2, 3, 4), draw(2, 5, 4)
    h, g = built(spec(layers, inputs, outputs, "sequence", "causal", nodes={"text": "sequence"}))(
        x, y
    )
    torch.testing.assert_close(h, y + 2 * torch.arange(5)[:, None])
    torch.testing.assert_close(g, x + torch.arange(3)[:, None])


@every_backend
def test_attention_weights_are_a_table_of_pairs(backend):
    layer = {"attention": "dot(x_i, y_j, heads=2)", "update": {"a": "alpha"}}
    inputs = {"x": "scalar(4)", "y": "scalar(4) per memory"}
    outputs = {"a": "scalar(2) per pair(memory, node)"}
    layers = [{"neighbors": "all(memory, node)", **layer}]
    model = built(spec(layers, inputs, outputs, "set", nodes={"memory": "set"}), backend)
    x, y, real = draw(2, 3, 4), draw(2, 5, 4), torch.tensor([[1, 0, 1, 1, 0], [1] * 5]).bool()
    scores = torch.einsum("bihc,bjhc->bijh", x.unflatten(2, (2, 2)), y.unflatten(2, (2, 2)))
    expected = scores.masked_fill(~real[:, None, :, None], -torch.inf).softmax(2)
    torch.testing.assert_close(model(x, y, memory_mask=real), expected)


@every_backend
def test_attention_weights_on_a_graph_include_the_added_loops(backend):
    layer = {"neighbors": "edges + self", "attention": "dot(x_i, x_j)", "update": {"a": "alpha"}}
    x, edges = draw(3, 4), torch.tensor([[0, 1], [1, 2]])
    table = built(spec([layer], None, {"a": "scalar per pair"}), backend)(x, edges)
    is_edge = torch.eye(3).bool().index_put((edges[1], edges[0]), torch.tensor(True))
    torch.testing.assert_close(
        table.to_dense(), (x @ x.T).masked_fill(~is_edge, -torch.inf).softmax(1)
    )


def test_attention_weights_on_a_grid_have_its_axes_twice():
    layer = {"attention": "dot(x_i, x_j)", "update": {"a": "alpha"}}
    model = built(spec([layer], None, {"a": "scalar per pair"}, "grid(2)", "flip"))
    (table,) = as_tuple(model(draw(2, 4, 3, 5)))
    assert table.shape == (2, 3, 5, 3, 5)
    torch.testing.assert_close(table.sum((3, 4)), torch.ones(2, 3, 5).double())
    assert table[:, 0, 0, 2].abs().max() == 0


def on_sequence(layers, symmetry, **nodes):
    nodes = {"slot": 2, "text": "sequence", "bag": "set", **nodes}
    inputs = {"x": "scalar(4)", "t": "scalar(4) per text", "b": "scalar(4) per bag"}
    return spec(layers, inputs, None, "sequence", symmetry, nodes=nodes)


FROM_UNION = [
    {"update": {"u": "join(b, x)"}},
    {"neighbors": "past(u)", "update": "only(sum(u_j), node)"},
]
THERE_AND_BACK = [
    {"neighbors": "all(node, bag)", "update": {"c": "max(x_j)"}},
    {"neighbors": "all(bag, node)", "update": "x + sum(c_j)"},
]


@pytest.mark.parametrize(
    ("claim", "layers", "nodes", "holds"),
    [
        ("permutation", [{"pool": {"g": "last(lstm(t, 4))"}}, {"update": "x + g"}], {}, True),
        ("permutation", [{"pool": {"g": "last(b)"}}, {"update": "x + g"}], {}, False),
        (
            "permutation",
            [{"neighbors": "all(bag, node)", "update": "sum(b_j * index_j)"}],
            {},
            False,
        ),
        (
            "permutation",
            [{"neighbors": "all(bag, node)", "update": "sum(b_j * index_i)"}],
            {},
            True,
        ),
        ("permutation", [{"neighbors": "all(text, node)", "update": "first(t_j)"}], {}, True),
        ("permutation", FROM_UNION, {"both": "bag + node"}, False),
        ("causal", [{"pool": {"g": "mean(reverse(t))"}}, {"update": "x + g"}], {}, True),
        ("causal", FROM_UNION, {"both": "bag + node"}, True),
        ("causal", FROM_UNION, {"both": "node + bag"}, False),
        ("causal", THERE_AND_BACK, {}, False),
        ("causal", [{"neighbors": "reverse(past)", "update": "sum(x_j)"}], {}, False),
        ("causal", [{"neighbors": "reverse(all(node, bag))", "update": "sum(b_j)"}], {}, True),
        ("causal", [{"neighbors": "knn(b, 2, to=x)", "update": "sum(b_j)"}], {}, True),
        ("causal", [{"neighbors": "reverse(knn(x, 2, to=b))", "update": "sum(b_j)"}], {}, False),
        ("time_warp", THERE_AND_BACK, {}, True),
        ("time_warp", [{"neighbors": "all(text, node)", "update": "mean(t_j * x_i)"}], {}, True),
        ("time_warp", [{"neighbors": "where(past, x_j[0] > 0)", "update": "max(x_j)"}], {}, False),
        ("time_warp", FROM_UNION, {"both": "bag + node"}, False),
    ],
)
def test_each_claim_speaks_of_its_own_sets(claim, layers, nodes, holds):
    written = on_sequence(layers, claim, **nodes)
    if holds:
        assert blueprint.check(written).ok
    else:
        assert {x.symmetry for x in errors(written)} == {claim}


def test_the_centre_of_a_set_moves_only_if_the_set_has_a_node():
    inputs = {"p": "position", "q": "position per item"}
    layers = [{"pool": {"c": "mean(q)"}}, {"update": "p - c"}]
    (guarantee,) = blueprint.check(
        shop(layers, {"h": "vector"}, inputs, symmetry="E(3)")
    ).guarantees
    assert guarantee.conditions == ["every sample has a node of the set `item`"]


@pytest.mark.parametrize(
    ("layer", "kind", "text"),
    [
        ({"update": "x + y"}, "type", "per item meets one per node"),
        ({"neighbors": "buys", "update": "sum(y_j)"}, "type", "write y_i"),
        ({"neighbors": "all(itme, node)", "update": "y"}, "name", "did you mean `item`"),
        ({"update": "join(x, y)"}, "type", "no union joins"),
        ({"update": "tokens(item, 4)"}, "type", "fixed size"),
        ({"neighbors": "where(buys, x_j)", "update": "sum(x_j)"}, "type", "one number"),
        ({"update": "x"}, "type", "is per node, but is declared per item"),
    ],
)
def test_a_wrong_set_is_named(layer, kind, text):
    (error,) = errors(shop([layer]))
    assert error.kind == kind
    assert text in str(error)


@every_backend
@pytest.mark.parametrize(("users", "items"), [(1100, 1500), (1500, 1100), (5, 9)])
def test_products_around_sums_between_sets_of_any_sizes(backend, users, items):
    update = "sage(x, 4, buys, to=y, name=a) + sage(x, 4, buys, to=y, name=b) + 1"
    model = built(shop([{"update": update}], use="graph"), backend=backend)
    given = purchases(users, items, edges=3000)
    x, y, (j, i) = given["x"].requires_grad_(), given["y"], given["buys"]
    mean = torch.zeros_like(y).index_add(0, i, x[j]) / i.bincount(minlength=items).clamp(1)[:, None]
    expected = sum(layer.lin_l(mean) + layer.lin_r(y) for layer in (model.a, model.b)) + 1
    result, leaves = model(**given), [x, *model.parameters()]
    torch.testing.assert_close(result, expected)
    ours, theirs = (torch.autograd.grad(z.square().sum(), leaves) for z in (result, expected))
    torch.testing.assert_close(ours, theirs)
    model.a.lin_l.register_forward_hook(lambda *call: 0 * call[-1])
    torch.testing.assert_close(
        model(**given), expected - torch.nn.Linear.forward(model.a.lin_l, mean)
    )


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_cell_runs_along_the_set_that_it_reads(backend):
    cell = {"neighbors": "previous", "state": {"s": "scalar(2)"}, "update": {"s": "s_j / 2 + y"}}
    layers = [cell, {"pool": {"summary": "last(s)"}}, {"update": "x * summary"}]
    inputs = {"x": "scalar(2)", "y": "scalar(2) per text"}
    outputs = {"h": "scalar(2)", "s": "scalar(2) per text"}
    written = spec(layers, inputs, outputs, "sequence", "causal", nodes={"text": "sequence"})
    x, y = torch.randn(2, 3, 2).double(), torch.randn(2, 5, 2).double()
    mask = torch.arange(5) < torch.tensor([[5], [2]])
    h, s = (model := built(written, backend))(x, y, text_mask=mask)
    decays = (0.5 ** (torch.arange(5.0)[:, None] - torch.arange(5))).tril().double()
    torch.testing.assert_close(s, decays @ y * mask[..., None])
    torch.testing.assert_close(h, x * s[[0, 1], [4, 1], None])
    first, state = model.step(x[:, :1], y, text_mask=mask)
    rest, _ = model.step(x[:, 1:], y, text_mask=mask, state=state)
    torch.testing.assert_close(torch.cat([first, rest], 1), h)
