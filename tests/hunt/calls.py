"""Random specs of a single call. With nothing between input and output, any overflow is ours."""

from blueprint.domains import domain_class
from blueprint.library import FUNCTIONS
from tests.hunt.formulas import OPERATORS, random_call
from tests.hunt.heads import OPTIONS
from tests.hunt.specs import AGGREGATORS, declared, is_well_typed, lowered

NUMBERS = ["0", "1", "-1", "0.1", "0.3", "3", "-7.5", "40", "-40", "700", "-700", "1e-9", "1e9"]


def _call(random, operand):
    if random.random() < 0.4:
        return random.choice(OPERATORS).format(operand(), operand())
    functions = [
        x
        for x in FUNCTIONS.values()
        if x.section not in ("learned", "random", "aggregator", "sets")
    ]
    return random_call(random, random.choice(functions), operand)


def _layer(random, domain):
    how, x = random.choice(AGGREGATORS), random.choice(["x", "x", "v"])
    update = {"update": _call(random, lambda: random.choice([x, x, "s"]))}
    layers = [update, update, {"pool": {"h": f"{how}({x})"}}]
    layers.append({"let": {"h": x}, "attention": "s", "pool": "sum"})
    if domain in ("graph", "mesh", "grid"):
        # Counts are whole numbers, which have no precision to overflow.
        counts = ["degree_i", "degree_j", "degree_i * degree_j"]
        weight = _call(random, lambda: f"({random.choice(counts)})")
        neighbors = {} if domain == "grid" else {"neighbors": "edges + self"}
        layers += [
            {"message": f"{x}_j", "aggregate": how},
            {"attention": "s_j", "message": f"{x}_j", "aggregate": "sum"},
            {**neighbors, "message": weight, "aggregate": random.choice(["min", "max"])},
        ]
    return random.choice(layers)


def _completed(random, spec):
    if (state := lowered(spec)) is None:
        return None
    spec = {**spec, "outputs": {"h": declared(random, state.level.fields["h"], ())}}
    return spec if is_well_typed(spec) else None


def random_single_call(random, domain):
    inputs = {"x": "scalar(2)", "s": "scalar(1)"}
    if "vector" in domain_class(domain).kinds:
        inputs["v"] = "vector(1)"
    head = {"domain": domain + random.choice(OPTIONS.get(domain, [""])), "symmetry": "none"}
    while True:
        if spec := _completed(
            random, {**head, "inputs": inputs, "layers": [_layer(random, domain)]}
        ):
            return spec


def random_constant(random, domain):
    """A formula of params, which the checker folds. It is the same in any domain."""
    while True:
        params = {name: float(random.choice(NUMBERS)) for name in "ab"}
        formula = _call(random, lambda: random.choice("ab"))
        spec = {
            "domain": "graph",
            "symmetry": "none",
            "params": params,
            "inputs": {"one": "scalar(1)"},
            "layers": [{"update": f"one * {formula}"}],
        }
        if spec := _completed(random, spec):
            return spec
