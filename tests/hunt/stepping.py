"""The trial of `step`: on every back end, a sequence in pieces gives what one call does."""

import blueprint
from blueprint.testing.checks import stepping_check
from blueprint.testing.findings import outcome_of
from blueprint.testing.search import Search
from blueprint.testing.subjects import Built
from blueprint.testing.trials import Bench
from blueprint.testing.weights import Weights
from tests.hunt.fault import Fault
from tests.hunt.inputs import world_of
from tests.hunt.specs import random_accepted_spec


def _has_steps(spec):
    is_causal = "causal" in spec["symmetry"]
    return is_causal and any(" per " not in x for x in spec["outputs"].values())


def random_causal_spec(random, domain):
    """Only a sequence steps, whatever the domain."""
    while not _has_steps(spec := random_accepted_spec(random, "sequence", mentions="causal")):
        pass
    return spec


def try_stepping(spec, backends, random):
    if not _has_steps(spec):
        return False
    world, judged = world_of(spec), []
    for backend in ("reference", *backends):
        subject = Built(blueprint.check(spec), backend, {})
        if not subject.steps:
            raise Fault(f"on {backend}, a causal model has no `step`")
        subject.weights = Weights(subject.module, every_buffer=True)
        bench = Bench(world, subject, stepping_check(world), redraw=True)
        search = Search(bench, 6, random.randrange(1000), lambda: None, shrinks=False)
        search.run()
        if search.failures:
            raise Fault(f"on {backend}, {outcome_of([search]).counterexample}")
        judged.append(search.counts["held"])
    return all(judged)
