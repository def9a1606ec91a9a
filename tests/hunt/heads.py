"""All of a random spec but its layers and outputs: domain, claims, node sets and inputs."""

from blueprint.domains import domain_class
from tests.hunt.formulas import PARAMS

OPTIONS = {
    "grid": [
        f"({d}, boundary={b})" for d in (1, 1, 2, 2, 2) for b in ("periodic", "periodic", "zeros")
    ]
    + ["(3, boundary=periodic)"],
    "sphere": ["(bandwidth=3)", "(bandwidth=4, rows=gauss)", "(bandwidth=3, rows=poles)"],
}
SITES = ["", "", "", "", " per edge", " per sample"]
PARITIES = ["", "", ", parity=even", ", parity=odd"]
SETS = {"item": "graph", "shop": "graph", "bag": "set", "text": "sequence", "slot": 2, "one": 1}


def _irrep(random):
    count, parity = random.choice(["", ", 1", ", 2", ", 2"]), random.choice(PARITIES)
    return f"irrep({random.choice([0, 1, 2, 2, 2, 3, 6])}{count}{parity})"


def turning_type(random):
    """An irrep, a matrix or a bundle. In a bundle, a type may come twice."""
    plain = ["scalar(2)", "vector(2)", "vector", "pseudovector(2)", "pseudoscalar(2)", "matrix(2)"]
    parts = [random.choice([*plain, _irrep(random), _irrep(random)]) for _ in range(3)]
    bundles = [" + ".join(parts), " + ".join(parts[:2]), "irreps(2, 2, 2)", "irreps(8, 8)"]
    return random.choice([_irrep(random), "matrix", "matrix(2)", *bundles])


def _type(random, domain):
    kinds = [x for x in domain.kinds if x not in ("irreps", "matrix")]
    kind = random.choice([*kinds, *(x for x in kinds if x in ("position", "vector"))])
    if kind == "irrep":
        return turning_type(random)
    if kind == "tangent" and random.random() < 0.2:
        return "scalar(2) + tangent(2)"
    if kind == "category":
        return kind + random.choice(["(1)", "(2)", "(3)", "(3)", "(3, 2)"])
    return kind + (
        "" if kind in ("position", "edges", "cluster") else random.choice(["(1)", "(2)"])
    )


def with_sets(random, domain, spec):
    nodes = {name: SETS[name] for name in random.sample(list(SETS), random.choice([1, 1, 2, 3]))}
    inputs, tokens = dict(spec["inputs"]), {}
    has_positions = "position" in domain.kinds and random.random() < 0.4
    if has_positions and domain.name != "mesh":
        inputs["p"] = "position"
    for name, kind in nodes.items():
        if isinstance(kind, int) and random.random() < 0.6:
            tokens[f"x{name}"] = f"tokens({name}, 2)"
        elif random.random() < 0.9:
            inputs[f"x{name}"] = f"scalar(2) per {name}"
        if has_positions:
            inputs[f"p{name}"] = f"position per {name}"
        elif random.random() < 0.4:
            inputs[f"a{name}"] = f"{_type(random, domain)} per {name}"
    graphs = [name for name, kind in nodes.items() if kind == "graph"]
    graphs += ["node"] * (domain.name in ("graph", "mesh"))
    for name in ("links", "ties")[: random.randint(0, 2) if graphs else 0]:
        inputs[name] = f"edges({random.choice(graphs)}, {random.choice(graphs)})"
        if random.random() < 0.5:
            inputs[f"w{name}"] = f"{random.choice(['scalar(1)', _type(random, domain)])} per {name}"
    if random.random() < 0.5:
        parts = ["node", *nodes]
        nodes["both"] = " + ".join(random.sample(parts, random.randint(2, min(3, len(parts)))))
    if random.random() < 0.08:
        inputs = {name: x for name, x in inputs.items() if " per " in x or "edges" in x}
    symmetry = spec["symmetry"]
    if "permutation" not in symmetry and random.random() < 0.5:
        symmetry = [*symmetry, "permutation"]
    layers = [{"update": tokens}] if tokens else []
    return spec | {"symmetry": symmetry, "nodes": nodes, "inputs": inputs, "layers": layers}


def candidate_head(random, name, several_sets):
    """The checker may refuse it."""
    domain = domain_class(name)
    forms = random.sample(domain.claim_forms, min(random.randint(1, 3), len(domain.claim_forms)))
    size = random.choice([3, 3, 3, 2])
    inputs = {"x": "scalar(2)"}
    for key in "abc"[: random.randint(0, 1 if several_sets else 3)]:
        inputs[key] = _type(random, domain) + random.choice(SITES)
    spec = {
        "domain": name + random.choice(OPTIONS.get(name, [""])),
        "symmetry": [form.replace("(n)", f"({size})") for form in forms],
        "params": PARAMS,
        "inputs": inputs,
        "layers": [],
    }
    return with_sets(random, domain, spec) if several_sets else spec
