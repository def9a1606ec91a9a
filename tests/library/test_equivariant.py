"""`linear(x, TYPE)` is the general linear map that the claim allows."""

import pytest

import blueprint
from tests.support import errors, spec

MAPS = [
    ("set", "O(3)", "vector", "vector", 1),
    ("set", "SO(3)", "vector", "pseudovector", 1),
    ("set", "SO(2)", "vector", "vector", 2),
    ("set", "O(2)", "vector", "vector", 1),
    ("set", "permutation", "vector", "scalar", 3),
    ("set", "SO(3)", "pseudoscalar", "scalar", 1),
    ("mesh", "gauge", "tangent", "tangent", 2),
]


def model(domain, claim, given, wanted, options=""):
    layers = [{"update": f"linear(x, {wanted}(4), bias=false{options})"}]
    return spec(layers, {"x": f"{given}(2)"}, {"h": f"{wanted}(4)"}, domain, claim)


@pytest.mark.parametrize(("domain", "claim", "given", "wanted", "dimension"), MAPS)
@pytest.mark.parametrize("groups", [1, 2])
def test_a_map(domain, claim, given, wanted, dimension, groups):
    one = model(domain, claim, given, wanted, f", groups={groups}")
    assert blueprint.check(one).parameters == dimension * 2 * 4 // groups
    assert blueprint.verify(one, examples=3).ok


@pytest.mark.parametrize(
    ("given", "wanted"), [("vector", "scalar"), ("scalar", "vector"), ("vector", "pseudovector")]
)
def test_where_there_is_no_map(given, wanted):
    (error,) = errors(model("set", "O(3)", given, wanted))
    assert error.kind == "type" and "no linear map" in error.message


def test_a_position_must_be_made_a_vector_first():
    assert [x.kind for x in errors(model("set", "SE(2)", "position", "vector"))] == ["symmetry"]


def test_a_param_may_have_the_name_of_a_type():
    assert blueprint.check(spec([{"update": "linear(x, vector)"}], params={"vector": 4})).ok


def test_so_may_a_constant_field():
    layers = [{"update": {"scalar": "4"}}, {"update": "linear(x, scalar)"}]
    assert blueprint.check(spec(layers)).parameters == 20


def test_a_type_of_another_domain_is_named_as_that():
    (error,) = errors(spec([{"update": "linear(x, tangent(4))"}]))
    assert error.message == "`tangent` is not a type on a graph"


def test_regular_fields_map_to_scalars():
    one = spec([{"update": "linear(conv(x, 3), scalar(4))"}], domain="grid(2)", symmetry="D4")
    assert blueprint.build(one).linear1.weight.shape == (4, 3)
    assert blueprint.verify(one, examples=3).ok
