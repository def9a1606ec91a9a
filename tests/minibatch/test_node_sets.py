"""Mini-batches of graphs with several node sets, against the whole graph's outputs."""

import pickle
import random

import pytest
import torch
from torch_geometric.data import Batch, Data, HeteroData

import blueprint
from blueprint import NeighborLoader
from tests.support import as_tuple, built, from_text, spec

SIZES = {"user": 60, "item": 45, "tag": 20}
RELATIONS = {
    "buys": ("user", "item", 80),
    "knows": ("user", "user", 60),
    "marks": ("tag", "item", 30),
    "bans": ("item", "user", 0),
}
INPUTS = {
    "a": "scalar(4) per user",
    "b": "scalar(4) per item",
    "kind": "category(3, 2) per item",
    **{name: f"edges({source}, {target})" for name, (source, target, _) in RELATIONS.items()},
    **{f"{name}_weight": f"scalar(1) per {name}" for name in RELATIONS},
    "how": "category(3) per buys",
}
PER_USER, PER_ITEM = {"a": "scalar(4) per user"}, {"b": "scalar(4) per item"}
TO_ITEMS = {"neighbors": "buys", "update": {"b": "tanh(linear(b + sum(buys_weight * a_j), 4))"}}
TO_USERS = {"neighbors": "reverse(buys)", "update": {"a": "a + mean(buys_weight * b_j)"}}
ATTEND = {"neighbors": "knows", "attention": "a_j", "update": {"s": "alpha"}}


def shop(layers, outputs, inputs=INPUTS, nodes=None, **keys):
    nodes = dict.fromkeys(SIZES, "graph") | (nodes or {})
    return spec(layers, inputs, outputs, symmetry="none", nodes=nodes, **keys)


def draw(*shape):
    return torch.randn(*shape, dtype=torch.float64)


def whole_graph(seed=0):
    """With repeated edges, loops, and nodes that have no edge."""
    torch.manual_seed(seed)
    graph = {"a": draw(SIZES["user"], 4), "b": draw(SIZES["item"], 4), "tag_num_nodes": 20}
    graph["kind"] = torch.stack([torch.randint(k, (SIZES["item"],)) for k in (3, 2)], 1)
    for name, (source, target, count) in RELATIONS.items():
        edges = torch.stack([torch.randint(SIZES[end], (count,)) for end in (source, target)])
        loops = edges[:1, : 8 * (source == target)].expand(2, -1)
        graph[name] = torch.cat([edges, edges[:, :5], loops], 1)
        graph[f"{name}_weight"] = draw(graph[name].shape[1], 1)
    return graph | {"how": torch.randint(3, graph["buys"].shape[1:])}


def assert_served_exactly(model_spec, graph, container=None, backend="torch", count=12):
    """With seeds in each set that has an output. Returns the last loader."""
    model, report = built(model_spec, backend), blueprint.check(model_spec)
    taken = {x.name for x in report.program.arguments}
    wholes = as_tuple(model(**{name: x for name, x in graph.items() if name in taken}))
    for number, field in enumerate(report.signature.outputs):
        seeds = torch.randperm(len(wholes[number]))[:count]
        given = graph if container is None else container
        loader = NeighborLoader(model_spec, given, (field.per, seeds), batch_size=2)
        found = torch.cat([as_tuple(model(**x.inputs))[number][x.rows] for x in loader])
        expected = wholes[number][seeds]
        torch.testing.assert_close(found, expected)
        if expected.requires_grad:
            options = {"retain_graph": True, "materialize_grads": True}
            weights = list(model.parameters())
            gradients = (
                torch.autograd.grad(x.sum(), weights, **options) for x in (found, expected)
            )
            torch.testing.assert_close(*gradients)
    return loader


def on(neighbors, **update):
    return {"neighbors": neighbors, "update": update}


