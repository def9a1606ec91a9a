"""Bundles, harmonics, products and polynomials, against e3nn and against counts by characters."""

import math

import numpy as np
import pytest
import torch
from e3nn import o3

import blueprint
from blueprint.groups.irreps import coupling
from tests.support import BACKENDS, assert_backends_agree, built, errors, spec

every_backend = pytest.mark.parametrize("backend", BACKENDS)


def rows(update, inputs, output, symmetry="O(3)"):
    return spec([{"update": update}], inputs, {"h": output}, symmetry=symmetry)


def draw(*shape):
    return torch.randn(
        *shape, dtype=torch.float64, generator=torch.Generator().manual_seed(sum(shape))
    )


def test_couplings_are_e3nns():
    for a, b, c in np.ndindex(7, 7, 9):
        if abs(a - b) <= c <= a + b and (a + b + c) % 3 == 0:
            dense = torch.zeros(2 * a + 1, 2 * b + 1, 2 * c + 1, dtype=torch.float64)
            for index, number in coupling(a, b, c):
                dense[index] = number
            expected = math.sqrt(2 * c + 1) * o3.wigner_3j(a, b, c, dtype=torch.float64)
            torch.testing.assert_close(dense, expected, rtol=0, atol=1e-12)


@every_backend
def test_harmonics_are_e3nns(backend):
    model = built(
        rows("harmonics(v, 8)", {"v": "vector"}, f"irreps({', '.join('1' * 9)})"), backend
    )
    v = torch.cat([draw(6, 3), torch.eye(3), torch.zeros(1, 3)])
    expected = o3.spherical_harmonics(list(range(9)), v, True, "component")
    torch.testing.assert_close(model(v), expected, rtol=0, atol=1e-12)


def test_harmonics_have_finite_derivatives_along_an_axis():
    model = built(rows("harmonics(v, 4)", {"v": "vector"}, "irreps(1, 1, 1, 1, 1)"))
    v = torch.cat([torch.eye(3), -torch.eye(3)]).double().requires_grad_()
    x = model(v)
    for _ in range(3):
        (x,) = torch.autograd.grad(x.sin().sum(), v, create_graph=True)
        assert x.isfinite().all()


@every_backend
@pytest.mark.parametrize(
    ("options", "output", "symmetry"),
    [
        ("degree=2, parity=natural", "irreps(6, 8, 8)", "O(3)"),
        ("degree=1", "scalar(6) + vector(8) + pseudovector(4)", "O(3)"),
        ("degree=2", "irreps(6, 12, 12)", "SO(3)"),
    ],
)
def test_a_product_is_e3nns(backend, options, output, symmetry):
    inputs = {"a": "irreps(2, 2, 2)", "b": "irreps(1, 1, 1)"}
    model = built(rows(f"product(a, b, {options})", inputs, output, symmetry), backend)
    a, b, found = draw(5, 18), draw(5, 9), []
    for first, x in enumerate(a.split([2, 6, 10], 1)):
        for second, y in enumerate(b.split([1, 3, 5], 1)):
            for degree in range(abs(first - second), min(first + second, int(options[7])) + 1):
                table = o3.wigner_3j(first, second, degree, dtype=torch.float64)
                path = torch.einsum("nca,nb,abk->nck", x.view(5, 2, -1), y, table)
                is_odd = (first + second + degree) % 2 and symmetry == "O(3)"
                if not (is_odd and "natural" in options):
                    found.append(((degree, is_odd), math.sqrt(2 * degree + 1) * path.flatten(1)))
    expected = torch.cat([x for _, x in sorted(found, key=lambda entry: entry[0])], 1)
    torch.testing.assert_close(model(a, b), expected)


def test_in_the_plane_they_are_powers_and_products_of_complex_numbers():
    formula = "only(product(harmonics(u, 3), only(harmonics(v, 2), irrep(2))), irrep(5))"
    model = built(rows(formula, {"u": "vector", "v": "vector"}, "irrep(5)", "O(2)"))
    u, v = draw(4, 2), draw(5, 2)[1:]
    z = torch.view_as_complex(u).sgn() ** 3 * torch.view_as_complex(v).sgn() ** 2
    torch.testing.assert_close(model(u, v), math.sqrt(2) * torch.view_as_real(z))


