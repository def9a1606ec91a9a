"""Functions against `torch.nn`, or against their formulas."""

import pytest
import torch
from torch import nn

import blueprint
from tests.support import BACKENDS, assert_backends_agree, built, errors, spec

every_backend = pytest.mark.parametrize("backend", BACKENDS)


def draw(*shape):
    return torch.randn(*shape, dtype=torch.float64)


def like_ours(peer, layer):
    peer.double().load_state_dict(layer.state_dict())
    return peer


def test_linear_by_a_label_on_nodes():
    inputs = {"v": "vector(4)", "x": "scalar(4)", "c": "category(5)"}
    layers = [{"update": {"h": "linear(x, 3, by=c, name=w)", "u": "linear(v, 2, by=c, name=t)"}}]
    model = built(spec(layers, inputs, {"h": "scalar(3)", "u": "vector(2)"}, symmetry="O(3)"))
    for rows in (0, 3, 700):
        v, x, c = draw(rows, 4, 3), draw(rows, 4), torch.randint(4, (rows,))
        h, u = model(v, x, c)
        torch.testing.assert_close(h, (model.w.weight[c] @ x[..., None])[..., 0] + model.w.bias[c])
        torch.testing.assert_close(u, model.t.weight[c] @ v)
    biased = [{"update": {"u": "linear(v, 2, by=c, bias=true)"}}]
    assert errors(spec(biased, inputs, {"u": "vector(2)"}, symmetry="O(3)"))[0].kind == "symmetry"


@pytest.mark.parametrize(
    "layer",
    [
        {"message": "linear(x_j, 4, by=r)", "aggregate": "mean"},
        {"message": "w * linear(x_j, 4, by=r, bias=false)", "aggregate": "sum"},
        {"let": {"n": "sum(one_hot(r))"}, "update": "sum(w / n_i[r] * linear(x_j, 4, by=r))"},
        {"update": "sum(dot(x_j[0:3], one_hot(r)) * linear(x_i, 4, by=r))"},
    ],
)
@pytest.mark.parametrize("edges", [20, 13_000])
def test_linear_by_a_label_on_edges(layer, edges):
    inputs = {"x": "scalar(4)", "r": "category(3) per edge", "w": "scalar per edge"}
    torch.manual_seed(0)
    given = {"x": draw(30, 4), "edge_index": torch.randint(30, (2, edges)), "w": draw(edges) / 10}
    assert_backends_agree(spec([layer], inputs), given | {"r": torch.randint(3, (edges,))})
    assert_backends_agree(spec([layer], inputs), given | {"r": torch.randint(2, (edges,))}, False)


@every_backend
def test_a_category_of_several_columns(backend):
    inputs = {"z": "category(6, 2, 3)", "b": "category(2, 4) per edge"}
    layers = [
        {
            "neighbors": "edges + self",
            "update": {
                "h": "embed(z, 4, name=w) + sum(embed(b, 4, name=e))",
                "o": "one_hot(z) * (z[1] == 1)",
            },
        }
    ]
    model = built(spec(layers, inputs, {"h": "scalar(4)", "o": "scalar(11)"}), backend)
    z, b, edges = (
        torch.tensor([[5, 0, 2], [1, 1, 0]]),
        torch.tensor([[1, 3]]),
        torch.tensor([[0], [1]]),
    )
    h, o = model(z, edges, b)
    expected = (
        sum(model.w[n].weight[z[:, n]] for n in range(3))
        + model.e[0].weight[0]
        + model.e[1].weight[0]
    )
    expected[1] += model.e[0].weight[1] + model.e[1].weight[3]
    torch.testing.assert_close(h, expected)
    assert o.nonzero().tolist() == [[1, 1], [1, 7], [1, 8]]
    with pytest.raises(ValueError, match=r"column 2 of z .* below 3"):
        model(z.flip(1), edges, b)
    assert "several columns" in errors(spec([{"update": "z == 1"}], inputs))[0].message


@every_backend
def test_an_embedding_and_a_linear_of_one_name_are_tied(backend):
    layers = [
        {"update": "embed(z, 3, name=w)"},
        {"update": "linear(sum(h_j), 4, bias=false, name=w)"},
    ]
    written = spec(layers, {"z": "category(4)"})
    model, z, edges = built(written, backend), torch.tensor([3, 1]), torch.tensor([[0, 1], [1, 0]])
    (table,) = model.state_dict().values()
    torch.testing.assert_close(model(z, edges), table[z.flip(0)] @ table.T)
    assert blueprint.check(written).parameters == 12
    layers[1]["update"] = "linear(h, 4, name=w)"
    assert "bias=false" in errors(spec(layers, {"z": "category(4)"}))[0].help


