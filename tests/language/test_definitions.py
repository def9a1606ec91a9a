"""Definitions, used files, constants and supplied modules."""

import json
import pickle

import pytest
import torch
from torch import nn
from typer.testing import CliRunner

import blueprint
from blueprint.cli import app
from tests.support import BACKENDS, built, errors, from_text, spec

SMOOTH = {
    "smooth(x, n, rounds=2)": {
        "layers": [
            {"update": "linear(x, n, name=w)"},
            {
                "repeat": "rounds",
                "message": "linear(h_j, n)",
                "aggregate": "mean",
                "update": "tanh(h + m)",
            },
        ]
    }
}


def graph():
    torch.manual_seed(0)
    return torch.randn(9, 4, dtype=torch.float64), torch.randint(9, (2, 30))


def assert_same(one, other, *inputs):
    """With the weights in the same order."""
    for backend in BACKENDS:
        first, second = built(one, backend), built(other, backend)
        given = inputs or graph()[: 2 if "edge_index" in blueprint.check(other).call else 1]
        torch.testing.assert_close(first(*given), second(*given))


def test_a_block_is_its_layers_written_out():
    layers = [
        {"update": "linear(relu(x), 4)"},
        {"repeat": 3, "message": "linear(h_j, 4)", "aggregate": "mean", "update": "tanh(h + m)"},
    ]
    assert_same(spec([{"update": "smooth(relu(x), 4, rounds=3)"}], define=SMOOTH), spec(layers))


@pytest.mark.parametrize(
    ("define", "called", "written"),
    [
        ({"f(a, b=2 * a)": "a * b"}, "f(x) + f(x, b=1)", "x * (2 * x) + x"),
        ({"f(x, act=relu)": "act(x)", "g(x)": "x * x"}, "f(x) + f(x, g)", "relu(x) + x * x"),
        (
            {"f(x, act)": "mlp(x, 3, 4, act=act)"},
            "f(x, leaky_relu(0.3))",
            "mlp(x, 3, 4, act=leaky_relu(0.3))",
        ),
        ({"g(x)": "x * x"}, "mlp(x, 3, 4, act=g)", "linear(linear(x, 3) ** 2, 4)"),
        ({"f(x, how)": "how(x_j - x_i)"}, "f(x, max)", "max(x_j - x_i)"),
        ({"f(x, t)": "linear(x, t) + zeros(t)"}, "f(x, scalar(4))", "linear(x, 4)"),
        ({"relu(x)": "2 * x"}, "relu(x)", "2 * x"),
        ({"f(x, deep)": "where(deep, x * x, nothing(x))"}, "f(x, true)", "x * x"),
        ({"f(x)": "linear(x, channels(x))"}, "f(x)", "linear(x, 4)"),
        ({"f(x, w)": "sum(w_j * x_j)"}, "f(x, 2)", "sum(2 * x_j)"),
        ({"f(x, w)": "w[1] * x"}, "f(x, widths)", "3 * x"),
    ],
)
def test_each_kind_of_argument(define, called, written):
    params = {"widths": [2, 3]}
    assert_same(
        spec([{"update": called}], define=define, params=params), spec([{"update": written}])
    )


def test_a_formula_has_its_callers_neighbours_and_pool():
    define = {"gap(f)": "f_j - f_i", "both(f)": "mean(f) + max(f)"}
    first = {"neighbors": "knn(x, 2)", "aggregate": "sum"}
    outputs = {"h": "scalar(4) per sample"}
    assert_same(
        spec([{**first, "message": "gap(x)"}, {"pool": "both(h)"}], None, outputs, define=define),
        spec([{**first, "message": "x_j - x_i"}, {"pool": "mean(h) + max(h)"}], None, outputs),
        graph()[0],
    )


def test_a_neighbourhood_is_an_argument():
    define = {"f(x, w, near)": {"layers": [{"neighbors": "near", "update": "sum(w * x_j)"}]}}
    inputs = {"x": "scalar(4)", "w": "scalar per edge"}
    written = [{"neighbors": "edges + self(w=2)", "update": "sum(w * x_j)"}]
    called = spec([{"update": "f(x, w, edges + self(w=2))"}], inputs, define=define)
    assert_same(called, spec(written, inputs), *graph(), torch.randn(30, dtype=torch.float64))


def keys(layers, **others):
    return [
        key.removesuffix(".weight")
        for key in built(spec(layers, **others)).state_dict()
        if "weight" in key
    ]


