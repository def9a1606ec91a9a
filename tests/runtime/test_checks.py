"""The checks of arguments, and the cache of what is derived from them."""

import re

import numpy as np
import pytest
import torch

import blueprint
from blueprint.runtime.core.checks import below, checked_batch, floats, integers, whole_number
from blueprint.runtime.core.data import edge_list, require_sorted, weighted_edge_list
from blueprint.runtime.core.memory import RECENT
from blueprint.runtime.graph.edges import checked_edges
from blueprint.runtime.mesh.topology import remembered_mesh
from tests.support import spec

LIKE = torch.empty(0)
PAIRS = torch.tensor([[0, 1], [1, 2]])


def matrix(values):
    """Its entries are not sorted."""
    return torch.sparse_coo_tensor([[2, 1], [1, 0]], values, (3, 3), check_invariants=True)


@pytest.fixture(autouse=True)
def empty_cache():
    RECENT.clear()
    yield
    RECENT.clear()


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (None, "x must be a tensor, but it is missing"),
        (np.ones((2, 3)), "x must be a tensor, but got ndarray"),
        (torch.ones(2, 3).to_sparse(), "x must be a dense tensor, but is torch.sparse_coo"),
        (torch.ones(2, 4), "x must have shape [nodes, 3], but has [2, 4]"),
        (torch.ones(3), "x must have shape [nodes, 3], but has [3]"),
        (torch.ones(2, 3, 1), "x must have shape [nodes, 3], but has [2, 3, 1]"),
        (torch.ones(2, 3).long(), "x must hold floating-point numbers, but is torch.int64"),
        (torch.ones(2, 3).double(), "x is torch.float64, but the model computes in torch.float32"),
        (torch.ones(2, 3, device="meta"), "x is on meta, but the model is on cpu"),
    ],
)
def test_wrong_floats(x, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        floats(x, "x", ("nodes", 3), LIKE)


@pytest.mark.parametrize(
    ("check", "arguments", "message"),
    [
        (integers, (torch.ones(2), "z", (2,)), "z must hold integers, but is torch.float32"),
        (integers, (torch.ones(2).bool(), "z", (2,)), "z must hold integers, but is torch.bool"),
        (below, (torch.tensor([0, 3]), "z", 3), "z must be at least 0 and below 3, but holds 3"),
        (below, (torch.tensor([-1, 2]), "z", 3), "but holds -1"),
        (checked_batch, (None, 2, 3), "there are 2 samples, so batch must be given"),
        (checked_batch, (torch.tensor([0, 1]), None, 3), "batch must have shape [3]"),
        (checked_batch, (torch.tensor([0, -1]), None, 2), "batch must be at least 0"),
        (checked_batch, (torch.tensor([0, 2]), 2, 2), "below 2, but holds 2"),
        (checked_edges, (PAIRS[:1], "e", 3), "e must have shape [2, edges], but has [1, 2]"),
        (checked_edges, (PAIRS, "e", 2), "e must be at least 0 and below 2"),
        (checked_edges, (PAIRS, "e", 3, torch.tensor([0, 0, 1])), "e joins nodes that batch"),
        (edge_list, (matrix([1.0, 2.0]), "e"), "the sparse e has values other than 1"),
        (edge_list, (torch.ones(2, 3).to_sparse(), "e"), "a sparse e must be [nodes, nodes]"),
        (require_sorted, (matrix([1.0, 1.0]), "e", torch.ones(2)), "are not sorted"),
    ],
)
def test_a_wrong_argument_is_named(check, arguments, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        check(*arguments)


@pytest.mark.parametrize("n", [2, np.int32(2), torch.tensor(2), torch.tensor([2])])
def test_a_whole_number(n):
    assert repr(whole_number(n, "n")) == "2"


@pytest.mark.parametrize("n", [-1, 2.0, "2", None, torch.tensor(2.0), torch.tensor([1, 2])])
def test_no_whole_number(n):
    with pytest.raises(ValueError, match="n must be a whole number"):
        whole_number(n, "n")


def test_a_range_is_checked_under_vmap():
    with pytest.raises(ValueError, match="but holds 2"):
        torch.vmap(lambda x: below(x, "z", 2))(PAIRS)


def test_a_sparse_matrix_has_a_row_for_each_receiver():
    assert torch.equal(edge_list(matrix([1.0, 1.0]), "e"), PAIRS)
    pairs, weights = weighted_edge_list(matrix([5.0, 0.0]), "e", None)
    assert (pairs.tolist(), weights.tolist()) == (PAIRS.tolist(), [0, 5])


def test_the_last_four_graphs_are_remembered_by_content():
    pairs = PAIRS.clone()
    first = checked_edges(pairs, "e", 3)
    pairs.numpy()[0, 0] = 2
    assert checked_edges(pairs, "e", 3).sender.tolist() == [2, 1]
    for size in (4, 5):
        assert checked_edges(PAIRS, "e", size).size == size
    assert checked_edges(PAIRS, "e", 3) is first
    checked_edges(PAIRS, "e", 6)
    assert checked_edges(PAIRS, "e", 3) is not first


def test_large_meshes_push_out_earlier_ones():
    face = torch.arange(3)[:, None].repeat(1, 130_000)
    meshes = [remembered_mesh(face, size) for size in (3, 4, 5)]
    assert [entry[-1].memo["mesh"] for entry in RECENT["meshes"]] == [meshes[2], meshes[1]]


def test_a_bundle_is_checked_once():
    bundle = "scalar(2) + vector(3) + irrep(2, 1)"
    written = spec([{"update": "2 * x"}], {"x": bundle}, {"h": bundle}, symmetry="O(3)")
    assert blueprint.emit(written, backend="torch").count('floats(x, "x"') == 1
    x = torch.randn(4, 16)
    assert torch.equal(blueprint.build(written, backend="torch")(x), 2 * x)
