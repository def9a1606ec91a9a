"""A quick slice of the hunt, the specs that it has caught, and proof that it can catch."""

import os
from collections import Counter
from pathlib import Path
from random import Random

import pytest
import torch

from blueprint.domains import DOMAIN_NAMES, mesh, points
from blueprint.domains.grid import filters
from blueprint.domains.grid import proof as grid
from blueprint.domains.mesh import proof as gauge
from blueprint.domains.sequence import causal
from blueprint.domains.sphere import proof as sphere
from blueprint.ir import ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import NodeSet
from blueprint.ir.patterns import aggregator, sets_read
from blueprint.ir.traits import Reads
from blueprint.proofs import equivariance, order, space
from tests.hunt import agreement, definitions, precision
from tests.hunt.fault import Fault
from tests.hunt.specs import is_accepted, random_spec
from tests.hunt.trials import TRIALS, run_trial, spec_for
from tests.hunt.worker import Failure, Worker
from tests.support import built, spec

CAUGHT = sorted((Path(__file__).parent / "caught").glob("*.yaml"))
CAUGHT_VERDICTS = {
    "forces_on_a_tangent_input": "refused, broken",
    "gradient_by_a_zero_tangent": "refused, broken",
    "median_of_an_expanded_tensor": "passed",
    "norm_of_a_bundle_under_grad": "passed",
    "unit_of_a_regular_field": "passed",
    "unit_on_a_loop": "passed",
    "zero_by_cancellation": "passed",
}


@pytest.mark.parametrize("trial", TRIALS)
def test_a_spec_of_each_domain(trial):
    """Any fault raises. Most specs must also be judged, or the slice would show nothing."""
    verdicts = Counter(
        run_trial(trial, spec_for(trial, domain, seed), seed=seed)
        for seed, domain in enumerate(DOMAIN_NAMES)
    )
    assert verdicts["passed"] + verdicts["refused, broken"] >= 4


@pytest.mark.parametrize("path", CAUGHT, ids=lambda path: path.stem)
def test_a_spec_that_showed_a_fault(path):
    verdict = CAUGHT_VERDICTS[path.stem]
    assert run_trial("claims", path) == verdict
    assert run_trial("derivatives", path) == ("passed" if verdict == "passed" else "unjudged")


def test_a_crash_is_reported_and_the_hunt_goes_on():
    with Worker() as worker:
        assert worker(os._exit, 1) == Failure("the process crashed or hung")
        assert worker(int, "x").summary.startswith("ValueError")
        assert worker(int, "7") == 7


def _as_in_memory(x):
    return torch._neg_view(x) if x.is_neg() else x


def _one_by_one(x):
    """The mean of a long run of terms, summed in their own type."""
    return torch.zeros_like(x[:1]).index_add(0, torch.zeros(len(x), dtype=torch.long), x) / len(x)


# For each trial: a formula, and a wrong way to compute it from x and the edges.
SPOILED = {
    "derivatives": ("x * x", lambda x, edges: x.detach() * (2 * x - x.detach())),
    "finite_gradients": ("relu(x)", lambda x, edges: torch.where(x > 0, x.sqrt().square(), 0)),
    "layouts": ("x", lambda x, edges: _as_in_memory(x)),
    "float32": (
        "sum(x_j - x_i) / 3",
        lambda x, edges: torch.zeros_like(x).index_add(
            0, edges[1], x[edges[0]] / 3 - x[edges[1]] / 3
        ),
    ),
    "float16": ("abs(x)", lambda x, edges: x.square().sqrt()),
    "long_sums": ("x", lambda x, edges: x - x.double().mean(0) + _one_by_one(x)),
    "infinities": ("x", lambda x, edges: x.nan_to_num()),
}


@pytest.mark.parametrize("trial", SPOILED)
def test_a_spoiled_back_end_is_caught(trial, monkeypatch):
    formula, wrong = SPOILED[trial]
    right = spec([{"update": formula}])

    def spoiled(spec, backend):
        model = built(spec, backend)
        if backend == "torch":
            model.forward = lambda x, edge_index=None, **others: wrong(x, edge_index)
        return model

    assert run_trial(trial, right, ["torch"]) == "passed"
    for module in (agreement, precision):
        monkeypatch.setattr(module, "built", spoiled)
    with pytest.raises(Fault, match="torch"):
        for seed in range(3):
            run_trial(trial, right, ["torch"], seed)


def test_a_definition_that_means_something_else_is_caught(monkeypatch):
    right = spec([{"update": "x * x"}])
    assert run_trial("definitions", right) == "passed"
    monkeypatch.setattr(definitions, "wrapped", lambda random, _: spec([{"update": "x + x"}]))
    with pytest.raises(Fault, match="changes the numbers"):
        run_trial("definitions", right)


