"""Under `grad`, kernels that feed each other run as one call while no gradient is wanted."""

import pytest
import torch

import blueprint
from blueprint.compiler import compile_program
from tests.support import SPECS, built, spec

NEQUIP = SPECS / "nequip.yaml"
SMALL = {"elements": 3, "width": 16, "degree": 1, "depth": 2, "hidden": 16, "cutoff": 2.5}


def crystals(atoms):
    return {
        "z": torch.randint(3, (atoms,)),
        "pos": 4 * torch.rand(atoms, 3).double(),
        "batch": torch.arange(atoms) % 2,
        "num_samples": 2,
        "cell": 4 * torch.eye(3).double().repeat(2, 1, 1),
    }


@pytest.fixture
def potential(monkeypatch):
    """With the reference, and a list that gains an entry whenever the twin is called."""
    model, reference = (built(NEQUIP, x, 0.2, params=SMALL) for x in ("native", "reference"))
    names, calls = model.forward.__globals__, []
    twin = names["_kernels_one_by_one"]
    monkeypatch.setitem(names, "_kernels_one_by_one", lambda *x: calls.append(x) or twin(*x))
    return model, reference, calls


@pytest.mark.parametrize("atoms", [0, 1, 40])
@torch.no_grad()
def test_it_equals_the_reference(potential, atoms):
    (model, reference, calls), given = potential, crystals(atoms)
    torch.testing.assert_close(tuple(model(**given)), tuple(reference(**given)))
    assert not calls


@torch.no_grad()
def test_a_large_input_goes_kernel_by_kernel_to_the_same_bits(potential, monkeypatch):
    (model, _, calls), given = potential, crystals(2000)
    given["pos"], given["cell"] = 5 * given["pos"], 5 * given["cell"]
    chained = model(**given)
    assert not calls
    monkeypatch.setitem(model.forward.__globals__, "LARGEST_CHAIN", 1000)
    torch.testing.assert_close(tuple(model(**given)), tuple(chained), rtol=0, atol=0)
    assert calls


@torch.no_grad()
def test_weights_may_lie_transposed_and_change_between_calls(potential):
    (model, reference, calls), given = potential, crystals(20)
    model(**given)
    for x in (*model.parameters(), *reference.parameters()):
        x.data = 1.5 * x.mT.contiguous().mT if x.dim() > 1 else -x
    torch.testing.assert_close(tuple(model(**given)), tuple(reference(**given)))
    assert not calls


def test_a_value_that_only_equals_the_field_is_held_fixed():
    layers = [
        {"update": {"a": "sin(x)", "b": "sin(x)"}},
        {"pool": {"energy": "sum(dot(a * a, b))"}},
        {"update": "grad(energy, a)"},
    ]
    x = torch.randn(5, 4)
    for backend in ("torch", "native"):
        found = blueprint.build(spec(layers), backend=backend)(x)
        torch.testing.assert_close(found, 2 * x.sin().square())


def test_no_radial_weights_are_stored():
    """With hidden layers of 40, only the weights of the paths could be wider than that."""
    names = blueprint.build(NEQUIP, {"hidden": 40}, backend="native").forward.__globals__
    kernels = [x for x, _, _ in names["_chain"].steps if type(x).__name__ == "EdgeKernel"]
    assert max(shape[-1] for x in kernels for shape in x.gives if shape[0] == "edge") == 40


def test_explain_tells_of_it():
    fusions = compile_program(blueprint.check(NEQUIP, SMALL), "native").fusions
    assert sum("of these loops run as one call" in x.text for x in fusions) == 1


def test_a_value_may_leave_a_chain_on_both_the_edges_and_their_reverse():
    message = {
        "neighbors": "radius(pos, 3)",
        "let": {"d": "norm(pos_j - pos_i)"},
        "message": "h_j * mlp(rbf(d, 8, 3.0), 16, 16) * envelope(d, 3.0)",
        "aggregate": "sum",
    }
    layers = [{"update": "x"}, *(message | {"update": x} for x in ("m", "m", "linear(m, 16)", "m"))]
    layers += [{"pool": {"e": "sum(dot(h, h))"}}, {"update": {"f": "grad(e, pos)"}}]
    inputs = {"x": "scalar(16)", "pos": "position"}
    written = spec(layers, inputs, {"f": "vector"}, symmetry=["permutation", "E(3)"])
    model, given = built(written, "native"), (torch.randn(12, 16), 2 * torch.rand(12, 3))
    chains = [x for x in model.forward.__globals__.values() if type(x).__name__ == "KernelChain"]
    assert any(len(x.given_back) > len(x.gives) for x in chains)
    given = [x.double() for x in given]
    with torch.no_grad():
        torch.testing.assert_close(model(*given), built(written, "reference")(*given))