@pytest.mark.parametrize(
    ("layers", "outputs", "hops"),
    [
        ([TO_ITEMS], PER_ITEM, 1),
        ([TO_ITEMS, TO_USERS], PER_ITEM | PER_USER, 2),
        ([TO_ITEMS, TO_USERS], PER_USER | PER_ITEM, 1),
        ([on("reverse(buys)", d="degree"), on("buys", b="sum(d_j * a_j)")], PER_ITEM, 2),
        ([on("reverse(knows)", a="sum(degree_j * knows_weight * a_j)")], PER_USER, 2),
        ([on("reverse(knows + self)", a="first(a_j) + lstm(a_j)")], PER_USER, 1),
        ([ATTEND, on("reverse(knows)", a="sum(s)")], PER_USER, 2),
        ([on("where(reverse(buys), buys_weight > 0)", a="median(b_j) + degree")], PER_USER, 1),
        ([TO_USERS, on("where(buys, a_j[0] > 0)", b="b * degree")], PER_ITEM, 2),
        ([TO_USERS, on("reverse(where(buys, a_j[0] > 0))", a="sum(b_j)")], PER_USER, 1),
        ([TO_ITEMS, on("reverse(where(buys, b_i[0] > 0))", a="a * degree")], PER_USER, 2),
        ([TO_USERS, {"update": {"a": "gcn(a, 4, neighbors=knows)"}}], PER_USER, 2),
        ([{"update": {"a": "gat(a, 4, heads=2, neighbors=reverse(knows))"}}], PER_USER, 1),
        ([{"update": {"b": "sage(a, 4, neighbors=buys, to=embed(kind, 4))"}}], PER_ITEM, 1),
        ([on("buys", b="sum(linear(a_j, 4, by=how))")], PER_ITEM, 1),
        ([on("reverse(marks)", t="sum(b_j)"), on("marks", b="max(t_j)")], PER_ITEM, 2),
        ([TO_ITEMS, on("reverse(marks)", t="sum(b_j)")], {"t": "scalar(4) per tag"}, 2),
        ([TO_ITEMS, on("bans", a="a + max(bans_weight * b_j)")], PER_USER, 2),
        ([TO_ITEMS, on("marks", s="marks_weight * b_i")], {"s": "scalar(4) per marks"}, 1),
        (
            [TO_ITEMS, TO_USERS, on("reverse(buys)", s="a_i * b_j"), on("knows", k="a_i - a_j")],
            {"s": "scalar(4) per buys", "k": "scalar(4) per knows"},
            2,
        ),
    ],
)
def test_outputs_and_gradients_are_the_whole_graphs(layers, outputs, hops):
    loader = assert_served_exactly(shop(layers, outputs, use=["graph"]), whole_graph())
    assert loader.hops == hops
    assert min(sum(map(len, batch.nodes.values())) for batch in loader) < 25


def random_layer(rng):
    """Each set's field is named after its initial."""
    name = rng.choice(list(RELATIONS))
    source, target, _ = RELATIONS[name]
    j, i, neighbors = source[0], target[0], name
    for _ in range(rng.randrange(4)):
        step = rng.choice(["reverse", "reverse", "where", "loops"])
        if step == "reverse":
            j, i, neighbors = i, j, f"reverse({neighbors})"
        elif step == "where":
            condition = rng.choice([f"{name}_weight > -0.5", f"{j}_j[0] < 0.5", f"{i}_i[1] < 0.5"])
            neighbors = f"where({neighbors}, {condition})"
        elif i == j:
            neighbors = f"others({neighbors}) + self"
    factors = ["1", f"{name}_weight", "degree_i", "alpha"]
    factor = rng.choice([*factors, "degree_j"] if i == j else factors)
    how = rng.choice(["sum", "mean", "max", "median", "last"])
    layer = on(neighbors, **{i: f"tanh(linear({i}, 4) + {how}({factor} * {j}_j))"})
    if factor == "alpha":
        layer["attention"] = f"dot({i}_i, {j}_j)"
    return layer


