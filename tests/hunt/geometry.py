"""Random specs that are dense in what the main generator draws rarely: irreps and crystals."""

from blueprint.domains import domain_class
from tests.hunt.formulas import PARAMS
from tests.hunt.heads import SITES, turning_type, with_sets
from tests.hunt.specs import extended, is_accepted, is_well_typed, lowered

GROUPS = [
    *[["E(3)"], ["E(3)"], ["O(3)"], ["O(3)"], ["SE(3)"], ["SO(3)"], ["E(2)"], ["O(2)"], ["SO(2)"]],
    *[["O(1,3)"], ["SO(1,3)"], ["O(1,3)", "T(4)"], ["SO(1,3)", "T(4)"]],
]
CRYSTAL_GROUPS = [["E(3)"], ["E(3)"], ["SE(3)"], ["O(3)"], ["T(3)"], []]


def _head(random, domain, claims, inputs, several_sets):
    spec = {
        "domain": domain,
        "symmetry": ["permutation", *claims] if random.random() < 0.5 else claims,
        "params": PARAMS,
        "inputs": inputs,
        "layers": [],
    }
    has_sets = random.random() < several_sets
    return with_sets(random, domain_class(domain), spec) if has_sets else spec


def _irreps_head(random, domain):
    domain = domain if domain in ("set", "mesh") else random.choice(["graph", "graph", "set"])
    inputs = {"x": "scalar(2)", "v": random.choice(["vector(1)", "vector(2)", "position"])}
    for key in "ab"[: random.randint(0, 2)]:
        inputs[key] = turning_type(random) + random.choice(SITES)
    if random.random() < 0.3:
        inputs = {"z": "category(3)", **inputs}
    return _head(random, domain, random.choice(GROUPS), inputs, 0.1)


def _crystal_head(random, domain):
    inputs = {"x": "scalar(2)", "p": "position"}
    if random.random() < 0.4:
        kind = random.choice(["position", "position", "vector(1)", turning_type(random)])
        inputs = {"a": kind + random.choice(SITES), **inputs}
    claims = [*random.choice(CRYSTAL_GROUPS), "lattice"]
    return _head(random, "set" if domain in ("set", "sequence") else "graph", claims, inputs, 0.2)


def _grown(random, domain, make_head, is_wanted):
    while True:
        head = make_head(random, domain)
        if lowered(head) and is_wanted(spec := extended(random, head)):
            return spec


def random_irreps_spec(random, domain):
    return _grown(random, domain, _irreps_head, is_well_typed)


def random_crystal_spec(random, domain):
    return _grown(random, domain, _crystal_head, is_well_typed)


def random_accepted_geometry(random, domain):
    return _grown(random, domain, random.choice([_irreps_head, _crystal_head]), is_accepted)