def also(test):
    """The rule, answering yes for these values too."""
    return lambda rule: lambda value, *rest: test(value) or rule(value, *rest)


def unless(test):
    """The rule, finding nothing in these values."""
    return lambda rule: lambda value, *rest: None if test(value) else rule(value, *rest)


def is_unary(value):
    return isinstance(value.op, pw.Pointwise) and len(value.args) == 1


def is_max(value):
    return aggregator(value) in ("max", "min")


def _only_on_steps(rule):
    def weak(program, claim, value):
        is_between = any(x.kind != "own" for x in sets_read(value))
        return None if is_between else rule(program, claim, value)

    return weak


WEAKENED = {
    "first ignores order": ("graph", order, "is_ordered", unless(aggregator)),
    "index is unordered": ("set", order, "is_ordered", unless(lambda x: x.op == ops.Index())),
    "any function turns": ("set", equivariance, "keeps", also(is_unary)),
    "max is linear": ("graph", equivariance, "keeps", also(is_max)),
    "positions scale": ("set", space, "keeps_translation", also(lambda x: x.op is pw.MUL)),
    "signs don't matter": ("set", space, "MIRRORING", lambda claims: ()),
    "all is causal": ("sequence", causal, "_OWN_OR_EARLIER", lambda safe: (*safe, Reads.NEIGHBORS)),
    "mean ignores repeats": (
        "sequence",
        ops,
        "SELECTING_AGGREGATORS",
        lambda hows: (*hows, "mean"),
    ),
    "blocks keep every shift": ("grid", grid, "_blocks_fault", unless(bool)),
    "every filter is symmetric": (
        "grid",
        filters.Filters,
        "breaking",
        lambda rule: lambda *args: (),
    ),
    "all is a polynomial": ("sphere", sphere, "_approximation", unless(is_unary)),
    "frames are all alike": ("mesh", gauge, "_frame_fault", unless(bool)),
    "pos is intrinsic": ("mesh", mesh, "prove_isometry", lambda rule: lambda *args: ()),
    "boosts keep lengths": ("set", space, "BOOSTS", lambda boosts: space.ROTATIONS),
    "atoms stay in their cell": ("set", points, "prove_lattice", lambda rule: lambda *args: ()),
}
# Without this in its head, a spec can't show the fault, and to grow its layers is a waste.
MENTIONS = {
    "first ignores order": "permutation",
    "index is unordered": "permutation",
    "any function turns": r"[EO]\(\d\).*vector",
    "max is linear": r"[EO]\(3\).*'vector",
    "positions scale": r"[ET]\(\d\).*'position'",
    "signs don't matter": r"'[EO]\(\d\).*pseudo",
    "every filter is symmetric": "C4|D4|p4",
    "frames are all alike": "gauge.*tangent",
    "pos is intrinsic": "isometry",
    "boosts keep lengths": "1,3.*vector",
    "atoms stay in their cell": "lattice.*'position'",
}
WEAKENED_ON_SETS = {
    "further sets have an order": (
        "sequence",
        order,
        "order_read",
        lambda rule: lambda value: [NodeSet(kind="fixed")],
    ),
    "what reaches another set is in the past": ("sequence", causal, "_break", _only_on_steps),
}
# Where the search starts. It goes on from there, so a stale seed only costs time.
LUCKY_SEEDS = {
    "index is unordered": 10,
    "any function turns": 18,
    "max is linear": 14,
    "positions scale": 32,
    "signs don't matter": 14,
    "all is causal": 10,
    "every filter is symmetric": 10,
    "all is a polynomial": 8,
    "pos is intrinsic": 9,
    "further sets have an order": 8,
}


@pytest.mark.parametrize("name", WEAKENED | WEAKENED_ON_SETS)
def test_a_weakened_rule_is_caught(name, monkeypatch):
    domain, module, rule, weaken = (WEAKENED | WEAKENED_ON_SETS)[name]
    weak = weaken(getattr(module, rule))
    with pytest.raises(Fault, match="accepted, but"):
        for seed in range(LUCKY_SEEDS.get(name, 0), 1000):
            with monkeypatch.context() as patch:
                patch.setattr(module, rule, weak)
                spec = random_spec(
                    Random(seed), domain, name in WEAKENED_ON_SETS, MENTIONS.get(name, "")
                )
            # What the true rule accepts has been tried already.
            if not is_accepted(spec):
                with monkeypatch.context() as patch:
                    patch.setattr(module, rule, weak)
                    if is_accepted(spec):
                        run_trial("claims", spec, seed=seed)
