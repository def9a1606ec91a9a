"""The claim `lattice`, against ASE's neighbour lists and finite differences."""

import ase
import ase.build
import ase.neighborlist
import numpy as np
import pytest
import torch
from torch_geometric.data import Batch, Data

import blueprint
from blueprint.atoms import Calculator
from tests.support import BACKENDS, SPECS, built, errors, spec

every_backend = pytest.mark.parametrize("backend", BACKENDS)
CLAIMS = ["permutation", "E(3)", "lattice"]
OUTPUTS = {"energy": "scalar per sample", "force": "vector", "stress": "matrix per sample"}
DERIVATIVES = {"update": {"force": "-grad(energy, pos)", "stress": "stress(energy)"}}


def crystal(layers, outputs, inputs=None, **keys):
    return spec(layers, inputs or {"pos": "position"}, outputs, symmetry=CLAIMS, **keys)


def census(neighbors, backend):
    """For each atom, its number of neighbours and a sum that depends on each one's place."""
    update = {"count": "degree", "h": "sum((pos_j - pos_i) * exp(-norm(pos_j - pos_i)))"}
    layers = [{"neighbors": neighbors, "update": update}]
    return built(crystal(layers, {"count": "scalar", "h": "vector"}), backend)


def exact(numbers):
    return torch.tensor(np.array(numbers), dtype=torch.float64)


@every_backend
@pytest.mark.parametrize(
    ("cell", "pos", "pbc", "r", "counts"),
    [
        (np.eye(3), [[0, 0, 0]], None, 1.1, [6]),
        (np.eye(3), [[0, 0, 0]], None, 2.1, [32]),
        (np.eye(3), [[0.1, 0.7, 0.3]], None, 1, [0]),
        ([[1, 0, 0], [5, 1, 0], [0, 0, 1]], [[0, 0, 0]], None, 1.1, [6]),
        ([[1, 0, 0], [50000, 1, 0], [70000, 90000, 1]], [[0, 0, 0]], None, 1.1, [6]),
        (4 * np.eye(3), [[0, 0, 0], [21, 0, 0]], None, 1.5, [1, 1]),
        (np.eye(3), [[0, 0, 0], [1.5, 0, 0]], [False] * 3, 2, [1, 1]),
        (np.diag([1, 1, 0]), [[0, 0, 0], [0, 0, 1e6]], None, 1.1, [4, 4]),
    ],
)
def test_counts_of_images(backend, cell, pos, pbc, r, counts):
    assert (
        census(f"radius(pos, {r})", backend)(exact(pos), cell=exact(cell), pbc=pbc).count.tolist()
        == counts
    )


def random_crystals(count):
    draw = np.random.default_rng(0)
    for _ in range(count):
        cell = np.diag(draw.uniform(0.7, 5, 3)) + np.triu(draw.normal(size=(3, 3)), 1) * 3
        cell = cell @ np.linalg.qr(draw.normal(size=(3, 3)))[0]
        positions = draw.normal(size=(draw.integers(1, 8), 3)) * 3
        yield ase.Atoms(positions=positions, cell=cell, pbc=draw.random(3) < 0.7)


def batched(crystals):
    graphs = [
        Data(pos=exact(x.positions), cell=exact(x.cell), pbc=torch.tensor(x.pbc)) for x in crystals
    ]
    return Batch.from_data_list(graphs)


def ases_census(atoms, r, k=None):
    i, offsets = ase.neighborlist.neighbor_list("iD", atoms, r)
    for atom in range(len(atoms)):
        own = offsets[i == atom]
        lengths = np.linalg.norm(own, axis=1)
        kept = lengths <= np.sort(lengths)[:k].max(initial=0) * (1 + 1e-5)
        yield [kept.sum(), *(own * np.exp(-lengths)[:, None])[kept].sum(0)]