@pytest.mark.parametrize("seed", range(16))
def test_random_specs_on_random_graphs(seed):
    rng = random.Random(seed)
    start = [{"update": {"u": "a", "i": "b"}}, on("reverse(marks)", t="mean(b_j)")]
    layers = [*start, *(random_layer(rng) for _ in range(rng.randint(2, 6)))]
    scored = rng.choice(["buys", "knows", "marks"])
    source, target, _ = RELATIONS[scored]
    layers.append(on(scored, s=f"{source[0]}_j * {target[0]}_i"))
    outputs = {name[0]: f"scalar(4) per {name}" for name in SIZES}
    outputs["s"] = f"scalar(4) per {scored}"
    assert_served_exactly(shop(layers, outputs), whole_graph(seed), count=6)


def test_the_native_back_end_takes_batches_with_empty_sets():
    layers = [TO_ITEMS, TO_USERS, on("reverse(marks)", t="sum(b_j)")]
    outputs = PER_USER | {"t": "scalar(4) per tag"}
    assert_served_exactly(shop(layers, outputs), whole_graph(), backend="native")


def connected_graph(samples):
    """Each node has edges both ways in each relation, all within its sample."""
    graph = whole_graph()
    for name, (source, target, _) in RELATIONS.items():
        ends = [torch.arange(120) % SIZES[source], (torch.arange(120) + 35) % SIZES[target]]
        graph[name], graph[f"{name}_weight"] = torch.stack(ends), draw(120, 1).abs()
    batches = {f"{name}_batch": torch.arange(size) % samples for name, size in SIZES.items()}
    return graph | batches | {"how": None, "g": draw(samples, 4)}


@pytest.mark.parametrize("samples", [1, 5])
@pytest.mark.parametrize("depth", [1, 2])
def test_stand_ins_keep_gradients_finite_and_reach_no_seed(samples, depth):
    rounds = [
        on("reverse(marks)", t="linear(sum(b_j) / degree, 4)"),
        on("others(knows)", a="linear(sum(a_j) / sum(knows_weight), 4)"),
        on("reverse(knows)", c="linear(sum(a_j) / degree, 4)"),
        on("marks", e="linear(sum(t_j) * log(degree), 4)"),
        on("buys", b="linear(g + e + sum(c_j) / sum(buys_weight), 4)"),
        on("reverse(buys)", a="linear(sum(b_j) / degree, 4)"),
    ]
    inputs = INPUTS | {"g": "scalar(4) per sample"}
    for layers in (rounds, [rounds[4] | {"let": {"e": "1"}}, *rounds[5:], *rounds[1:3]]):
        layers = [{"update": {"c": "a"}}, {"repeat": depth, "layers": layers}]
        model_spec = shop(layers, PER_USER | PER_ITEM | {"c": "scalar(4) per user"}, inputs)
        assert_served_exactly(model_spec, connected_graph(samples), count=4)


def test_a_stand_in_is_never_heard_by_a_seed_under_reverse():
    ring = torch.stack([torch.arange(30), torch.arange(30).roll(1)])
    layers = [on("edges", h="linear(sum(x_j) / degree, 4)"), on("reverse(edges)", h="h + sum(x_j)")]
    assert_served_exactly(spec(layers), {"x": draw(30, 4), "edge_index": ring})


def test_sets_that_are_no_graph_are_kept_whole_if_they_only_send():
    layers = [
        on("all(text)", w="w + mean(w_j * index_j)"),
        on("all(slot)", s="tokens(slot, 4)"),
        on("all(slot, user)", a="a + sum(dot(a_i, s_j) * s_j)"),
        on("all(text, user)", a="a + max(w_j)"),
        {"update": {"both": "linear(join(a, b), 4)", "a": "only(both, user)"}},
        TO_ITEMS,
    ]
    nodes = {"slot": 3, "text": "sequence", "all_nodes": "user + item"}
    model_spec = shop(layers, PER_ITEM, INPUTS | {"w": "scalar(4) per text"}, nodes)
    graph = connected_graph(5) | {"w": draw(5, 6, 4), "text_mask": torch.rand(5, 6) < 0.7}
    del graph["g"]
    assert_served_exactly(model_spec, graph)


def as_data(graph):
    data = HeteroData()
    data["user"].x, data["item"].b, data["tag"].num_nodes = graph["a"], graph["b"], 20
    data["item"].num_nodes = 45
    for name in ("buys", "marks"):
        store = data[RELATIONS[name][0], name, "item"]
        store.edge_index, store[f"{name}_weight"] = graph[name], graph[f"{name}_weight"]
    return data