def natural_polynomials(degrees, order, degree):
    """How many there are, by the characters of O(3) on symmetric powers."""
    angles = (np.arange(64) + 0.5) * np.pi / 64

    def character(own, times, sign):
        return (
            sign ** (own * times)
            * np.sin((own + 0.5) * times * angles)
            / np.sin(times * angles / 2)
        )

    total = 0
    for sign in (1, -1):
        sums = [sum(character(own, k, sign) for own in degrees) for k in range(1, order + 1)]
        powers = [1]
        for n in range(1, order + 1):
            powers.append(sum(sums[k] * powers[n - 1 - k] for k in range(n)) / n)
        total += np.mean(sum(powers[1:]) * character(degree, 1, sign) * (1 - np.cos(angles))) / 2
    return round(total)


@pytest.mark.parametrize(("top", "order", "degree"), [(3, 3, 2), (2, 4, 1), (1, 2, 0)])
def test_a_polynomial_is_the_general_one_with_no_weight_to_spare(top, order, degree):
    types = [f"irreps({', '.join('1' * (n + 1))})" for n in (top, degree)]
    model = built(rows(f"polynomial(x, {order}, degree={degree})", {"x": types[0]}, types[1]))
    ((name, weight),) = model.named_parameters()
    x = draw(40, (top + 1) ** 2)
    jacobian = torch.func.jacfwd(lambda w: torch.func.functional_call(model, {name: w}, (x,)))(
        weight
    )
    count = sum(natural_polynomials(range(top + 1), order, own) for own in range(degree + 1))
    assert weight.numel() == torch.linalg.matrix_rank(jacobian.flatten(0, 1)) == count


@pytest.mark.parametrize("width", [3, 8])
def test_kernels_for_products_and_polynomials_equal_the_reference(width):
    layer = {
        "let": {"r": "pos_j - pos_i", "paths": "product(x_j, harmonics(r, 1), degree=2)"},
        "message": "paths * mlp(bessel(norm(r), 4, 3), 12, channels(paths), act=silu)",
        "aggregate": "sum",
        "update": f"polynomial(linear(m, {width}), 2, degree=0, by=z)",
    }
    layers = [
        {"update": {"x": "x * tanh(sum(norm(pos_j - pos_i)))"}},
        layer,
        {"pool": {"e": "sum(dot(h, h, heads=1))"}},
        {"update": {"f": "grad(e, pos)"}},
    ]
    inputs = {"x": f"irreps({width}, {width})", "z": "category(3)", "pos": "position"}
    written = spec(layers, inputs, {"e": "scalar per sample", "f": "vector"}, symmetry="E(3)")
    torch.manual_seed(0)
    given = {"x": 0.3 * draw(40, 4 * width), "z": torch.randint(3, (40,)), "pos": draw(40, 3)}
    given["edge_index"] = torch.randint(40, (2, 230))
    assert_backends_agree(written, given, second=False, scale=0.2)


V = {"s": "scalar(5)", "v": "vector(2)", "t": "irrep(2, 1)"}


@pytest.mark.parametrize(
    ("formula", "output", "expected"),
    [
        ("bundle(v, s) + bundle(s, t)", "irreps(5, 2, 1)", lambda s, v, t: [2 * s, v, t]),
        ("bundle(v) - bundle(s)", "vector(2) + scalar(5)", lambda s, v, t: [v, -s]),
        ("concat(bundle(s, v), s)", "irreps(5, 2) + scalar(5)", lambda s, v, t: [s, v, s]),
        (
            "bundle(v, t) * s[0:3]",
            "irreps(0, 2, 1)",
            lambda s, v, t: [v * s[:, :2, None], t * s[:, 2:3, None]],
        ),
        ("norm(bundle(v, s))", "scalar(7)", lambda s, v, t: [v.norm(dim=2), s.abs()]),
        (
            "dot(bundle(t, s), bundle(s, t))",
            "scalar(6)",
            lambda s, v, t: [t.square().sum(2), s * s],
        ),
        ("only(bundle(s, v), vector)", "vector(2)", lambda s, v, t: [v]),
        ("channels(bundle(s, v, t)) * s", "scalar(5)", lambda s, v, t: [8 * s]),
        (
            "where(s[0] > 9, zeros(irreps(5, 2)), bundle(s, v))",
            "irreps(5, 2)",
            lambda s, v, t: [s, v],
        ),
        (
            "gate(bundle(s, v, t), act=tanh)",
            "irreps(2, 2, 1)",
            lambda s, v, t: [
                s[:, :2].tanh(),
                v * s[:, 2:4, None].tanh(),
                t * s[:, 4:, None].tanh(),
            ],
        ),
    ],
)
def test_bundles_go_part_by_part(formula, output, expected):
    given = draw(6, 5), draw(6, 2, 3), draw(6, 1, 5)
    found = built(rows(formula, V, output))(*given)
    torch.testing.assert_close(
        found.flatten(1), torch.cat([x.flatten(1) for x in expected(*given)], 1)
    )


