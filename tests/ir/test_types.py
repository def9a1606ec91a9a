"""A value's type follows from its operation and its arguments."""

import pytest

from blueprint.frontend.diagnostics import Refusal
from blueprint.groups.orthogonal import PSEUDOSCALAR, TANGENT, frequency
from blueprint.ir import build, loops, ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import Op, Originating, walk
from blueprint.ir.rewrite import merged, outline, substitute
from blueprint.ir.validation import InvalidProgram, listing, validate
from tests.ir.examples import EDGES, NODES, POS, SAMPLES, V, X, given, program_of

SIGN = given("s", 1, PSEUDOSCALAR)
POOL = build.samples_of(NODES, SAMPLES)
AT_J = build.gather(X, EDGES, "j")


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (AT_J, "scalar(4) per edge"),
        (build.reduce(AT_J, EDGES, "max"), "scalar(4) per node"),
        (build.reduce(X, POOL, "max"), "scalar(4) per sample"),
        (build.add(X, build.reduce(X, POOL, "mean")), "scalar(4) per node"),
        (build.sub(POS, POS), "vector(1) per node"),
        (build.add(POS, V), "position(2) per node"),
        (build.reduce(POS, POOL, "mean"), "position(1) per sample"),
        (build.reduce(POS, POOL, "sum"), "vector(1) per sample"),
        (build.mul(V, SIGN), "pseudovector(2) per node"),
        (build.inner(V, build.mul(V, SIGN)), "pseudoscalar(2) per node"),
        (build.pointwise(pw.POW, SIGN, 3), "pseudoscalar(1) per node"),
        (build.pointwise(pw.ABS, SIGN), "scalar(1) per node"),
        (build.concat([SIGN, build.literal(0)]), "pseudoscalar(2) per node"),
        (ops.Components()(V), "scalar(6) per node"),
    ],
)
def test_the_type_of_a_value(value, expected):
    assert f"{value.tensor} per {value.place}" == expected
    validate(program_of(value))


def test_messages_and_pools_are_one_operation_on_two_relations():
    assert build.reduce(AT_J, EDGES, "sum").op == build.reduce(X, POOL, "sum").op
    assert (EDGES.pairs, POOL.pairs) == (EDGES, NODES)
    assert (POOL.relation.source, POOL.relation.target) == (NODES, SAMPLES)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: build.add(X, given("y", 3)), "widths 4 and 3"),
        (lambda: build.add(X, AT_J), "two ends"),
        (lambda: build.inner(given("a", 1, TANGENT), given("b", 1, frequency(2))), "combined"),
    ],
)
def test_what_does_not_fit_is_refused(make, cause):
    with pytest.raises(Refusal, match=cause):
        make()


def test_a_site_follows_a_substitution():
    looped = ops.WithLoops()(EDGES)
    message = build.mul(AT_J, 2)
    assert substitute([message], {EDGES: looped})[message].site is looped


def test_equal_values_are_merged_unless_they_are_random():
    def twice(op):
        return merged(program_of(op(X), op(X))).outputs.values()

    assert len(set(twice(pw.RELU))) == 1
    assert len(set(twice(ops.Dropout(0.5)))) == 2


def test_functions_are_equal_if_they_compute_the_same():
    y = given("y")
    relu_of_x, relu_of_y, tanh_of_y = (
        outline("f", [op(z)], [z], {}) for op, z in ((pw.RELU, X), (pw.RELU, y), (pw.TANH, y))
    )
    assert relu_of_x == relu_of_y != tanh_of_y


def test_a_deep_graph_needs_no_deep_recursion():
    x = X
    for _ in range(5000):
        x = pw.RELU(x)
    assert walk([x])[-1] is x


def counted():
    counter = loops.Round(range(3))()
    return counter, loops.Carried(0)(counter, X)


def test_a_loop_holds_what_depends_on_its_counter_or_is_random():
    counter, h = counted()
    with Originating(None, counter):
        fixed, drawn = pw.RELU(X), ops.Dropout(0.5)(X)
        new = build.add(build.add(h, fixed), drawn)
    result = loops.Final(0)(loops.Repeat(1)(counter, h, new))
    scopes = loops.Scopes()
    assert [scopes[x] for x in (fixed, drawn, new, result)] == [None, counter, counter, None]
    validate(program_of(result))


class Silent(Op):
    pass


@pytest.mark.parametrize(
    ("value", "fault"),
    [
        (Silent()(X), "what it reads"),
        (ops.Reduce("sum")(X, EDGES), "don't fit"),
        (pw.ADD(X, AT_J), "don't fit"),
        (ops.Linear(2)(X, ops.Range(3)()), "don't fit"),
        (ops.Slice(2, 9)(X), "don't fit"),
        (pw.RELU(counted()[1]), "never closed"),
        (pw.ADD(counted()[1], counted()[1]), "a loop that it is not in"),
    ],
)
def test_validation_finds(value, fault):
    with pytest.raises(InvalidProgram, match=fault):
        validate(program_of(value))


def test_a_listing():
    lines = listing(program_of(build.reduce(pw.RELU(AT_J), EDGES, "mean"))).splitlines()
    assert lines[-3:] == [
        "%8 = gather[j](%5, %7): scalar(4) per edge",
        "%9 = relu(%8): scalar(4) per edge",
        "%10 = reduce[mean](%9, %7): scalar(4) per node",
    ]
