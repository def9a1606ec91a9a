"""Groups that a spec declares, against their matrices."""

import copy
import itertools
import math
import pickle

import numpy as np
import pytest
import torch

import blueprint
from blueprint.compiler import compile_program
from tests.groups.examples import GROUPS, PENTAD, dimension, elements, turn
from tests.support import assert_backends_agree, built, errors, from_text, spec

ROBOT = {"legs": [[3, 4, 1, 2]], "velocity": [[1, -2, 3]]}


def under(types, formulas, inputs, output, symmetry="G", domain="set", **keys):
    layers = [{"update": x} if isinstance(x, str) else x for x in formulas]
    return spec(layers, inputs, {"h": output}, domain, symmetry, groups={"G": types}, **keys)


def numbers(*shape):
    return torch.randn(shape, dtype=torch.float64)


def test_a_signed_permutation_lists_the_old_components():
    model = built(under({"a": [[-2, 3, 1]]}, ["linear(x, a(1))"], {"x": "a"}, "a"))
    x = numbers(1, 4, 3)

    def acted(x):
        return torch.stack([-x[..., 1], x[..., 2], x[..., 0]], -1)

    torch.testing.assert_close(model(acted(x)), acted(model(x)))
    assert model.linear1.weight.shape == (1, 1, 3)


@pytest.mark.parametrize("name", GROUPS)
def test_linear_is_the_general_equivariant_map(name):
    types = GROUPS[name]
    generators = elements(types)[0]
    pairs = [("a", "b"), ("b", "b"), ("b", "regular"), ("regular", "a"), ("c", "scalar")]
    for given, wanted in [*pairs, ("scalar", "a"), ("regular", "regular")]:
        written = under(
            types, [f"linear(x, {wanted}(2), name=w)"], {"x": f"{given}(3)"}, f"{wanted}(2)"
        )
        if not dimension(types, given, wanted):
            assert "no linear map" in errors(written)[0].message
            continue
        model, biases = built(written), 2 * dimension(types, wanted)
        assert model.w.weight.numel() == 6 * dimension(types, given, wanted)
        assert blueprint.check(written).parameters == model.w.weight.numel() + biases
        assert sum(x.numel() for x in model.parameters()) == model.w.weight.numel() + biases

        def call(x, model=model, given=given, wanted=wanted):
            y = model(x[..., 0] if given == "scalar" else x)
            return y[..., None] if wanted == "scalar" else y

        x = numbers(1, 4, 3, len(generators[0][given]))
        for generator in generators:
            before, after = (torch.from_numpy(generator[kind]).T for kind in (given, wanted))
            torch.testing.assert_close(call(x @ before), call(x) @ after, rtol=0, atol=1e-11)


@pytest.mark.parametrize("name", GROUPS)
def test_verify_holds_a_network_to_each_group(name):
    layers = [
        "relu(linear(bundle(a, b, c), regular(2)))",
        {"message": "linear(tanh(h_i * h_j), b(2)) * dot(a_i, a_j)", "aggregate": "mean"},
        "linear(bundle(h, a), b(1) + a(2) + regular(1))",
    ]
    inputs = {"a": "a(2)", "b": "b", "c": "c(2)"}
    written = under(GROUPS[name], layers, inputs, "b(1) + a(2) + regular(1)")
    assert blueprint.verify(written, examples=4, backend="torch").ok


def test_verify_finds_what_breaks_a_group_and_where():
    layers = ["linear(v, velocity(2))", "relu(h)", "linear(h, legs(1))"]
    result = blueprint.verify(
        under(ROBOT, layers, {"v": "velocity"}, "legs"), examples=4, unchecked=True
    )
    assert not result.ok
    assert "G's generator 1" in str(result) and "Layer 2" in str(result)


NETWORK = [
    "relu(linear(bundle(a, c), regular(4), by=z))",
    {"message": "linear(tanh(h_i * h_j), a(2), groups=2) * dot(a_i, a_j)", "aggregate": "sum"},
    "h * norm(linear(param(3), b(2)))",
]