def test_each_part_has_weights_under_its_type_and_only_scalars_a_bias():
    written = rows("linear(bundle(s, v), irreps(3, 4, 2), bias=true, name=w)", V, "irreps(3, 4)")
    shapes = {key: list(x.shape) for key, x in blueprint.build(written).state_dict().items()}
    assert shapes == {"w.scalar.weight": [3, 5], "w.scalar.bias": [3], "w.vector.weight": [4, 2]}


@every_backend
def test_matrices(backend):
    inputs = {"m": "matrix(2)", "u": "vector(2)", "v": "vector"}
    update = {"h": "transpose(m) + outer(u, v)", "w": "matvec(m, v)", "s": "trace(m)"}
    outputs = {"h": "matrix(2)", "w": "vector(2)", "s": "scalar(2)"}
    m, u, v = draw(4, 2, 3, 3), draw(4, 2, 3), draw(4, 3)
    found = built(spec([{"update": update}], inputs, outputs, symmetry="O(3)"), backend)(m, u, v)
    torch.testing.assert_close(found.h, m.mT + u[..., None] * v[:, None, None])
    torch.testing.assert_close(found.w, torch.einsum("ncab,nb->nca", m, v))
    torch.testing.assert_close(found.s, m.diagonal(dim1=2, dim2=3).sum(2))


def test_the_caller_sees_each_degree_with_an_axis_of_components():
    for degree in range(3):
        for count, shape in ("", (4,)), (", 2", (4, 2)):
            type = f"irrep({degree}{count})"
            x = draw(*shape, 2 * degree + 1)
            assert torch.equal(built(rows("2 * x", {"x": type}, type))(x), 2 * x)


def test_bessel_functions_of_a_given_distance_of_0():
    written = spec([{"update": "bessel(x, 4, 2)"}], {"x": "scalar"})
    x, k = torch.tensor([0.0, 0.7, -0.7]).double(), torch.arange(1, 5).double()
    torch.testing.assert_close(built(written)(x), torch.pi * k / 2 * torch.sinc(x[:, None] * k / 2))


def test_bessel_functions_and_the_polynomial_envelope():
    formula = "concat(bessel(norm(v), 3, 2), envelope(norm(v), 2, p=6))"
    v = torch.cat([draw(9, 3), torch.zeros(1, 3)])
    d, k = v.norm(dim=1, keepdim=True), torch.arange(1, 4)
    x = (d / 2).clamp(max=1)
    expected = [
        k * torch.sinc(k * d / 2) * (math.pi / 2 + 0 * d),
        1 - 28 * x**6 + 48 * x**7 - 21 * x**8,
    ]
    found = built(rows(formula, {"v": "vector"}, "scalar(4)"))(v)
    torch.testing.assert_close(found, torch.cat(expected, 1))


def test_a_bundle_in_spacetime_has_no_norm():
    (error,) = errors(rows("norm(p)", {"p": "scalar(1) + vector(1)"}, "scalar(2)", "O(1,3)"))
    assert error.kind == "symmetry" and "dot" in error.help


def test_a_dot_in_spacetime_has_the_metric():
    model = built(rows("dot(p, q)", {"p": "vector", "q": "vector"}, "scalar", "O(1,3)"))
    p, q = draw(5, 4), draw(6, 4)[1:]
    torch.testing.assert_close(model(p, q), (p * q) @ torch.tensor([1.0, -1, -1, -1]).double())


