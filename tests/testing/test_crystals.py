"""`verify` and its inputs under `lattice`."""

from pathlib import Path

import pytest
import torch

import blueprint
from blueprint.testing import example_inputs
from blueprint.testing.choices import Choices
from blueprint.testing.setting import read_loosely, world_for

SPECS = Path(__file__).parents[2] / "specs"
HEAD = {
    "domain": "graph",
    "symmetry": ["permutation", "E(3)", "lattice"],
    "inputs": {"pos": "position"},
}
OWN = {**HEAD, "domain": "set", "symmetry": "lattice", "outputs": {"h": "scalar"}}


def crystal(*layers, **outputs):
    return {**HEAD, "layers": list(layers), "outputs": outputs}


def test_cells_of_every_kind_with_tens_of_neighbours():
    counting = {"neighbors": "radius(pos, 7)", "update": "sum(1 + 0 * norm(pos_j - pos_i))"}
    spec = crystal(counting, h="scalar(1)")
    world = world_for(*read_loosely(spec, None), strict=True)
    given = world.batch(Choices.seeded(0), 60, padded=False).arguments
    cell, pbc = given["cell"], given["pbc"]
    assert set(pbc.sum(1).tolist()) == {0, 1, 2, 3}
    assert set(cell.det().sign().tolist()) == {-1, 0, 1}
    assert not cell.flatten(1).any(1).all()
    model = blueprint.build(spec, backend="torch").double()
    counts = model(given["pos"], batch=given["batch"], cell=cell, pbc=pbc)
    assert counts.mean() > 5 and counts.max() < 100


@pytest.mark.parametrize("name", ["nequip", "mace"])
def test_example_inputs_of_the_potentials(name):
    given = example_inputs(SPECS / f"{name}.yaml", samples=3)
    assert given["cell"].shape == (3, 3, 3) and given["pbc"].dtype == torch.bool


def test_moved_positions_forces_and_stress():
    layer = {
        "neighbors": "radius(pos, 2)",
        "let": {"r": "pos_j - pos_i", "w": "envelope(norm(r), 2)"},
        "update": {"moved": "pos + sum(w * r)", "e": "sum(w)"},
    }
    derivatives = {"update": {"force": "grad(e, pos)", "stress": "stress(e)"}}
    outputs = {"moved": "position", "force": "vector", "stress": "matrix per sample"}
    spec = crystal(layer, {"pool": {"e": "sum(e)"}}, derivatives, **outputs)
    result = blueprint.verify(spec, backend="torch", examples=4)
    assert [x.status for x in result.outcomes] == ["holds"] * 4


def test_a_difference_without_images_is_caught():
    moving = {"neighbors": "knn(pos, 2)", "update": {"pos": "pos + 0.1 * mean(pos_j - pos_i)"}}
    spec = crystal(
        moving, {"neighbors": "others", "update": "sum(norm(pos_j - pos_i))"}, h="scalar"
    )
    found = blueprint.verify(spec, backend="torch", unchecked=True, examples=4).counterexample
    assert found.symmetry == "lattice" and found.layer.startswith("Layer 2")


@pytest.mark.parametrize("seed", range(3))
def test_an_atom_with_no_neighbour_is_tried(seed):
    """The mean of no positions is the origin."""
    spec = crystal({"neighbors": "knn(pos, 3)", "update": "mean(pos_j)"}, h="position")
    spec["symmetry"] = ["T(3)", "lattice"]
    result = blueprint.verify(spec, backend="torch", unchecked=True, examples=4, seed=seed)
    assert len(result.counterexample.inputs["pos"]) == 1


def test_rounding_to_the_nearest_image_depends_on_the_basis():
    def nearest(pos, cell):
        fractions = (pos[:, :, None] - pos[:, None]) @ cell.inverse()[:, None]
        return ((fractions - fractions.round()) @ cell[:, None]).norm(dim=-1).sum(-1)

    found = blueprint.verify(OWN, nearest, examples=6).counterexample
    assert "as the cell" in str(found.element)


def test_a_model_without_pbc_gets_whole_crystals():
    def volume(pos, cell):
        return cell.det().abs().log()[:, None].expand(pos.shape[:2])

    assert blueprint.verify(OWN, volume, examples=6).outcomes[0].status == "holds"


def test_a_model_without_a_cell_is_untested():
    result = blueprint.verify(OWN, lambda pos: pos[..., 0], examples=1)
    assert result.outcomes[0].status == "untested"