def test_each_call_owns_its_weights_and_a_name_shares_them():
    once = [{"update": "smooth(x, 4, 1, name=top) + smooth(x, 4, 1)"}]
    assert keys(once, define=SMOOTH) == ["top.w", "top.linear1.0", "smooth1.w", "smooth1.linear1.0"]
    twice = [{"update": "smooth(smooth(x, 4, 0, name=top), 4, 0, name=top)"}]
    assert keys(twice, define=SMOOTH) == ["top.w"]
    (note,) = blueprint.check(spec(twice, define=SMOOTH)).notes
    assert note.text.startswith("smooth shares the weights `top`")
    rounds = [{"update": "x"}, {"repeat": 2, "update": 'smooth(h, 4, 0, name="net.layers")'}]
    assert keys(rounds, define=SMOOTH) == ["net.layers.0.w", "net.layers.1.w"]


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_checkpoint_of_another_library_loads_as_it_is(backend):
    inner = nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 4))
    inner.add_module("keys", nn.Linear(4, 4))
    peer = nn.Sequential(inner, nn.Linear(4, 4)).double()
    formula = 'linear(linear(relu(linear(x_j, 4, name="0.0")), 4, name="0.2"), 4, name="0.keys")'
    layer = {"message": formula, "aggregate": "sum", "update": 'linear(m, 4, name="1")'}
    model = built(spec([layer]), backend)
    model.load_state_dict(peer.state_dict())
    x, edges = graph()
    total = torch.zeros_like(x).index_add(0, edges[1], inner(x[edges[0]]))
    torch.testing.assert_close(model(x, edges), peer[1](total))


def test_a_hook_on_a_layer_inside_a_definition_takes_effect():
    define = {
        "f(x)": {"layers": [{"message": "linear(concat(x_i, x_j), 4, name=w)", "aggregate": "sum"}]}
    }
    model = built(spec([{"update": "x"}, {"repeat": 3, "update": "f(h, name=top)"}], define=define))
    model.top[2].w.register_forward_hook(lambda layer, args, result: result * 0)
    assert not model(*graph()).any()


def test_rewrites_and_loops_see_through_definitions():
    layers = [{"update": "x"}, {"repeat": 40, "update": "gat(smooth(h, 4, 30), 4, heads=2)"}]
    source = blueprint.emit(spec(layers, define=SMOOTH, use="graph"), backend="native")
    assert "for inner_layer in range(30)" in source
    assert source.count("= EdgeKernel(") == 2


def test_a_checkpoint_is_refused_if_a_call_inside_a_definition_has_moved():
    def model(formula):
        return built(spec([{"update": "f(x, name=top)"}], define={"f(x)": formula}))

    state = model("linear(x, 4) + linear(relu(x), 4)").state_dict()
    with pytest.raises(RuntimeError, match=r"top\.linear1"):
        model("linear(relu(x), 4) + linear(x, 4)").load_state_dict(state)


def write(folder, **files):
    for name, text in files.items():
        (folder / f"{name}.yaml").write_text(
            text if isinstance(text, str) else json.dumps(text, indent=1)
        )
    return folder / "main.yaml"


MAIN = """\
domain: set
symmetry: O(3)
use: [parts/outer.yaml]
inputs:
  v: vector(2)
layers:
  - update: outer(v)
outputs:
  h: vector(2)
"""


def test_an_error_in_a_used_file_shows_its_line_and_the_calls(tmp_path):
    (tmp_path / "parts").mkdir()
    write(
        tmp_path / "parts",
        outer="use: inner.yaml\ndefine:\n  outer(x): 2 * inner(x)",
        inner="define:\n  inner(x): relu(x)",
    )
    main = write(tmp_path, main=MAIN)
    (error,) = errors(main)
    assert (error.line, error.kind) == (7, "symmetry")
    shown = str(error)
    assert "inner.yaml:2:13" in shown and "inner(x): relu(x)" in shown
    assert shown.index("inner(x) at") < shown.index("outer(v) at")
    result = json.loads(CliRunner().invoke(app, ["check", "--format", "json", str(main)]).stdout)
    assert [x["line"] for x in result["diagnostics"][0]["trace"]] == [7, 3, 2]


