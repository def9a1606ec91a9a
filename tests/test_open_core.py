"""The core takes new operations and new groups, and is safe with both."""

import math
from dataclasses import dataclass

import pytest
import torch

import blueprint
from blueprint.backends.torch.spellings.table import spells
from blueprint.checker.analysis import analyse
from blueprint.compiler import compile_program
from blueprint.domains import DOMAIN_NAMES, domain_class
from blueprint.domains.graph import Graph
from blueprint.groups.finite import finite_group
from blueprint.ir.graph import Op, Value
from blueprint.ir.traits import Reads
from blueprint.library import FUNCTIONS
from blueprint.library.table import Function
from tests.support import BACKENDS, assert_backends_agree, built, errors, spec

OPTIONS = {"grid": "(2, boundary=periodic)", "sphere": "(bandwidth=4)"}
CLAIMS = [
    (name + OPTIONS.get(name, ""), form.replace("(n)", "(3)"))
    for name in DOMAIN_NAMES
    for form in domain_class(name).claim_forms
    if form != "octahedral"
]
CLAIMS += [("grid(3)", "octahedral"), ("sphere(bandwidth=4)", "SO(3) within 0.5")]


class Cumsum(Op):
    """It declares nothing."""


@dataclass(frozen=True)
class Declared(Op):
    reads: Reads


spells(Cumsum | Declared, lambda op, x: x.cumsum(0))


def offer(monkeypatch, op):
    def mystery(call, x: "Value") -> Value:
        return op(x)

    monkeypatch.setitem(FUNCTIONS, "mystery", Function("mystery", "channels", mystery))


@pytest.mark.parametrize(("domain", "claim"), CLAIMS)
@pytest.mark.parametrize("pooled", [False, True])
def test_an_operation_that_declares_nothing_is_refused_under_every_claim(
    domain, claim, pooled, monkeypatch
):
    offer(monkeypatch, Cumsum())

    def model(formula):
        how = "max" if domain == "sequence" else "mean"
        layers = [{"update": formula}, {"pool": how}] if pooled else [{"update": formula}]
        outputs = {"h": "scalar(4) per sample"} if pooled else None
        return spec(layers, outputs=outputs, domain=domain, symmetry=claim)

    assert blueprint.check(model("2 * x")).ok
    found = errors(model("mystery(x)"))
    assert {x.kind for x in found} == {"symmetry"}
    assert all("mystery breaks" in x.message for x in found)


def test_without_a_claim_it_runs(monkeypatch):
    offer(monkeypatch, Cumsum())
    x = torch.randn(5, 4)
    model = blueprint.build(spec([{"update": "mystery(x)"}], symmetry="none"))
    torch.testing.assert_close(model(x), x.cumsum(0))


@pytest.mark.parametrize(
    ("domain", "claim", "accepted"),
    [
        ("set", "permutation", {"ROW", "LINKED_ROW", "NEIGHBORS", "SAMPLE"}),
        ("sequence", "causal", {"ROW", "LINKED_ROW", "EARLIER"}),
        ("sequence", "time_warp", {"ROW", "LINKED_ROW"}),
        ("grid(2)", "D4", {"ROW", "LINKED_ROW", "NEIGHBORS", "SAMPLE", "WINDOW"}),
    ],
)
def test_each_proof_follows_from_what_is_read(domain, claim, accepted, monkeypatch):
    model = spec([{"update": "mystery(x)"}], domain=domain, symmetry=claim)
    found = set()
    for reads in Reads:
        offer(monkeypatch, Declared(reads))
        if analyse(model).model.ok:
            found.add(reads.name)
    assert found == accepted


@pytest.mark.parametrize("kind", ["vector(2)", "pseudoscalar(2)"])
def test_reading_one_row_says_nothing_of_what_turns(kind, monkeypatch):
    offer(monkeypatch, Declared(Reads.ROW))
    assert errors(spec([{"update": "mystery(x)"}], {"x": kind}, {"h": kind}, symmetry="O(3)"))