def test_back_ends_agree_and_messages_fuse():
    inputs = {"a": "a(2)", "c": "c(3)", "z": "category(3)"}
    written = under(GROUPS["triangle"], NETWORK, inputs, "a(2)", ["permutation", "G"], "graph")
    given = {"a": numbers(6, 2, 2), "c": numbers(6, 3, 1), "z": torch.arange(6) % 3}
    assert_backends_agree(written, given | {"edge_index": torch.randint(6, (2, 20))})
    fusions = compile_program(blueprint.check(written), "native").fusions
    assert any(x.fused for x in fusions)
    assert blueprint.verify(written, examples=3, backend="torch").ok


@pytest.mark.parametrize(
    ("formula", "output", "holds"),
    [
        ("relu(b)", "b(2)", True),
        ("batch_norm(layer_norm(group_norm(b * b, 2)))", "b(2)", True),
        ("group_pool(b) + norm(b) + dot(a, a)", "scalar(2)", True),
        ("norm(bundle(a, b))", "scalar(4)", True),
        ("tanh(c)", "c(2)", True),
        ("max(b_j)", "b(2)", True),
        ("gate(bundle(norm(a), norm(b), a))", "scalar(2) + a(2)", True),
        ("relu(c)", "c(2)", False),
        ("abs(c)", "c(2)", False),
        ("c * c", "c(2)", False),
        ("tanh(a)", "a(2)", False),
        ("a + 1", "a(2)", False),
        ("max(a_j)", "a(2)", False),
        ("group_pool(a)", "scalar(2)", False),
        ("components(b)", "scalar(6)", False),
        ("linear(a, 2, bias=true)", "a(2)", False),
    ],
)
def test_each_verdict_is_what_the_model_does(formula, output, holds):
    written = under(GROUPS["triangle"], [formula], {kind: f"{kind}(2)" for kind in "abc"}, output)
    if not holds:
        assert [x.symmetry for x in errors(written)] == ["G"]
    assert blueprint.verify(written, examples=3, backend="torch", unchecked=not holds).ok == holds


def test_two_groups_that_move_one_type_make_one_group():
    groups = {"sides": ROBOT, "ends": {"legs": [[2, 1, 4, 3]], "lean": [[-1]]}}
    layers = [
        {"update": "linear(relu(linear(bundle(q, v), regular(2), name=w)), lean(1) + legs(1))"}
    ]
    inputs, outputs = {"q": "legs", "v": "velocity"}, {"h": "lean(1) + legs(1)"}
    for claims, order in ((["sides", "ends"], 4), (["sides"], 2)):
        written = spec(layers, inputs, outputs, "set", claims, groups=groups)
        assert built(written).w.legs.order == order
        assert blueprint.verify(written, examples=4, backend="torch").ok


def test_without_its_claim_a_type_is_plain_channels():
    written = under(
        ROBOT, ["linear(q, velocity(2), name=w)"], {"q": "legs(3)"}, "velocity(2)", "none"
    )
    model, q = built(written), numbers(1, 5, 3, 4)
    assert type(model.w) is torch.nn.Linear
    torch.testing.assert_close(model(q), model.w(q.flatten(2)).unflatten(2, (2, 3)))


def test_a_group_beside_space_and_under_grad():
    layers = [
        {"message": "q_j * exp(-dot(pos_i - pos_j, pos_i - pos_j))", "aggregate": "sum"},
        {"pool": {"e": "sum(linear(tanh(linear(h, regular(3))), scalar(1)))"}},
        "bundle(linear(bundle(grad(e, pos), q), vector(1) + legs(1)))",
    ]
    inputs = {"pos": "position", "q": "legs(2)"}
    written = under(ROBOT, layers, inputs, "vector(1) + legs(1)", ["E(3)", "G"])
    assert blueprint.verify(written, examples=3, backend="torch").ok
    assert_backends_agree(written, {"pos": numbers(2, 4, 3), "q": numbers(2, 4, 2, 4)})


