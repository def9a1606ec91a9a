"""`stress` against a real strain. The back ends share its rewrite, so agreement is no test."""

import torch

from tests.hunt.agreement import outputs_of
from tests.hunt.fault import Fault
from tests.hunt.geometry import random_crystal_spec
from tests.hunt.inputs import drawn
from tests.hunt.specs import is_accepted
from tests.support import built


def random_stress_spec(random, domain):
    while True:
        spec = random_crystal_spec(random, "graph")
        name = list(spec["outputs"])[-1]
        layers = [
            {"pool": {"total": f"sum(linear(tanh(dot({name}, {name})), 1))"}},
            {"update": {"sigma": "stress(total)"}},
        ]
        outputs = {"total": "scalar per sample", "sigma": "matrix per sample"}
        spec = {**spec, "layers": spec["layers"] + layers, "outputs": outputs}
        if any(word in str(spec) for word in ("detach(", "noise(", "sample(")):
            continue
        if is_accepted(spec):
            return spec


def _by_strain(model, given, positions):
    """From autograd, through the positions and the cell."""
    strain = torch.zeros(3, 3, dtype=torch.float64, requires_grad=True)
    strained = {name: given[name] + given[name] @ strain for name in (*positions, "cell")}
    total, _ = model(**given | strained)
    if not total.requires_grad:
        return torch.zeros_like(strain)
    (found,) = torch.autograd.grad(total.sum(), strain, materialize_grads=True)
    return (found + found.T) / 2 / given["cell"].det().abs()


def try_stress(spec, backends, random):
    while True:
        given = drawn(spec, random, samples=1)
        if given["cell"].det() and given.get("pbc", torch.tensor(True)).any():
            break
    positions = [name for name, kind in spec["inputs"].items() if kind.startswith("position")]
    try:
        expected = _by_strain(built(spec, "reference"), given, positions)
    except ValueError:
        return False
    if not expected.isfinite().all():
        return False
    for backend in ("reference", *backends):
        _, found = outputs_of(built(spec, backend), given)
        if not torch.allclose(found[0], expected, rtol=1e-6, atol=1e-9):
            raise Fault(f"stress on {backend} is not the derivative by strain")
    return True
