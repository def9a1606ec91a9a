"""Random specs in which terms cancel, which is where rounding does its harm."""

from tests.hunt.formulas import PARAMS
from tests.hunt.heads import OPTIONS
from tests.hunt.specs import closed, extended, is_accepted, lowered, random_accepted_spec

LINEAR = [
    *["linear({0}, 2, bias=false)", "linear({0}, 2)", "mlp({0}, 3, 2)", "concat({0}, {1})"],
    *["({0} + {1})", "({0} - {1})", "(-{0})", "({0} / 3)", "({0} * w_j)", "{0}[0]"],
]
DIFFERENCES = ["(x_j - x_i)", "(x_i - x_j)", "(-x_i + x_j)", "(x_j - centre)"]
RESCALINGS = [
    *["unit({0})", "layer_norm({0})", "batch_norm({0})", "{0} / (norm({0}) + 0.01)"],
    *["{0} * inv_sqrt(dot({0}, {0}))", "{0} * tanh(norm({0}))", "{0} / sqrt(dot({0}, {0}) + 1e-8)"],
]


def _linear_formula(random, depth):
    if depth == 0:
        return random.choice([*DIFFERENCES * 3, "w_i", "x_j"])
    first, second = _linear_formula(random, depth - 1), _linear_formula(random, 0)
    return random.choice(LINEAR).format(first, second)


def random_difference_spec(random, domain):
    """A message that is mostly linear in differences, which rewrites like to take apart."""
    if domain == "sphere" or random.random() < 0.5:
        return random_accepted_spec(random, domain)
    while True:
        layer = {
            "message": _linear_formula(random, random.randint(0, 3)),
            "aggregate": random.choice(["sum", "sum", "mean", "max", "std"]),
        }
        spec = {
            "domain": domain + random.choice(OPTIONS.get(domain, [""])),
            "symmetry": "none",
            "inputs": {"x": f"scalar({random.choice([2, 6])})", "w": "scalar(1)"},
            "layers": [{"pool": {"centre": "max(x)"}}, layer],
        }
        if (state := lowered(spec)) and is_accepted(spec := closed(random, spec, state)):
            return spec


def random_shape_spec(random, domain):
    """It begins with a sum of arrows, which is 0 at the centre of a symmetric shape."""
    on_mesh = domain == "mesh"
    while True:
        arrows = ["(pos_j - pos_i)", "unit(pos_j - pos_i)", *(["direction"] * 2 if on_mesh else [])]
        arrow = random.choice(arrows)
        weight = random.choice(["1", "tanh(linear(x_j, 2))", f"exp(-norm({arrow}))"])
        layer = {"message": f"{arrow} * {weight}", "aggregate": random.choice(["sum", "mean"])}
        layers = [layer | {"update": {"v": "m"}}]
        if random.random() < 0.6:
            # A mild magnifier does its harm when it is repeated.
            rescaled = random.choice(RESCALINGS).format("v")
            layers.append({"repeat": random.randint(1, 4), "update": {"v": rescaled}})
        spec = {
            "domain": domain if domain in ("set", "mesh") else "graph",
            "symmetry": ["permutation", "gauge" if arrow == "direction" else "E(3)"],
            "params": PARAMS,
            "inputs": {"x": "scalar(2)"} if on_mesh else {"x": "scalar(2)", "pos": "position"},
            "layers": layers,
        }
        if (state := lowered(spec)) is None:
            continue
        spec = extended(random, spec, 3) if random.random() < 0.6 else closed(random, spec, state)
        if is_accepted(spec):
            return spec