def test_hetero_data_needs_only_the_relations_that_are_read():
    layers = [TO_ITEMS, TO_USERS, on("reverse(marks)", t="sum(b_j)")]
    model_spec, graph = shop(layers, PER_USER | {"t": "scalar(4) per tag"}), whole_graph()
    assert_served_exactly(model_spec, graph, as_data(graph))
    both = Batch.from_data_list([as_data(graph), as_data(whole_graph(1))])
    (batch,) = NeighborLoader(model_spec, both, ("user", [3, 100]))
    model = built(model_spec)
    torch.testing.assert_close(model(**batch.inputs).a[batch.rows], model(both).a[[3, 100]])


def test_the_own_set_beside_another_that_only_its_batch_counts():
    inputs = {"x": "scalar(4)", "buys": "edges(node, item)"}
    layers = [
        on("edges", h="x + sum(x_j)"),
        on("buys", g="mean(h_j)"),
        on("reverse(buys)", h="h + max(g_j)"),
    ]
    outputs = {"h": "scalar(4)", "g": "scalar(4) per item"}
    model_spec, shopped = spec(layers, inputs, outputs, nodes={"item": "graph"}), whole_graph()
    graph = {"x": shopped["a"], "edge_index": shopped["knows"], "buys": shopped["buys"]}
    batches = {"batch": torch.zeros(60).long(), "item_batch": torch.zeros(45).long()}
    assert_served_exactly(model_spec, graph | batches)
    data = HeteroData(node={"x": graph["x"]}, item={"num_nodes": 45})
    data["node", "node"].edge_index = graph["edge_index"]
    data["node", "buys", "item"].edge_index = graph["buys"]
    assert_served_exactly(model_spec, graph | batches, data)


def test_a_spec_with_a_supplied_module():
    layers = [{"update": {"a": "encoder(a)"}}, TO_ITEMS]
    model_spec = shop(layers, PER_ITEM, modules={"encoder": "scalar(4) -> scalar(4)"})
    model, graph = built(model_spec, modules={"encoder": torch.nn.Linear(4, 4)}), whole_graph()
    del graph["tag_num_nodes"]
    (batch,) = NeighborLoader(model_spec, graph, [1, 2, 3])
    torch.testing.assert_close(model(**batch.inputs)[batch.rows], model(**graph)[1:4])


def test_a_sparse_matrix_between_two_sets():
    graph = whole_graph()
    matrix = (draw(45, 60) * (torch.rand(45, 60) < 0.05)).to_sparse()
    graph |= {"buys": matrix, "buys_weight": None}
    inputs = INPUTS | {"buys_weight": "scalar per buys"}
    assert_served_exactly(shop([TO_ITEMS, TO_USERS], PER_USER, inputs), graph)


def test_a_batch_names_its_nodes_by_set_and_fanout_holds_each_way():
    graph = whole_graph()
    graph["buys"] = torch.cartesian_prod(torch.arange(17), torch.arange(5)).T
    loader = NeighborLoader(shop([TO_ITEMS, TO_USERS], PER_USER), graph, [7], fanout=[2, 3])
    (batch,) = loader
    assert batch.nodes["user"][batch.rows].tolist() == [7]
    assert torch.equal(batch.inputs["b"], graph["b"][batch.nodes["item"]])
    user, item = batch.inputs["buys"]
    assert (user == batch.rows).sum() == len(batch.nodes["item"]) == 2
    assert set(item.bincount().tolist()) <= {3, 4}  # the seed's own edge may be a fourth
    assert batch.to("meta").nodes["item"].is_meta
    copy = pickle.loads(pickle.dumps(loader.collate_fn))
    assert torch.equal(copy([0]).inputs["buys"], batch.inputs["buys"])


