"""Random specs that are dense in what the main generator draws rarely: irreps and crystals."""

from blueprint.domains import domain_class
from tests.hunt.formulas import PARAMS
from tests.hunt.heads import SITES, turning_type, with_sets
from tests.hunt.specs import closed, extended, is_accepted, is_well_typed, lowered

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


def _convolution(random, spec):
    """Layers as in an interatomic potential, often wide enough for kernels to split a concat."""
    name = "p" if "p" in spec["inputs"] else "v"
    offset, width = f"({name}_j - {name}_i)", random.choice([2, 8, 8, 9, 16])
    start = random.choice([f"linear(x, {width})", f"linear(bundle(x, mean({offset})), {width})"])
    paths = f"product(g_j, harmonics({offset}, {random.randint(1, 3)}), degree=2)"
    weights = f"linear(bessel(norm({offset}), 3, 2.5), channels(paths))"
    updates = [
        *["m", "concat(m, g)", "m + g", f"polynomial(linear(m, {width}), 2, degree=1)"],
        f"gate(linear(concat(m, g), irreps({3 * width}, {width}, {width})))",
        "transpose(linear(m, matrix(2))) * trace(linear(m, matrix(1)))",
    ]
    search = {"neighbors": "radius(p, 2.5)"} if name == "p" else {}
    layer = {
        "let": {"paths": paths},
        "message": f"paths * {weights}",
        "aggregate": random.choice(["sum", "mean"]),
        "update": {"g": random.choice(updates)},
    }
    layers = [search | {"update": {"g": start}}, search | layer]
    return {**spec, "layers": spec["layers"] + layers}


def _grown(random, domain, make_head, is_wanted):
    while True:
        head = make_head(random, domain)
        if random.random() < 0.3:
            head = _convolution(random, head)
        if not (state := lowered(head)):
            continue
        is_done = "g" in state.level.fields and random.random() < 0.6
        spec = closed(random, head, state) if is_done else extended(random, head)
        if is_wanted(spec):
            return spec


def random_irreps_spec(random, domain):
    return _grown(random, domain, _irreps_head, is_well_typed)


def random_crystal_spec(random, domain):
    return _grown(random, domain, _crystal_head, is_well_typed)


def random_accepted_geometry(random, domain):
    return _grown(random, domain, random.choice([_irreps_head, _crystal_head]), is_accepted)
