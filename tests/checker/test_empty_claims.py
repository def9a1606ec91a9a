"""A claim that every model of the same inputs and outputs has gets a warning."""

import pytest

import blueprint
from tests.support import from_text, spec

SWAP = {"swap": {"legs": [[2, 1]]}}
POOLED, PER_SAMPLE = [{"pool": "mean(x)"}], {"h": "scalar(4) per sample"}


def same(kind, symmetry, **keys):
    return spec([{"update": "x"}], {"x": kind}, {"h": kind}, symmetry=symmetry, **keys)


@pytest.mark.parametrize(
    ("written", "claim", "advice"),
    [
        (same("scalar(4)", "E(3)"), "E(3)", "declare it `position` or `vector`"),
        (same("scalar(4)", "O(1,3)"), "O(1,3)", "`vector`"),
        (same("vector", ["O(3)", "T(3)"]), "T(3)", "declare it `position`;"),
        (same("pseudoscalar", "SO(3)"), "SO(3)", "leave the claim out"),
        (same("scalar(4)", "swap", groups=SWAP), "swap", "one of the types of `swap`"),
        (spec(POOLED, None, PER_SAMPLE, "sequence", "causal"), "causal", "`step`"),
    ],
)
def test_it_is_accepted_with_a_warning(written, claim, advice):
    report = blueprint.check(written)
    (warning,) = report.diagnostics
    assert (warning.severity, warning.symmetry) == ("warning", claim)
    assert advice in warning.help
    assert report.ok and claim in [x.symmetry for x in report.guarantees]


@pytest.mark.parametrize(
    "written",
    [
        same("position", "T(3)"),
        same("vector", "E(3)"),
        same("pseudoscalar", "O(3)"),
        same("legs", "swap", groups=SWAP),
        same("scalar(4)", "causal", domain="sequence"),
        same("scalar(4)", "SO(3)", domain="sphere(bandwidth=4)"),
        same("scalar(4)", "C4", domain="grid(2)"),
        spec([{"update": "x * norm(mean(pos_j - pos_i))"}], domain="mesh", symmetry="E(3)"),
    ],
)
def test_a_claim_that_says_something_gets_none(written):
    assert blueprint.check(written).diagnostics == []


def test_the_warning_sits_on_the_claim():
    text = """
        domain: graph
        symmetry: [permutation, E(3)]
        inputs: {x: scalar(3)}
        layers: [update: relu(x)]
        outputs: {h: scalar(3)}
    """
    (warning,) = blueprint.check(from_text(text)).diagnostics
    assert (warning.line, warning.span.text) == (2, "E(3)")