def test_the_seeds_set_is_asked_for_only_if_outputs_leave_a_choice():
    graph, layers = whole_graph(), [TO_ITEMS, on("buys", s="a_j * b_i")]
    scores = {"s": "scalar(4) per buys"}
    assert len(NeighborLoader(shop(layers, PER_ITEM), graph).seeds) == 45
    assert len(NeighborLoader(shop(layers, PER_ITEM | scores), graph).seeds) == 85
    model_spec = shop(layers, PER_USER | PER_ITEM | scores)
    assert len(NeighborLoader(model_spec, graph, "user").seeds) == 60
    assert NeighborLoader(model_spec, graph, ("item", torch.arange(45) == 9)).seeds.tolist() == [9]
    with pytest.raises(blueprint.SpecError, match=r"(?s)both user and item.*seeds=\('item', "):
        NeighborLoader(model_spec, graph, [0])


@pytest.mark.parametrize(
    ("change", "seeds", "message"),
    [
        ({}, ("items", [0]), "no output: did you mean `item`"),
        ({}, ("user", [0]), "no output: its outputs are per item"),
        ({}, (("user", "buys", "item"), [0]), r"as in \('item', numbers\)"),
        ({}, ("item", [45]), "seeds must be at least 0 and below 45"),
        ({"buys": torch.tensor([[59], [45]])}, None, "row 1 of buys .* below 45"),
        ({"kind": torch.zeros(3, 2).long()}, None, "each of the 45 nodes of item"),
        ({"tag_num_nodes": None}, None, "tag_num_nodes must be given"),
    ],
)
def test_bad_arguments_are_named(change, seeds, message):
    layers = [TO_ITEMS, on("marks", b="b + degree + embed(kind, 4)")]
    with pytest.raises(ValueError, match=message):
        NeighborLoader(shop(layers, PER_ITEM), whole_graph() | change, seeds)


def test_the_wrong_container_is_named():
    with pytest.raises(ValueError, match="or a HeteroData, not a Data"):
        NeighborLoader(shop([TO_ITEMS], PER_ITEM), Data(x=draw(3, 4)))
    with pytest.raises(ValueError, match="or a Data, not a HeteroData"):
        NeighborLoader(spec([{"update": "x"}]), as_data(whole_graph()))


SLOTS = {"update": {"s": "tokens(slot, 4)"}}


@pytest.mark.parametrize(
    ("layers", "outputs", "culprit"),
    [
        ([on("all(user, item)", b="sum(a_j)")], PER_ITEM, "all"),
        ([on("knn(a, 2, to=b)", b="sum(a_j)")], PER_ITEM, "knn"),
        ([{"pool": {"g": "max(a)"}}, {"update": {"b": "b + g"}}], PER_ITEM, "max"),
        ([{"update": {"b": "group_norm(b, 2)"}}], PER_ITEM, "group_norm"),
        (
            [on("all(user, slot)", s="sum(a_j)"), on("all(slot, item)", b="sum(s_j)")],
            PER_ITEM,
            "all",
        ),
        (
            [on("reverse(all(slot, user))", s="max(a_j)"), on("all(slot, item)", b="sum(s_j)")],
            PER_ITEM,
            "max",
        ),
        ([SLOTS], {"s": "scalar(4) per slot"}, "the output s"),
        ([on("buys", p="dot(a_j, b_i)")], {"p": "scalar per pair(user, item)"}, "the output p"),
    ],
)
def test_what_depends_on_the_whole_graph_is_refused(layers, outputs, culprit):
    with pytest.raises(blueprint.SpecError) as caught:
        NeighborLoader(shop(layers, outputs, nodes={"slot": 2}), whole_graph())
    (error,) = caught.value.diagnostics
    assert error.message == f"mini-batches can't serve {culprit}"


def test_a_refusal_inside_a_definition_shows_its_calls():
    model_spec = from_text("""
        domain: graph
        symmetry: permutation
        define:
          normed(x): group_norm(x, 2)
          block(x): relu(normed(x))
        inputs: {x: scalar(4)}
        layers:
          - update: block(x)
        outputs: {h: scalar(4)}
    """)
    with pytest.raises(blueprint.SpecError) as caught:
        NeighborLoader(model_spec, {"x": draw(3, 4)})
    (error,) = caught.value.diagnostics
    assert [error.line, *(call.line for call in error.calls)] == [4, 8, 5]