def test_a_used_file_has_params_of_its_own_and_is_found_from_the_specs_folder(
    tmp_path, monkeypatch
):
    (tmp_path / "parts").mkdir()
    write(tmp_path / "parts", outer="params: {gain: 3}\ndefine:\n  outer(x): gain * x")
    monkeypatch.chdir(tmp_path)
    read = blueprint.Spec.from_file(write(tmp_path, main=MAIN + "params: {gain: 5}").name)
    monkeypatch.chdir(tmp_path / "parts")
    read.name = "Edited"
    v = torch.randn(1, 3, 2, 3)
    assert torch.equal(blueprint.build(read)(v), 3 * v)


@pytest.mark.parametrize(
    ("content", "kind", "text"),
    [
        (None, "name", "there is no file"),
        ("define: [", "yaml", "outer.yaml:1"),
        (b"define:\xff", "yaml", "UTF-8"),
        ("", "schema", "empty"),
        ("domain: set\ndefine: {}", "schema", "unknown key `domain`"),
        ("define:\n  outer(x): x +", "syntax", "outer.yaml:2"),
        ("define:\n  outer(x): outer(x)", "name", "calls itself"),
        ("use: outer.yaml\ndefine: {}", "name", "uses the file that uses it"),
        ("use: ../main.yaml\ndefine: {}", "name", "uses the file that uses it"),
        ("use: grpah\ndefine: {}", "name", "did you mean `graph`"),
    ],
)
def test_a_bad_file_is_refused_at_the_use_line(tmp_path, content, kind, text):
    (tmp_path / "parts").mkdir()
    if content is not None:
        data = content if isinstance(content, bytes) else content.encode()
        (tmp_path / "parts" / "outer.yaml").write_bytes(data)
    (error,) = errors(write(tmp_path, main=MAIN))
    assert (error.line, error.kind) == (3, kind)
    assert text in str(error)


@pytest.mark.parametrize(
    ("define", "called", "kind", "text"),
    [
        ({"f(y)": "y + x"}, "f(x)", "name", "pass it as an argument"),
        ({"f(y)": "y"}, "f(xx)", "name", "did you mean `x`"),
        ({"f(y)": "y"}, "f(x, 2)", "type", "it is called as f(y)"),
        ({"f(y, n=2)": "y"}, "f(x, m=2)", "name", "f(y, n=2)"),
        ({"swish(y)": "y"}, "swihs(x)", "name", "did you mean `swish`"),
        ({"f(g, y)": "g(g, y)"}, "f(f, x)", "name", "calls itself"),
        ({"f": "2"}, "x", "syntax", "name and arguments"),
        ({"f(y, y)": "y"}, "x", "name", "two arguments"),
        ({"f(y)": {"layers": [{"update": {"g": "y"}}]}}, "f(x)", "name", "leave no `h`"),
        ({"f(y)": {"update": "y"}}, "x", "schema", "belongs to a layer"),
        (
            {"f(y)": {"layers": [{"pool": "sum(y)", "over": "top(y[0], 0.5)"}]}},
            "f(x)",
            "type",
            "can't see",
        ),
        ({}, "gcn(x, 4)", "name", "use: graph"),
    ],
)
def test_a_mistake_is_named(define, called, kind, text):
    found = errors(spec([{"update": called}], define=define))
    assert any(x.kind == kind and text in str(x) for x in found), found


def chain(count, body):
    return {"f0(x)": "relu(x)"} | {f"f{n + 1}(x)": body(f"f{n}") for n in range(count)}


@pytest.mark.parametrize(
    "define",
    [
        chain(60, lambda f: f"{f}({f}(x))"),
        chain(60, lambda f: {"layers": [{"repeat": 2, "update": f"{f}(x)"}]}),
        chain(60, lambda f: f"1 + 2 * {f}(x)"),
        chain(3000, lambda f: f"{f}(x)"),
    ],
)
def test_the_limits_count_definitions_expanded(define, monkeypatch):
    calls = []
    count = blueprint.checker.state.State.count_operation
    monkeypatch.setattr(
        blueprint.checker.state.State, "count_operation", lambda x: calls.append(count(x))
    )
    (error,) = errors(spec([{"update": f"f{len(define) - 1}(x)"}], define=define))
    assert error.kind == "limit"
    assert len(calls) < 10_000


def test_the_deepest_calls_that_the_limits_allow():
    define = chain(98, lambda f: {"layers": [{"layers": [{"update": f"{f}(x)"}]}]})
    x, _ = graph()
    assert torch.equal(built(spec([{"update": "f98(x)"}], define=define))(x), x.relu())