@every_backend
def test_outer_over_a_sample_is_linear_attention(backend):
    layers = [
        {"pool": {"g": "mean(outer(x, x[0:3]))"}},
        {
            "neighbors": "all",
            "update": {"h": "matvec(g, x[1:4])", "k": "sum(outer(x_j[0:2], x_j[2:4]))"},
        },
    ]
    model = built(spec(layers, None, {"h": "scalar(4)", "k": "scalar(4)"}), backend)
    for sizes in ([3, 5], [30, 1, 1, 1, 1, 1]):
        x = draw(sum(sizes), 4)
        h, k = model(x, torch.repeat_interleave(torch.tensor(sizes)))
        parts = x.split(sizes)
        torch.testing.assert_close(
            h, torch.cat([y[:, 1:] @ (y.T @ y[:, :3]).T / len(y) for y in parts])
        )
        torch.testing.assert_close(
            k, torch.cat([(y[:, :2].T @ y[:, 2:]).flatten().expand(len(y), 4) for y in parts])
        )
    assert (
        "sum_of_outer(" in blueprint.emit(spec(layers, None, {"h": "scalar(4)"}), backend=backend)
    ) == (backend != "reference")


def test_rope_turns_the_two_halves_of_each_head():
    layers = [{"update": "rope(x, index, heads=2, base=100)"}]
    model = built(spec(layers, {"x": "scalar(8)"}, {"h": "scalar(8)"}, "sequence", "causal"))
    x = draw(2, 3000, 8)
    halves = x.unflatten(2, (2, 2, 2))
    angle = torch.arange(3000.0).double()[:, None, None] * torch.tensor(
        [1, 0.1], dtype=torch.float64
    )
    turned = torch.complex(halves[..., 0, :], halves[..., 1, :]) * torch.exp(1j * angle)
    expected = torch.stack([turned.real, turned.imag], 3).flatten(2)
    torch.testing.assert_close(model(x), expected)
    torch.testing.assert_close(model.bfloat16()(x.bfloat16()).double(), expected, rtol=0, atol=0.1)


@every_backend
def test_group_norm_and_rms_norm_are_torchs(backend):
    layers = [{"update": "group_norm(x, 2, name=w)"}]
    model, x = built(spec(layers, None, None, "grid(2)", "D4"), backend), draw(3, 4, 5, 5)
    peer = like_ours(nn.GroupNorm(2, 4), model.w)
    torch.testing.assert_close(model(x), peer(x))
    model, x = built(spec(layers), backend), draw(7, 4)
    expected = torch.cat([peer(y.T[None])[0].T for y in x.split([3, 4])])
    torch.testing.assert_close(model(x, torch.tensor([0, 0, 0, 1, 1, 1, 1])), expected)
    model = built(spec([{"update": "rms_norm(x, name=w)"}]), backend)
    torch.testing.assert_close(model(x), like_ours(nn.RMSNorm(4), model.w)(x))
    assert errors(spec(layers, domain="sequence", symmetry="causal"))[0].symmetry == "causal"


def test_the_cells_are_torchs():
    layers = [
        {
            "update": {
                "h": "gru_cell(x[0:3], x, name=g)",
                "s": "lstm_cell(x, x[0:2], x[2:4], name=l)",
                "t": "lstm_cell(x, x, name=l)",
            }
        }
    ]
    model, x = built(spec(layers, None, dict.fromkeys("hst", "scalar(4)"))), draw(5, 4)
    h, s, t = model(x)
    torch.testing.assert_close(h, like_ours(nn.GRUCell(3, 4), model.g)(x[:, :3], x))
    torch.testing.assert_close(
        s, torch.cat(like_ours(nn.LSTMCell(4, 2), model.l)(x, x.chunk(2, 1)), 1)
    )
    assert torch.equal(s, t)


@every_backend
@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("atan2(x_j, x_i)", lambda j, i: torch.atan2(j, i)),
        ("acos(tanh(x_j - x_i))", lambda j, i: (j - i).tanh().acos()),
        ("round(2 * x_j - x_i) * x_i", lambda j, i: (2 * j - i).round() * i),
        ("detach(x_j * x_i) * x_j", lambda j, i: (j * i).detach() * j),
        ("scale_heads(x_j, x_i[0:2])", lambda j, i: j * i[:, [0, 0, 1, 1]]),
    ],
)
def test_functions_in_a_message(backend, formula, expected):
    torch.manual_seed(0)
    x, edges = draw(6, 4), torch.randint(6, (2, 20))
    x[:2] = torch.tensor([[0.25, 0.75, -0.25, 1.25], [0, 0, 0, 0]])
    x.requires_grad_()
    found = built(spec([{"message": formula, "aggregate": "sum"}]), backend)(x, edges)
    wanted = torch.zeros_like(x).index_add(0, edges[1], expected(x[edges[0]], x[edges[1]]))
    torch.testing.assert_close(found, wanted)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), x) for y in (found, wanted)))


