"""What the checker learns of a spec, even one that it refuses."""

from blueprint.checker.analysis import analyse
from tests.support import from_text

TEXT = """
    domain: graph
    symmetry: E(3)
    params: {width: 8}
    inputs:
      pos: position
    layers:
      - let:
          r: pos_j - pos_i
        message: %s
        aggregate: sum
    outputs:
      h: vector(8)
"""


def uses(analysis):
    return {(use.text, use.line, definition.line) for use, definition in analysis.uses.items()}


def types(analysis):
    return {span.text: f"{x.tensor} per {x.place}" for span, x in analysis.terms.items()}


def test_an_accepted_spec():
    analysis = analyse(from_text(TEXT % "linear(r, width)"))
    assert analysis.model.ok and analysis.diagnostics == []
    assert uses(analysis) == {("pos_j", 8, 5), ("pos_i", 8, 5), ("r", 9, 8), ("width", 9, 3)}
    assert types(analysis)["linear(r, width)"] == "vector(8) per edge"


def test_a_false_claim_still_has_its_model():
    analysis = analyse(from_text(TEXT % "relu(linear(r, width))"))
    assert [x.kind for x in analysis.diagnostics] == ["symmetry"]
    assert not analysis.model.ok and analysis.model.guarantees == []


def test_an_ill_typed_spec_keeps_the_types_that_it_has():
    analysis = analyse(from_text(TEXT % "linear(r, width) + nothing"))
    assert [x.kind for x in analysis.diagnostics] == ["name"]
    assert analysis.model is None
    assert types(analysis)["pos_j - pos_i"] == "vector(1) per edge"
    assert ("r", 9, 8) in uses(analysis)


def test_what_is_no_spec_is_reported_and_not_raised():
    assert [x.kind for x in analyse({"domain": "graph"}).diagnostics][:1] == ["schema"]
