"""`verify` and its inputs, for specs with several node sets."""

import pytest
import torch
from hypothesis import given, settings

import blueprint
from blueprint.testing import example_inputs, group_elements, inputs
from tests.support import ROOT, as_tuple, built, spec

CASES = [x for part in ("define", "nodes") for x in sorted((ROOT / "tests/cases" / part).iterdir())]
QUICK = {"examples": 4, "backend": "torch"}
DOMAINS = {
    "graph": ["permutation", "O(3)"],
    "set": ["permutation", "E(3)"],
    "sequence": ["permutation", "causal", "time_warp"],
    "grid(2, boundary=periodic)": ["permutation", "translation", "D4"],
    "mesh": ["permutation", "gauge"],
}


def mixture(domain):
    """A set of each kind, and an output on each kind of site."""
    nodes = {"item": "graph", "bag": "set", "text": "sequence", "slot": 2, "both": "slot + bag"}
    fields = {
        "x": "scalar(2)",
        "y": "scalar(2) per item",
        "links": "edges(item, item)",
        "w": "scalar(1) per links",
        "z": "category(5, 2, 3) per bag",
        "t": "scalar(2) per text",
    }
    layers = [
        {"neighbors": "links", "update": {"g": "y + sum(w * y_j)", "e": "w * dot(y_i, y_j)"}},
        {"neighbors": "all(item, bag)", "update": {"b": "embed(z, 2) * mean(g_j)"}},
        {"update": {"u": "join(tokens(slot, 2), b)"}},
        {"neighbors": "all(text, both)", "update": {"u": "u + last(t_j)"}},
        {"neighbors": "all(both, node)", "update": {"a": "dot(x_i, u_j)", "h": "x * max(u_j)"}},
        {"neighbors": "all(bag, item)", "update": {"s": "g_i * b_j"}},
    ]
    outputs = {
        "h": "scalar(2)",
        "g": "scalar(2) per item",
        "e": "scalar per links",
        "u": "scalar(2) per both",
        "a": "scalar per pair(both, node)",
        "s": "scalar(2) per pair(bag, item)",
    }
    if domain == "sequence":
        del outputs["a"]
    return spec(layers, fields, outputs, domain, DOMAINS[domain], nodes=nodes)


@pytest.mark.parametrize(
    "path", [x for x in CASES if x.name.startswith("ok_")], ids=lambda x: x.stem
)
def test_an_accepted_case_verifies(path):
    result = blueprint.verify(path, **QUICK)
    assert result.ok
    assert max(result.errors.values()) < 1e-10


@pytest.mark.parametrize(
    ("name", "claim"), [("bad_future_through_slots", "causal"), ("bad_relu_at_one_call", "E(3)")]
)
def test_a_refused_case_is_broken(name, claim):
    (path,) = (x for x in CASES if x.stem == name)
    found = blueprint.verify(path, unchecked=True, **QUICK).counterexample
    assert found.symmetry == claim
    assert found.layer.startswith("Layer")


@pytest.mark.parametrize("domain", DOMAINS)
def test_every_kind_of_set_on_every_domain(domain):
    result = blueprint.verify(mixture(domain), **QUICK)
    assert result.ok
    assert {*DOMAINS[domain], "batch mates", "padding"} <= set(result.errors)


@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize("domain", DOMAINS)
def test_example_inputs_fit_the_model(domain, padded):
    given = example_inputs(mixture(domain), padded=padded)
    assert ("bag_mask" in given) == padded
    assert given["links"].shape[1] > 0
    assert all(x.to_dense().isfinite().all() for x in built(mixture(domain))(**given))


def test_sets_differ_in_size_and_columns_in_range():
    for seed in range(10):
        given = example_inputs(mixture("set"), seed=seed, samples=1)
        assert len({len(given["y"]), 2, *(given[name].shape[1] for name in "xzt")}) == 5
        assert (given["z"] < torch.tensor([5, 2, 3])).all()


def test_the_strategies_draw_several_sets():
    written = mixture("graph")
    model, sizes = built(written), set()

    @settings(max_examples=25, deadline=None, database=None, derandomize=True)
    @given(group_elements(written), inputs(written, samples=2, padded=True))
    def holds(g, batch):
        assert g.error(model(**g.inputs), model(**g.transformed)) < 1e-10
        assert len(as_tuple(model(**batch))) == 6
        sizes.update(batch["bag_mask"].sum(1).tolist())

    holds()
    assert 0 in sizes