def test_the_median_is_the_lower_one_and_ties_share_its_gradient():
    model = built(spec([{"pool": "median(x)"}], {"x": "scalar"}, {"h": "scalar per sample"}))
    x = torch.tensor(
        [4, 1, 3, 2, 5, 5, 0, 1, torch.nan, 2], dtype=torch.float64, requires_grad=True
    )
    found = model(x, torch.tensor([0, 0, 0, 0, 1, 1, 1, 3, 3, 3]))
    torch.testing.assert_close(found, torch.tensor([2, 5, 0, torch.nan]).double(), equal_nan=True)
    assert torch.autograd.grad(found[:3].sum(), x)[0].tolist() == [0, 0, 0, 1, 0.5, 0.5, 0, 0, 0, 0]


@pytest.mark.parametrize("sizes", [[3, 0, 4, 1], [200, 0, *[1, 2] * 10]], ids=["even", "hub"])
def test_the_median_of_samples_of_any_sizes_in_any_order(sizes):
    model = built(spec([{"pool": "median(x)"}], None, {"h": "scalar(4) per sample"}))
    batch = torch.repeat_interleave(torch.tensor(sizes))[torch.randperm(sum(sizes))]
    x = draw(len(batch), 4)
    rows = [x[batch == n] if size else x.new_zeros(1, 4) for n, size in enumerate(sizes)]
    torch.testing.assert_close(model(x, batch), torch.stack([y.median(0).values for y in rows]))


def test_the_median_of_blocks():
    layers = [{"pool": "median(x)", "over": "blocks(2)"}]
    x = draw(2, 4, 4, 6)
    blocks = x.unfold(2, 2, 2).unfold(3, 2, 2).flatten(4)
    torch.testing.assert_close(
        built(spec(layers, None, None, "grid(2)", "flip"))(x), blocks.median(4).values
    )


def test_detach_keeps_a_position_and_the_median_does_not():
    def moved(formula):
        return spec(
            [{"neighbors": "edges + self", "update": formula}],
            {"p": "position"},
            {"h": "position"},
            symmetry="E(3)",
        )

    assert blueprint.check(moved("detach(p)")).ok
    assert errors(moved("median(p_j)"))[0].kind == "symmetry"


def test_time_warp_refuses_angles_that_magnify_rounding():
    def cell(change):
        layer = {"neighbors": "previous", "state": {"h": "scalar(4)"}, "let": {"d": "x_i - x_j"}}
        return spec([{**layer, "update": f"h_j + {change}"}], None, None, "sequence", "time_warp")

    for change in ("acos(1 - tanh(abs(d)))", "atan2(d, d)"):
        assert "infinitely steep" in str(errors(cell(change))[0])
    for change in ("d * acos(tanh(d))", "atan2(d, 1)"):
        assert blueprint.check(cell(change)).ok


def test_a_grid_may_start_with_a_category_of_several_columns():
    written = spec([{"update": "embed(z, 4)"}], {"z": "category(3, 2)"}, None, "grid(2)", "flip")
    assert built(written)(torch.randint(2, (1, 2, 4, 5))).shape == (1, 4, 4, 5)


def test_a_list_meets_a_lazily_negated_input():
    written = spec([{"update": "x * table"}], params={"table": [1, 2, 3, 4]})
    x = torch.randn(3, 4, dtype=torch.cfloat).conj().imag
    torch.testing.assert_close(blueprint.build(written)(x), x * torch.arange(1, 5))


def test_param_takes_a_type_that_no_claim_moves():
    kind = "scalar(2) + vector(2)"
    update = {"let": {"w": f"param({kind}, name=w)"}, "update": "b + w"}
    written = spec([update], {"b": kind}, {"h": kind})
    model, b = built(written), draw(5, 8)
    torch.testing.assert_close(
        model(b), b + torch.cat([model.w.scalar.weight, model.w.vector.weight])
    )
    assert [x.symmetry for x in blueprint.infer(written)] == ["permutation"]