def test_a_branch_that_a_flag_rules_out_is_not_built_or_judged():
    define = {"bad(x)": {"layers": [{"update": "linear(x, 4) + linear(x, 3)", "repeat": -1}]}}
    assert keys([{"update": "where(false, bad(x), x)"}], define=define) == []
    assert (
        keys(
            [{"update": "x"}, {"repeat": "deep", "update": "linear(h, 4)"}], params={"deep": False}
        )
        == []
    )


@pytest.mark.parametrize(
    "given",
    [
        None,
        [0.5, -1 / 3, 7],
        "[0.5, -1 / 3, 7]",
        torch.tensor([0.5, -1 / 3, 7], dtype=torch.float64),
    ],
)
def test_a_list_is_indexed_by_a_constant_or_a_category(given):
    written = from_text("""
        domain: graph
        symmetry: permutation
        params:
          third: 1 / 3
          table: [0.5, -third, 7]
          widths: [9, 3]
        inputs: {z: category(3)}
        layers:
          - update: table[z] + table + table[-1] + zeros(widths[1])
        outputs: {h: scalar(3)}
    """)
    params = None if given is None else {"table": given}
    table, z = torch.tensor([0.5, -1 / 3, 7], dtype=torch.float64), torch.tensor([2, 1, 1, 0])
    found = built(written, params=params)(z)
    torch.testing.assert_close(found, table[z, None] + table + 7, rtol=0, atol=1e-15)


ENCODER = {"encoder": "scalar(4) -> scalar(2)"}


def encoded(layers=None, **keys):
    return spec(layers or [{"update": "linear(encoder(x), 4)"}], modules=ENCODER, **keys)


def test_a_module_gets_real_rows_and_keeps_its_weights():
    encoder, shapes = nn.Sequential(nn.ReLU(inplace=True), nn.Linear(4, 2)), []
    encoder.register_forward_pre_hook(lambda module, args: shapes.append(args[0].shape))
    pretrained = encoder[1].weight.clone()
    model = blueprint.build(encoded(domain="set"), modules={"encoder": encoder})
    model.reset_parameters()
    x, mask = torch.randn(2, 3, 4), torch.tensor([[1, 0, 1], [1, 1, 1]]).bool()
    before = x.clone()
    torch.testing.assert_close(model(x, mask)[mask], model.linear1(encoder[1](x[mask].relu())))
    model(x)
    assert shapes[0] == (5, 4) and torch.equal(x, before)
    assert torch.equal(model.state_dict()["encoder.1.weight"], pretrained)


def test_an_emitted_file_takes_the_module_by_name_and_a_model_pickles():
    namespace = {}
    exec(blueprint.emit(encoded(name="Net")), namespace)
    assert namespace["Net"](encoder=lambda x: x[:, :2])(torch.randn(3, 4)).shape == (3, 4)
    model, x = blueprint.build(encoded(), modules={"encoder": nn.Linear(4, 2)}), torch.randn(3, 4)
    assert torch.equal(pickle.loads(pickle.dumps(model))(x), model(x))


@pytest.mark.parametrize("backend", BACKENDS)
def test_grad_goes_through_the_very_call_of_a_module(backend):
    layers = [{"pool": {"e": "sum(dot(encoder(x), 1))"}}, {"update": "grad(e, x)"}]
    written = encoded(layers, outputs={"h": "scalar(4)", "e": "scalar per sample"})
    encoder = nn.Sequential(nn.Linear(4, 2), nn.Dropout(), nn.Tanh())
    x = torch.randn(9, 4, requires_grad=True)
    found = blueprint.build(written, backend=backend, modules={"encoder": encoder})(x)
    torch.testing.assert_close(found.h, torch.autograd.grad(found.e.sum(), x)[0])


def test_a_missing_or_wrong_module_is_named():
    for modules, text in [
        ({}, "needs the module `encoder`"),
        ({"encodre": abs}, "no module 'encodre'"),
        (nn.Linear(4, 2), "must be a dict by name, but is Linear"),
        ({"encoder": nn.Linear}, "must be a torch.nn.Module"),
    ]:
        with pytest.raises(ValueError, match=text):
            blueprint.build(encoded(), modules=modules)
    with pytest.raises(ValueError, match=r"encoder must return a tensor of \[3, 2\]"):
        blueprint.build(encoded(), modules={"encoder": nn.Linear(4, 5)})(torch.randn(3, 4))
    (guarantee,) = blueprint.check(encoded()).guarantees
    assert guarantee.conditions == ["the module `encoder` treats each row alone"]