@every_backend
@pytest.mark.parametrize(
    ("neighbors", "r", "k"), [("radius(pos, 3)", 3, None), ("knn(pos, 3)", 17, 3)]
)
def test_neighbours_are_ases(backend, neighbors, r, k):
    crystals = list(random_crystals(6 if k else 25))
    found = census(neighbors, backend)(batched(crystals))
    expected = exact([row for x in crystals for row in ases_census(x, r, k)])
    torch.testing.assert_close(torch.cat([found.count[:, None], found.h], 1), expected)


@every_backend
def test_edges_that_are_made_from_images_keep_them(backend):
    data = batched(random_crystals(5))
    plain, near = (census(f"radius(pos, {r})", backend)(data) for r in (3, 2))
    for neighbors, expected, loops in [
        ("reverse(radius(pos, 3))", plain, 0),
        ("others(radius(pos, 3))", plain, 0),
        ("radius(pos, 3) + self", plain, 1),
        ("where(radius(pos, 3), norm(pos_i - pos_j) < 2)", near, 0),
    ]:
        found = census(neighbors, backend)(data)
        torch.testing.assert_close((found.count - loops, found.h), tuple(expected))


@every_backend
def test_a_search_from_atoms_to_probes(backend):
    layers = [{"neighbors": "radius(pos, 0.9, to=at)", "update": "sum(norm(pos_j - at_i))"}]
    inputs = {"pos": "position", "at": "position per probe"}
    written = crystal(layers, {"h": "scalar per probe"}, inputs, nodes={"probe": "graph"})
    found = built(written, backend)(
        exact([[0, 0, 0]]), exact([[7.5, 0.5, 0.5], [0, 0, 3]]), cell=exact(np.eye(3))
    )
    torch.testing.assert_close(found, exact([8 * 0.75**0.5, 0]))


SPRINGS = [
    {"neighbors": "radius(pos, 1.1)", "update": "sum(dot(pos_j - pos_i, pos_j - pos_i)) / 2"},
    {"pool": {"energy": "sum(h)"}},
    DERIVATIVES,
]


@every_backend
def test_the_stress_of_springs(backend):
    cells = exact([np.diag([1, 1, -1]), np.diag([1, 1, 10]), np.zeros((3, 3))]).requires_grad_()
    pbc = torch.tensor([[1, 1, 1], [1, 1, 0], [0, 0, 0]]).bool()
    pos = exact([[0, 0, 0], [0, 0, 0], [0, 0, 0], [1, 0, 0]]).requires_grad_()
    found = built(crystal(SPRINGS, OUTPUTS), backend)(
        pos, torch.tensor([0, 1, 2, 2]), None, cells, pbc
    )
    torch.testing.assert_close(found.energy, exact([3, 2, 1]))
    torch.testing.assert_close(
        found.stress, exact([[2, 2, 2], [0.2, 0.2, 0], [0, 0, 0]]).diag_embed()
    )
    assert all(x.isfinite().all() for x in torch.autograd.grad(found.stress.sum(), [pos, cells]))


def test_a_stress_that_would_miss_a_part_of_the_strain_is_refused():
    again = [{"pool": {"energy": "sum(h * dot(stress, stress))"}}, DERIVATIVES]
    assert "reads a stress" in errors(crystal([*SPRINGS, *again], OUTPUTS))[0].message
    layers = [{"pool": {"energy": "sum(x * norm(a))"}}, {"update": {"stress": "stress(energy)"}}]
    inputs = {"x": "scalar", "a": "position per sample"}
    written = spec(layers, inputs, {"stress": OUTPUTS["stress"]}, symmetry="lattice")
    assert "one input of positions" in errors(written)[0].message


@pytest.fixture(scope="module", params=["periodic_painn", "nequip"])
def potential(request):
    model = blueprint.build(
        SPECS / f"{request.param}.yaml", {"width": 4, "elements": 40}, backend="torch"
    )
    atoms = ase.build.bulk("GaAs", "zincblende", a=5.6)
    atoms.set_cell(atoms.cell @ (np.eye(3) + 0.1 * np.random.default_rng(0).normal(size=(3, 3))))
    atoms.calc = Calculator(model.double())
    return atoms


