"""The core takes new operations, and is safe with them."""

from dataclasses import dataclass

import pytest
import torch

import blueprint
from blueprint.backends.torch.spellings.table import spells
from blueprint.checker.analysis import analyse
from blueprint.domains import DOMAIN_NAMES, domain_class
from blueprint.ir.graph import Op, Value
from blueprint.ir.traits import Reads
from blueprint.library import FUNCTIONS
from blueprint.library.table import Function
from tests.support import errors, spec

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