@pytest.mark.parametrize(
    ("domain", "claim", "formula"),
    [
        ("sequence", "causal", "linear(delay(q), legs(2))"),
        ("mesh", "permutation", "linear(mean(q_j), legs(2))"),
        ("grid(2)", "C4", "conv(relu(conv(q, 2)), legs(2))"),
        ("grid(1)", "translation", "conv(relu(conv(q, 2)), legs(2))"),
    ],
)
def test_a_group_acts_on_any_domain(domain, claim, formula):
    written = under(ROBOT, [formula], {"q": "legs(2)"}, "legs(2)", [claim, "G"], domain)
    assert blueprint.verify(written, examples=3, backend="torch").ok


def test_a_large_group_trains_and_is_stored():
    layers = ["relu(linear(x, regular(4)))", "relu(linear(h, regular(4)))", "linear(h, a(1))"]
    written = under({"a": PENTAD}, layers, {"x": "a(2)"}, "a")
    with torch.device("meta"):
        empty = blueprint.build(written)
    model, x = blueprint.build(written), torch.randn(2, 3, 2, 5)
    assert type(model.linear2).__name__ == "RegularLinear"
    empty.load_state_dict(model.state_dict(), assign=True)
    for other in (empty, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        torch.testing.assert_close(other(x), model(x))
    torch.testing.assert_close(torch.export.export(model, (x,)).module()(x), model(x))
    model(x).square().sum().backward()
    assert all(weight.grad.abs().sum() > 0 for weight in model.parameters())
    for order in itertools.islice(itertools.permutations(range(5)), 0, None, 17):
        found, expected = model.double()(x.double()[..., order]), model(x.double())[..., order]
        torch.testing.assert_close(found, expected, rtol=0, atol=1e-12)


def test_entries_may_be_formulas_and_arrays():
    written = from_text("""
        domain: set
        symmetry: G
        params: {n: 6}
        groups:
          G:
            a:
              - [[cos(2 * pi / n), -sin(2 * pi / n)], [sin(2 * pi / n), cos(2 * pi / n)]]
        inputs: {x: a}
        layers: [update: 'linear(x, regular(1))']
        outputs: {h: regular}
    """)
    assert built(written, params={"n": 7})(numbers(1, 1, 2)).shape == (1, 1, 7)
    arrays = under({"a": [np.array(turn(6))]}, ["linear(x, regular(1))"], {"x": "a"}, "regular")
    assert blueprint.check(arrays).parameters == blueprint.check(written).parameters == 3


@pytest.mark.parametrize(
    ("entry", "kind", "cause"),
    [
        ("b: [[1, 1, 3]]", "type", "no permutation: it lacks 2"),
        ("b: [[1, 0, 2]]", "type", "counted from 1"),
        ("b: [[1, 4]]", "type", "no permutation"),
        ("b: [[0, -1], [1, 0]]", "type", "one more pair of brackets"),
        ("b: [2, 1]", "schema", "each in brackets of its own"),
        ("b: [[[1, 1], [0, 1]]]", "type", "not orthogonal: row 1 has the length"),
        ("b: [[[0.6, 0.8], [0.8, 0.6]]]", "type", "rows 1 and 2 have the product 0.96"),
        ("b: [[[-0.5, -0.866], [0.866, -0.5]]]", "type", "cos(2 * pi / 3)"),
        ("b: [[[1, 0, 0], [0, 1, 0]]]", "type", "not square"),
        ("b: [[[1, 0], 2]]", "type", "a list of numbers, or a list of rows"),
        ("b: [[]]", "type", "a list of numbers, or a list of rows"),
        ("b: [[[1, 0], [0, x]]]", "name", "`x` is not a known number"),
        ("b: [[true]]", "schema", "a list of generators"),
        ("b: [[1], [-1]]", "type", "the number of generators is 2 here, and 1 for `a`"),
        ("vector: [[1, -2]]", "name", "built-in type"),
        ("forward: [[1, -2]]", "name", "forward"),
    ],
)
def test_a_wrong_generator_is_refused_at_its_line(entry, kind, cause):
    text = f"""
        domain: set
        symmetry: G
        groups:
          G:
            a: [[2, 1]]
            {entry}
        inputs: {{x: a}}
        layers: [update: x]
        outputs: {{h: a}}
    """
    with pytest.raises(blueprint.SpecError) as caught:
        blueprint.check(from_text(text))
    (found,) = caught.value.diagnostics
    assert (found.kind, found.span.line) == (kind, 6)
    assert cause in f"{found.message} {found.help}"


@pytest.mark.parametrize(
    ("groups", "keys", "kind", "cause"),
    [
        ({"G": {"a": [[2, 1], [2, 1, 3]]}}, {}, "type", "moves 3 components, but `a` has 2"),
        ({"G": {}}, {}, "type", "needs a type"),
        ({"G": {"a": [turn(math.e)]}}, {}, "limit", "1,024"),
        (
            {"G": {"a": [turn(64)]}, "H": {"b": [turn(17)]}},
            {"symmetry": ["G", "H"]},
            "limit",
            "1,024",
        ),
        ({"G": {"a": [[2, 1]] * 33}}, {}, "limit", "32 generators"),
        ({"permutation": {"a": [[2, 1]]}}, {}, "name", "built-in claim"),
        ({"O": {"a": [[2, 1]]}}, {}, "name", "built-in claim"),
        ({"C8": {"a": [[2, 1]]}}, {"domain": "grid(2)"}, "name", "built-in claim"),
        ({"G": {"a": [[2, 1]]}}, {"domain": "sphere(bandwidth=4)"}, "type", "only scalars"),
        ({"G": {"a": [[2, 1]]}}, {"symmetry": "G within 0.1"}, "type", "exact or false"),
    ],
)
def test_a_wrong_group_is_refused(groups, keys, kind, cause):
    written = under({}, ["x"], {"x": "a"}, "a") | {"groups": groups} | keys
    assert any(x.kind == kind and cause in x.message for x in errors(written))


@pytest.mark.parametrize(
    "layer",
    [
        {"update": {"s": "mlp(q, regular(4), legs(2))"}},
        {
            "neighbors": "previous",
            "state": {"r": "regular(3)"},
            "update": {"r": "tanh(linear(q_i, regular(3)) + linear(r_j, regular(3)))"},
        },
    ],
)
def test_a_policy_may_be_an_mlp_or_a_cell(layer):
    layers = [layer, {"update": {"s": "linear(r, legs(2))"}}] if "state" in layer else [layer]
    written = spec(layers, {"q": "legs(2)"}, {"s": "legs(2)"}, "sequence", ["causal", "mirror"])
    written["groups"] = {"mirror": {"legs": [[2, 1]]}}
    assert blueprint.verify(written, examples=3, backend="torch").ok
    assert_backends_agree(written, {"q": torch.randn(3, 5, 2, 2).double()})


def test_a_causal_batch_norm_of_a_groups_type_reads_no_later_step():
    layers, types = [{"update": "batch_norm(h)"}], {"h": "legs(3)"}
    written = spec(layers, types, types, "sequence", ["causal", "mirror"])
    model = built(written | {"groups": {"mirror": {"legs": [[2, 1]]}}}).train()
    x = torch.randn(4, 5, 3, 2).double()
    torch.testing.assert_close(model(x)[:, :2], model(x[:, :2]))
    torch.testing.assert_close(model(x.flip(-1)), model(x).flip(-1))
    torch.testing.assert_close(model.eval().step(x)[0], model(x))