def test_forces_and_stress_are_finite_differences(potential):
    from ase.calculators.fd import calculate_numerical_forces, calculate_numerical_stress

    assert abs(potential.get_stress()).min() > 1e-9
    np.testing.assert_allclose(
        potential.get_stress(), calculate_numerical_stress(potential), atol=1e-8
    )
    np.testing.assert_allclose(
        potential.get_forces(), calculate_numerical_forces(potential), atol=1e-7
    )


def test_a_supercell_has_twice_the_energy_and_the_same_stress(potential):
    twice = potential.repeat((1, 2, 1))
    twice.calc = Calculator(potential.calc.model)
    assert twice.get_potential_energy() == pytest.approx(
        2 * potential.get_potential_energy(), rel=1e-12
    )
    np.testing.assert_allclose(twice.get_stress(), potential.get_stress(), atol=1e-12)


def test_a_calculator_refuses_what_its_model_cannot_do():
    calculator = Calculator(blueprint.build(SPECS / "painn.yaml"))
    assert (
        calculator.get_forces(ase.build.molecule("H2O")).shape == (3, 3)
        and calculator.model.training
    )
    with pytest.raises(ValueError, match="Add `lattice`"):
        calculator.get_forces(ase.build.bulk("C"))
    with pytest.raises(ValueError, match="z and pos"):
        Calculator(blueprint.build(SPECS / "gcn.yaml"))


@pytest.mark.parametrize(
    ("given", "text"),
    [
        ({"cell": np.diag([1e-3, 1e-3, 1e-3])}, "too thin"),
        ({"cell": [[1, 0, 0], [2, 0, 0], [0, 0, 1]]}, "singular"),
        ({"pbc": [True, False, False]}, "singular"),
        ({"cell": np.full((3, 3), np.nan)}, "finite"),
        ({"cell": np.ones((2, 3))}, r"shape \[1, 3, 3\]"),
        ({"cell": np.eye(3), "pbc": [True, True]}, r"pbc must have shape \[1, 3\]"),
    ],
)
def test_a_bad_cell_is_named(given, text):
    given = {name: exact(x) if name == "cell" else x for name, x in given.items()}
    with pytest.raises(ValueError, match=text):
        census("radius(pos, 3)", "native")(exact([[0, 0, 0]]), **given)


NEAR = "radius(pos, 2)"


@pytest.mark.parametrize(
    ("layers", "holds"),
    [
        ([{"update": "sum(norm(pos_j - pos_i))"}], False),
        ([{"update": "norm(pos)"}], False),
        ([{"update": "norm(pos - centre)"}], False),
        ([{"pool": {"c": "mean(pos)"}}, {"update": "norm(pos - c)"}], False),
        ([{"neighbors": NEAR, "update": "sum(norm(pos_j - centre))"}], False),
        ([{"neighbors": NEAR, "update": "first(norm(pos_j - pos_i))"}], False),
        ([{"neighbors": "radius(centre + v, 2)", "update": "degree"}], False),
        (
            [
                {"update": {"q": "centre + v"}},
                {"neighbors": NEAR, "update": "sum(norm(q_j - q_i))"},
            ],
            False,
        ),
        ([{"neighbors": "edges + self", "update": "norm(mean(pos_j) - pos)"}], False),
        ([{"neighbors": f"{NEAR} + self", "update": "norm(mean(pos_j) - pos)"}], True),
        (
            [{"update": {"q": "pos + v"}}, {"neighbors": NEAR, "update": "sum(norm(q_j - pos_i))"}],
            True,
        ),
        ([{"update": {"q": "pos + v"}}, {"update": "sum(norm(q_j - pos_j))"}], True),
        ([{"neighbors": "knn(v, 2)", "update": "sum(norm(v_j))"}], True),
    ],
)
def test_only_differences_that_no_lattice_vector_changes_keep_the_claim(layers, holds):
    inputs = {"pos": "position", "v": "vector", "centre": "position per sample"}
    written = spec(layers, inputs, {"h": "scalar"}, symmetry="lattice")
    if holds:
        assert blueprint.check(written).ok
    else:
        assert {x.symmetry for x in errors(written)} == {"lattice"}


