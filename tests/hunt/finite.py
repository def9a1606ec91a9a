"""Random specs under finite groups: random ones of a spec's own, and a grid's on typed fields."""

from blueprint.domains import domain_class
from tests.groups.examples import in_another_basis, matrix, turn
from tests.hunt.formulas import PARAMS
from tests.hunt.heads import SITES, with_sets
from tests.hunt.specs import extended, is_accepted, is_well_typed, lowered

GRIDS = {
    "1": ["flip"],
    "2": ["flip", "C2", "D1", "D2", "C4", "C4", "D4", "D4"],
    "3": ["flip", "octahedral"],
}
GRID_KINDS = ["vector", "vector(2)", "pseudovector(1)", "pseudoscalar(2)", "matrix(1)"]
OTHER_CLAIMS = {"sequence": "causal", "grid": "translation", "mesh": "permutation"}


def _signed_permutation(random, size, has_signs):
    order = random.sample(range(1, size + 1), size)
    return [random.choice([x, -x]) for x in order] if has_signs else order


def _action(random, generators):
    """Each kind makes a finite group, and so do any of them together."""
    kind = random.choice(["permutes", "signs", "signs", "plane", "dense"])
    if kind == "plane":
        n = random.choice([3, 5, 6])
        return [random.choice([turn(n), turn(n / 2), [1, -2]]) for _ in range(generators)]
    size = random.randint(2 if kind == "dense" else 1, 4)
    moves = [_signed_permutation(random, size, kind != "permutes") for _ in range(generators)]
    if kind == "dense":
        return in_another_basis(moves, random.randrange(1000))
    return [matrix(x).tolist() for x in moves] if random.random() < 0.2 else moves


def _with_own_groups(random, spec):
    generators = random.choice([1, 1, 2])
    groups = {"G": {kind: _action(random, generators) for kind in ("a", "b")}}
    if random.random() < 0.2:
        size = len(groups["G"]["a"][0])
        groups["H"] = {"a": [[-n for n in range(1, size + 1)]], "c": [[2, 1]]}
    kinds = ["a", "a(2)", "b(1)", "b(2)", "a(1) + b(2)", "scalar(1) + b(1)"]
    inputs = {key: random.choice(kinds) + random.choice(SITES) for key in "pq"}
    claims = [name for name in groups if random.random() < 0.93]
    symmetry = [*spec["symmetry"], *claims]
    return spec | {"groups": groups, "symmetry": symmetry, "inputs": spec["inputs"] | inputs}


def _grid_head(random):
    axes = random.choice("1222223")
    boundaries = random.choices(["periodic", "periodic", "zeros", "reflect"], k=int(axes))
    boundary = boundaries[0] if random.random() < 0.8 else f"({', '.join(boundaries)})"
    claims = random.sample(GRIDS[axes], random.choice([0, 1, 1, 1]))
    if random.random() < 0.4 and (axes != "3" or boundary == "periodic"):
        claims.append(random.choice(["translation", "translation(2)"]))
    inputs = {"x": "scalar(2)", "u": random.choice(GRID_KINDS)}
    if random.random() < 0.4:
        inputs["w"] = " + ".join(random.sample(GRID_KINDS, 2)) + random.choice(SITES)
    size = ", size=4" if "translation" not in str(claims) and random.random() < 0.15 else ""
    domain = f"grid({axes}, boundary={boundary}{size})"
    return {"domain": domain, "symmetry": claims, "params": PARAMS, "inputs": inputs, "layers": []}


def _head(random, domain):
    if domain in ("grid", "sphere"):
        spec = _grid_head(random)
        return _with_own_groups(random, spec) if random.random() < 0.15 else spec
    claims = [OTHER_CLAIMS.get(domain) or random.choice(["permutation", "permutation", "O(3)"])]
    inputs = {"x": "scalar(2)"} | ({"v": "vector(1)"} if claims == ["O(3)"] else {})
    spec = {"domain": domain, "symmetry": claims, "params": PARAMS, "inputs": inputs, "layers": []}
    spec = _with_own_groups(random, spec)
    return with_sets(random, domain_class(domain), spec) if random.random() < 0.1 else spec


def _grown(random, domain, is_wanted):
    while True:
        head = _head(random, domain)
        state = lowered(head)
        if state is None or (state.domain.finite_group and state.domain.finite_group.order > 48):
            continue
        if is_wanted(spec := extended(random, head)):
            return spec


def random_finite_spec(random, domain):
    return _grown(random, domain, is_well_typed)


def random_accepted_finite_spec(random, domain):
    return _grown(random, domain, is_accepted)