@pytest.mark.parametrize("kind", ["graph", "set"])
@pytest.mark.parametrize("domain", DOMAINS)
def test_a_further_set_is_renumbered(domain, kind):
    layers = [{"update": {"g": "2 * y"}}, {"pool": {"p": "first(g)"}}]
    fields = {"x": "scalar(1)", "y": "scalar(1) per item"}
    written = spec(layers, fields, {"p": "scalar(1) per sample"}, domain, nodes={"item": kind})
    found = blueprint.verify(written, unchecked=True, examples=2, backend="torch").counterexample
    assert found.symmetry == "permutation"
    assert found.layer.startswith("Layer 2")


@pytest.mark.parametrize(
    ("layer", "output"),
    [
        ({"neighbors": "all(bag, node)", "update": "x_i * index_j"}, "per pair(bag, node)"),
        ({"neighbors": "all(bag, node)", "update": "y_j * index_i"}, "per pair(bag, node)"),
        ({"update": "join(y + index, x)"}, "per both"),
    ],
)
def test_order_shows_in_pairs_and_unions(layer, output):
    fields, nodes = (
        {"x": "scalar(1)", "y": "scalar(1) per bag"},
        {"bag": "set", "both": "bag + node"},
    )
    written = spec([layer], fields, {"h": f"scalar(1) {output}"}, "set", nodes=nodes)
    assert (
        blueprint.verify(written, unchecked=True, **QUICK).counterexample.symmetry == "permutation"
    )


@pytest.mark.parametrize(
    "layer",
    [
        {"pool": {"g": "flatten(t, 3)"}},
        {"neighbors": "all(text, node)", "update": {"g": "sum(embed(index_j, 3, size=4) * t_j)"}},
    ],
)
def test_a_further_set_keeps_to_its_limit(layer):
    fields = {"x": "scalar(1)", "t": "scalar(1) per text"}
    site = " per sample" if "pool" in layer else ""
    written = spec([layer], fields, {"g": f"scalar(3){site}"}, "set", nodes={"text": "sequence"})
    result = blueprint.verify(written, **QUICK)
    assert result.ok
    assert not any(x.skipped for x in result.outcomes)


@pytest.mark.parametrize(("neighbors", "holds"), [("past", True), ("all", False)])
def test_a_steps_row_of_a_table_ignores_the_future(neighbors, holds):
    layers = [{"neighbors": neighbors, "update": "x_i * x_j"}]
    written = spec(layers, None, {"h": "scalar(4) per pair"}, "sequence", "causal")
    assert blueprint.verify(written, unchecked=True, **QUICK).ok == holds


def test_a_table_of_pairs_on_a_coarser_grid():
    layers = [{"pool": "mean(x)", "over": "blocks(2)"}, {"update": "h_i * h_j"}]
    outputs, claims = {"h": "scalar(4) per pair"}, ["translation(2)", "D4"]
    written = spec(layers, None, outputs, "grid(2, boundary=periodic)", claims)
    assert blueprint.verify(written, **QUICK).ok


def test_a_set_whose_centre_is_taken_is_never_empty():
    layers = [{"pool": {"c": "mean(q)"}}, {"update": "p - c"}]
    fields = {"p": "position", "q": "position per item"}
    written = spec(layers, fields, {"h": "vector"}, symmetry="T(3)", nodes={"item": "graph"})
    assert blueprint.verify(written, backend="torch").ok


SHOP = {
    "domain": "graph",
    "symmetry": "permutation",
    "nodes": {"item": "graph", "tag": "set"},
    "inputs": {"x": "scalar(2)", "t": "scalar(2) per tag", "buys": "edges(node, item)"},
    "outputs": {"h": "scalar(2) per item"},
}


def shop(fault=None):
    def model(x, t, buys, batch, item_batch, tag_mask):
        tags = t if fault == "padding" else t * tag_mask[..., None]
        tags = tags.sum(1)[item_batch]
        h = tags.index_add(0, buys[1], x[buys[0]])
        if fault == "permutation":
            h = h.cumsum(0)
        return h - h.mean(0) if fault == "batch mates" else h

    return model


@pytest.mark.parametrize("fault", [None, "permutation", "batch mates", "padding"])
def test_a_model_of_ones_own(fault):
    result = blueprint.verify(SHOP, shop(fault), examples=4)
    assert (result.counterexample and result.counterexample.symmetry) == fault
    assert not any(x.status == "untested" for x in result.outcomes)


def test_a_model_without_a_sets_mask_is_untested_there():
    def model(x, t, buys, batch, item_batch):
        return t.sum(1)[item_batch]

    result = blueprint.verify(SHOP, model, examples=2)
    assert "padding: untested, as the model takes no `tag_mask`" in result.warnings