COS, SIN = math.cos(2 * math.pi / 3), math.sin(2 * math.pi / 3)
# The symmetries of a triangle: a turn and a mirror.
GENERATORS = {
    "arrow": [[[COS, -SIN], [SIN, COS]], [[1, 0], [0, -1]]],
    "corners": [[[0, 0, 1], [1, 0, 0], [0, 1, 0]], [[1, 0, 0], [0, 0, 1], [0, 1, 0]]],
    "hand": [[[1]], [[-1]]],
}


@pytest.fixture
def triangle(monkeypatch):
    monkeypatch.setattr(Graph, "groups", {"D3": finite_group("D3", GENERATORS)})


def with_triangle(layers, output):
    inputs = {"a": "arrow(2)", "c": "corners(3)", "s": "hand(2)"}
    return spec(layers, inputs, {"h": output}, symmetry=["permutation", "D3"])


NETWORK = [
    {"update": "relu(linear(a, regular(4)) + linear(c, regular(4)) + linear(tanh(s), regular(4)))"},
    {"message": "linear(tanh(h_i * h_j), arrow(2)) * dot(a_i, a_j)", "aggregate": "sum"},
]


@pytest.mark.usefixtures("triangle")
@pytest.mark.parametrize("backend", BACKENDS)
def test_a_new_group_gets_linear_a_proof_and_a_kernel(backend):
    model = with_triangle(NETWORK, "arrow(2)")
    report = blueprint.check(model)
    assert [x.status for x in report.guarantees] == ["exact", "exact"]
    fusions = compile_program(report, "native").fusions
    assert fusions and all(x.fused for x in fusions)

    network = built(model, backend)
    given = {
        name: torch.randn(6, n, size).double()
        for name, n, size in (("a", 2, 2), ("c", 3, 3), ("s", 2, 1))
    }
    edges = {"edge_index": torch.randint(6, (2, 20))}
    result = network(**given, **edges)
    assert result.abs().max() > 0.1
    for number in range(2):
        arrow, corners, hand = (
            torch.tensor(x[number], dtype=torch.float64) for x in GENERATORS.values()
        )
        moved = {"a": given["a"] @ arrow.T, "c": given["c"] @ corners.T, "s": given["s"] @ hand.T}
        torch.testing.assert_close(network(**moved, **edges), result @ arrow.T)
    assert_backends_agree(model, given | edges, backends=[backend])


@pytest.mark.usefixtures("triangle")
@pytest.mark.parametrize(
    ("given", "wanted", "dimension"),
    [("a", "regular", 2), ("c", "corners", 2), ("c", "arrow", 1), ("c", "scalar", 1)],
)
def test_its_linear_has_a_weight_for_each_equivariant_map(given, wanted, dimension):
    layers = [{"update": f"linear({given}[0], {wanted}(1), bias=false)"}]
    if wanted == "regular":
        layers.append({"update": "linear(h, scalar(1), bias=false, name=last)"})
    model = blueprint.build(
        with_triangle(layers, "scalar(1)" if wanted == "regular" else f"{wanted}(1)")
    )
    assert model.linear1.weight.numel() == dimension


@pytest.mark.usefixtures("triangle")
@pytest.mark.parametrize(
    ("formula", "output", "holds"),
    [
        ("relu(c)", "corners(3)", True),
        ("tanh(s)", "hand(2)", True),
        ("relu(s)", "hand(2)", False),
        ("abs(s)", "hand(2)", False),
        ("s * s", "hand(2)", False),
        ("tanh(a)", "arrow(2)", False),
        ("a + 1", "arrow(2)", False),
        ("max(a_j)", "arrow(2)", False),
        ("linear(a, 2, bias=true)", "arrow(2)", False),
    ],
)
def test_its_proof_follows_from_the_generators(formula, output, holds):
    model = with_triangle([{"update": formula}], output)
    if holds:
        assert blueprint.check(model).ok
    else:
        assert [x.symmetry for x in errors(model)] == ["D3"]
