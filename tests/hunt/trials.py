"""The kinds of trial, each with the specs that it draws."""

from functools import partial
from random import Random

import torch

from tests.hunt import agreement, precision
from tests.hunt.builds import forget_builds
from tests.hunt.calls import random_constant, random_single_call
from tests.hunt.cancelling import random_difference_spec, random_shape_spec
from tests.hunt.claims import try_claims, try_shapes
from tests.hunt.definitions import try_definitions
from tests.hunt.finite import random_accepted_finite_spec, random_finite_spec
from tests.hunt.geometry import random_accepted_geometry, random_crystal_spec, random_irreps_spec
from tests.hunt.node_loops import try_node_loops
from tests.hunt.rounds import random_repeated_spec
from tests.hunt.specs import is_accepted, is_well_typed, random_accepted_spec, random_spec
from tests.hunt.stepping import random_causal_spec, try_stepping
from tests.hunt.straining import random_stress_spec, try_stress

TRIALS = {
    "claims": (random_spec, try_claims),
    "sets": (partial(random_spec, several_sets=1), try_claims),
    "irreps": (random_irreps_spec, try_claims),
    "crystals": (random_crystal_spec, try_claims),
    "groups": (random_finite_spec, try_claims),
    "definitions": (random_spec, try_definitions),
    "stepping": (random_causal_spec, try_stepping),
    "shapes": (random_shape_spec, try_shapes),
    "derivatives": (random_accepted_spec, agreement.derivatives),
    "set_derivatives": (partial(random_accepted_spec, several_sets=1), agreement.derivatives),
    "geometry_derivatives": (random_accepted_geometry, agreement.derivatives),
    "group_derivatives": (random_accepted_finite_spec, agreement.derivatives),
    "node_loops": (random_accepted_spec, try_node_loops),
    "stress": (random_stress_spec, try_stress),
    "rounds": (random_repeated_spec, agreement.rounds),
    "finite_gradients": (random_accepted_spec, agreement.finite_gradients),
    "layouts": (random_accepted_spec, agreement.layouts),
    "training": (random_accepted_spec, agreement.training),
    "threads": (random_accepted_spec, agreement.threads),
    "float32": (random_difference_spec, precision.float32),
    "float16": (random_single_call, precision.float16),
    "long_sums": (random_single_call, precision.long_sums),
    "infinities": (random_single_call, agreement.infinities),
    "folding": (random_constant, agreement.folding),
}
VERDICTS = ("passed", "unjudged", "refused, broken", "refused, unbroken")


def spec_for(trial, domain, seed):
    return TRIALS[trial][0](Random(seed), domain)


def run_trial(trial, spec, backends=("torch", "native"), seed=0):
    """The verdict. Any exception is a fault of Blueprint's."""
    torch.manual_seed(seed)
    forget_builds()
    # Shrinking also tries specs that mean nothing.
    takes_refused = TRIALS[trial][1] in (try_claims, try_definitions)
    if not (is_well_typed if takes_refused else is_accepted)(spec):
        return "unjudged"
    found = TRIALS[trial][1](spec, backends, Random(seed))
    return {True: "passed", False: "unjudged"}.get(found, found)