@pytest.mark.parametrize(
    "layers",
    [
        [{"update": "unit(p)"}],
        [{"update": "layer_norm(p)"}],
        [{"update": "batch_norm(p)"}],
        [{"neighbors": "knn(p, 2)", "update": "sum(p_j)"}],
        [{"neighbors": "radius(p, 2)", "update": "sum(p_j)"}],
        [{"pool": {"e": "sum(dot(p, p))"}}, {"update": "grad(e, p)"}],
    ],
)
def test_what_needs_a_length_is_refused_in_spacetime(layers):
    written = spec(layers, {"p": "vector"}, {"h": "vector"}, symmetry="SO(1,3)")
    assert {x.symmetry for x in errors(written)} == {"SO(1,3)"}


@pytest.mark.parametrize(
    ("formula", "output", "kind", "text"),
    [
        ("bundle(s, v) * bundle(s, v)", "irreps(5, 2)", "type", "product(a, b)"),
        ("bundle(s, v) * s", "irreps(5, 2)", "type", "7 channels"),
        ("bundle(s, v)[0:2]", "scalar(2)", "type", "only(x, vector)"),
        ("softmax(bundle(s, v))", "irreps(5, 2)", "type", "can't take the bundle"),
        ("gate(bundle(s[0], v))", "vector(2)", "type", "more scalars"),
        ("only(bundle(s, v), irrep(2))", "irrep(2)", "type", "no part"),
        ("product(s, v)", "vector(5)", "type", "can't pair"),
        ("polynomial(bundle(s, v), 2)", "irreps(5, 2)", "type", "channel by channel"),
        ("polynomial(harmonics(v, 8), 8)", "scalar", "limit", "polynomials"),
        ("harmonics(v, 9)", "scalar", "limit", "at most 8"),
        ("harmonics(s, 2)", "scalar", "type", "takes vectors"),
        ("bundle(s, v)", "irreps(5, 3)", "type", "is scalar(5) + vector(2)"),
        ("bundle(s, v)", "vector(2)", "type", "take a part"),
        ("bundle(s, cross(v, v))", "irreps(5, 2)", "symmetry", "O(3)"),
        ("t", "irrep(2, 1, parity=odd)", "symmetry", "O(3)"),
        ("tanh(t)", "irrep(2, 1)", "symmetry", "O(3)"),
    ],
)
def test_a_mistake_is_named(formula, output, kind, text):
    (error,) = errors(rows(formula, V, output))
    assert error.kind == kind and text in f"{error.message} {error.help}"


def test_a_lorentz_claim_that_yaml_has_split_is_named():
    (error,) = errors(rows("p", {"p": "vector"}, "vector", ["permutation", "SO(1", "3)"]))
    assert '"SO(1,3)"' in error.help


def test_a_graph_may_start_with_a_matrix():
    model = built(rows("sum(m_j)", {"m": "matrix(2)"}, "matrix(2)"))
    m = draw(2, 2, 3, 3)
    assert torch.equal(model(m, torch.tensor([[0, 1], [1, 0]])), m.flip(0))


def test_a_join_of_bundles_broadcasts_a_part_of_one_channel():
    inputs = {"x": "scalar(1) + vector(1)", "y": "scalar(2) per slot"}
    outputs, nodes = {"h": "scalar(2) + vector(1) per both"}, {"slot": 2, "both": "slot + node"}
    model = built(spec([{"update": "join(y, x)"}], inputs, outputs, "set", "O(3)", nodes=nodes))
    x, y = torch.randn(1, 3, 4).double(), torch.randn(1, 2, 2).double()
    on_slots = torch.cat([y, y.new_zeros(1, 2, 3)], -1)
    torch.testing.assert_close(model(x, y), torch.cat([on_slots, x[..., [0, 0, 1, 2, 3]]], 1))


@every_backend
def test_a_learned_bundle_is_the_same_output_on_each_node(backend):
    model = built(
        rows("param(irreps(2, 2, 2))", {"x": "scalar(1)"}, "irreps(2, 2, 2)", "none"), backend
    )
    found = model(draw(2, 1))
    weights = torch.cat([model.param1.scalar(), model.param1.vector(), model.param1.irrep2()])
    torch.testing.assert_close(found, weights.expand(2, 18), rtol=0, atol=0)
