"""A quick slice of the hunt, the specs that it has caught, and proof that it can catch."""

from collections import Counter
from pathlib import Path
from random import Random

import pytest

import blueprint
from blueprint.domains import DOMAIN_NAMES, mesh
from blueprint.domains.grid import proof as grid
from blueprint.domains.mesh import proof as gauge
from blueprint.domains.sequence import causal
from blueprint.domains.sphere import proof as sphere
from blueprint.ir import pointwise as pw
from blueprint.ir import primitives as p
from blueprint.proofs import order, rotation, space
from tests.hunt.specs import random_spec
from tests.hunt.trial import Fault, try_spec

CAUGHT = sorted((Path(__file__).parent / "caught").glob("*.yaml"))
CAUGHT_VERDICTS = {
    "forces_on_a_tangent_input": "refused, broken",
    "gradient_by_a_zero_tangent": "refused, broken",
    "unit_on_a_loop": "accepted",
    "zero_by_cancellation": "accepted",
}


@pytest.mark.parametrize("domain", DOMAIN_NAMES)
def test_random_specs(domain):
    """Any fault raises. Most specs must also be judged, or the slice would show nothing."""
    verdicts = Counter(try_spec(random_spec(Random(seed), domain), ["torch"]) for seed in range(8))
    assert verdicts["accepted"] >= 3
    assert verdicts["accepted"] + verdicts["refused, broken"] >= 6


@pytest.mark.parametrize("path", CAUGHT, ids=lambda path: path.stem)
def test_a_spec_that_showed_a_fault(path):
    assert try_spec(path) == CAUGHT_VERDICTS[path.stem]


def also(test):
    """The rule, answering yes for these values too."""
    return lambda rule: lambda value, *rest: test(value) or rule(value, *rest)


def unless(test):
    """The rule, finding nothing in these values."""
    return lambda rule: lambda value, *rest: None if test(value) else rule(value, *rest)


def is_unary(value):
    return isinstance(value.op, pw.Pointwise) and len(value.args) == 1


def is_max(value):
    return value.op in (p.AGGREGATE, p.POOL) and value["how"] in ("max", "min")


WEAKENED = {
    "first ignores order": ("graph", order, "picks_by_order", unless(bool)),
    "index is unordered": ("set", order, "is_ordered", unless(lambda x: x.op is p.INDEX)),
    "any function turns": ("set", rotation, "_keeps_turning", also(is_unary)),
    "max is linear": ("graph", rotation, "is_linear", also(is_max)),
    "positions scale": ("set", space, "_keeps_translation", also(lambda x: x.op is pw.MUL)),
    "signs don't matter": ("set", space, "_keeps_mirror", also(bool)),
    "all is causal": ("sequence", causal, "_OWN_OR_EARLIER", lambda ops: (*ops, p.AGGREGATE)),
    "mean ignores repeats": ("sequence", p, "SELECTING_AGGREGATORS", lambda hows: (*hows, "mean")),
    "blocks keep every shift": ("grid", grid, "_blocks_fault", unless(bool)),
    "all is a polynomial": ("sphere", sphere, "_approximation", unless(is_unary)),
    "frames are all alike": ("mesh", gauge, "_frame_fault", unless(bool)),
    "pos is intrinsic": ("mesh", mesh, "prove_isometry", lambda rule: lambda *args: ()),
}


def is_accepted(spec):
    try:
        return blueprint.check(spec).ok
    except blueprint.SpecError:
        return False


@pytest.mark.parametrize("name", WEAKENED)
def test_a_weakened_rule_is_caught(name, monkeypatch):
    domain, module, rule, weaken = WEAKENED[name]
    weak = weaken(getattr(module, rule))
    with pytest.raises(Fault, match="accepted, but"):
        for seed in range(1000):
            with monkeypatch.context() as patch:
                patch.setattr(module, rule, weak)
                spec = random_spec(Random(seed), domain)
            # What the true rule accepts has been tried already.
            if not is_accepted(spec):
                with monkeypatch.context() as patch:
                    patch.setattr(module, rule, weak)
                    if is_accepted(spec):
                        try_spec(spec, [])