@pytest.mark.parametrize(
    ("formula", "jumps"),
    [
        ("sum(exp(-d))", True),
        ("sum(linear(rbf(d, 4, 2) * envelope(d, 2), 1))", True),
        ("sum(envelope(d, 3))", True),
        ("mean(envelope(d, 2))", True),
        ("sum(where(d < 2, 1, 0) * d)", True),
        ("sum(mlp(rbf(d, 4, 2), 4, 1) * envelope(d, 2))", False),
        ("sum(mlp(bessel(d, 4, 2), 4, 1, act=silu, bias=false))", False),
        ("sum((2 - d) ** 2)", False),
    ],
)
def test_an_energy_that_jumps_at_the_cutoff_gets_a_warning(formula, jumps):
    layer = {"neighbors": NEAR, "let": {"d": "norm(pos_j - pos_i)"}, "update": formula}
    report = blueprint.check(crystal([layer, *SPRINGS[1:]], OUTPUTS))
    assert ["jumps" in x.message for x in report.diagnostics] == [True, True] * jumps


@pytest.mark.parametrize("tool", ["export", "compile"])
def test_a_crystal_is_traced(tool):
    model, data = built(crystal(SPRINGS, OUTPUTS)), batched(random_crystals(4))
    given = {"batch": data.batch, "cell": data.cell.view(4, 3, 3) / 2, "pbc": data.pbc.view(4, 3)}
    if tool == "export":
        traced = torch.export.export(model, (data.pos,), given).module()
    else:
        traced = torch.compile(model, fullgraph=True, backend="eager")
    assert model(data.pos, **given).energy.sum() > 0
    torch.testing.assert_close(traced(data.pos, **given), model(data.pos, **given))


@pytest.mark.parametrize(("formula", "holds"), [("v", False), ("pos + v", True)])
def test_a_position_that_is_returned_must_move_with_its_atom(formula, holds):
    inputs = {"pos": "position", "v": "vector"}
    written = spec([{"update": formula}], inputs, {"h": "position"}, symmetry="lattice")
    assert blueprint.check(written).ok if holds else errors(written)[0].symmetry == "lattice"


@every_backend
def test_a_far_neighbour_in_a_molecule_does_not_widen_the_search_in_a_crystal(backend):
    pos, cells = exact([[0, 0, 0], [0, 0, 0], [0, 0, 1e4]]), exact([np.eye(3), np.zeros((3, 3))])
    found = census("knn(pos, 1)", backend)(pos, torch.tensor([0, 1, 1]), cell=cells)
    assert found.count.tolist() == [6, 1, 1]


def test_the_threads_of_a_search_change_nothing():
    """The search of one large sample, and that of many small ones, are both shared out."""
    model, threads = census("radius(pos, 3.5)", "native"), torch.get_num_threads()
    atoms = [ase.build.bulk("Si", cubic=True).repeat(n) for n in (5, 1, 2, 1)]
    found = []
    try:
        for count in (1, 5):
            torch.set_num_threads(count)
            found.append(tuple(model(batched(atoms))))
    finally:
        torch.set_num_threads(threads)
    torch.testing.assert_close(*found, rtol=0, atol=0)
    expected = exact([row for x in atoms for row in ases_census(x, 3.5)])
    torch.testing.assert_close(torch.cat([found[0][0][:, None], found[0][1]], 1), expected)
