"""NequIP against e3nn, and MACE against mace-torch if that is installed.

Run as `python -m benchmarks.potentials`. Blueprint's time includes its search for neighbours.
"""

import contextlib
import importlib.util
import sys
import time
from functools import partial
from pathlib import Path

import ase.build
import e3nn
import numpy as np
import torch
import torch.nn.functional as F

import blueprint
from benchmarks import potential_peers as peers
from benchmarks.measure import is_chosen, measure, print_table, usual_options, working

SPECS = Path(__file__).parent.parent / "specs"
MODELS = {
    "nequip": (peers.Nequip, {"width": 32, "degree": 2, "depth": 3}),
    "mace": (peers.Mace, {"width": 128, "degree": 1, "angular": 3, "order": 3}),
}


def shaken(atoms, seed=0):
    atoms.rattle(0.05, seed=seed)
    return atoms


def silicon(cells=3):
    return [shaken(ase.build.bulk("Si", cubic=True).repeat(cells))]


def ethanols():
    return [shaken(ase.build.molecule("CH3CH2OH"), seed) for seed in range(32)]


def as_arguments(structures, device):
    """z numbers the elements that occur."""
    numbers = torch.tensor(np.concatenate([x.numbers for x in structures]))
    given = {
        "z": numbers.unique(return_inverse=True)[1],
        "pos": torch.tensor(np.concatenate([x.positions for x in structures])).float(),
        "batch": torch.repeat_interleave(torch.tensor([len(x) for x in structures])),
        "cell": torch.tensor(np.stack([x.cell.array for x in structures])).float(),
    }
    return {name: x.to(device) for name, x in given.items()}


def without_stress(name):
    spec = blueprint.Spec.from_file(SPECS / f"{name}.yaml")
    del spec.outputs["stress"], spec.layers[-1].update["stress"]
    return spec


def our_steps(model, given):
    def train():
        model.zero_grad()
        sum(x.square().mean() for x in model(**given)).backward()

    return torch.no_grad()(lambda: model(**given)), train


def peer_steps(peer, given, lists):
    element = F.one_hot(given["z"]).float()

    def energy_and_forces(is_training):
        pos = given["pos"].clone().requires_grad_()
        energies = peer(element, pos, *lists)
        energy = energies.new_zeros(len(given["cell"])).index_add(0, given["batch"], energies)
        return energy, -torch.autograd.grad(energy.sum(), pos, create_graph=is_training)[0]

    def train():
        peer.zero_grad()
        sum(x.square().mean() for x in energy_and_forces(True)).backward()

    return lambda: energy_and_forces(False), train


def radial_products(model, edges, passes):
    """The dense floor: forces take two passes through each radial matrix, and training six."""
    matrices = [x.detach() for name, x in model.named_parameters() if ".radial." in name]
    work = [
        (torch.randn(edges, x.shape[1]).to(x), x.T, x.new_empty(edges, len(x))) for x in matrices
    ]

    def step():
        for rows, matrix, result in work * passes:
            torch.mm(rows, matrix, out=result)

    return step


@contextlib.contextmanager
def compilable():
    """e3nn's layers are TorchScript by default, which `torch.compile` can't look into."""
    before = e3nn.get_optimization_defaults()
    e3nn.set_optimization_defaults(jit_mode="eager")
    yield
    e3nn.set_optimization_defaults(**before)


def compare(name, structures, options):
    """`torch.compile` has no second derivative, so the peers train in eager mode."""
    device, (kind, params) = options.device, MODELS[name]
    given, lists = as_arguments(structures, device), peers.neighbour_lists(structures)
    params, lists = {"elements": int(given["z"].max()) + 1, **params}, [x.to(device) for x in lists]
    start = time.perf_counter()
    model = blueprint.build(without_stress(name), params, backend=options.backend).to(device)
    ours = our_steps(model, given)
    ours[0]()
    print(f"{name}: the build and the first call took {time.perf_counter() - start:.1f} s")

    def inferring(is_compiled):
        with compilable() if is_compiled else contextlib.nullcontext():
            peer = kind(**params).to(device).requires_grad_(False)
        return peer_steps(
            torch.compile(peer, dynamic=False) if is_compiled else peer, given, lists
        )[0]

    modes = {"eager": partial(inferring, False), "compiled": partial(inferring, True)}
    inference = working(modes, name, options)
    training = {"eager": peer_steps(kind(**params).to(device), given, lists)[1]}
    tasks = ("energy and forces", ours[0], inference, 2), ("training", ours[1], training, 6)
    for task, own, others, passes in tasks:
        floor = radial_products(model, len(lists[1]), passes)
        found = measure({**others, "ours": own, "floor": floor}, options.seconds, device)
        cells = {key: f"{1e3 * x.seconds:.1f} ms, {x.megabytes:.0f} MB" for key, x in found.items()}
        speed = min(found[mode].seconds for mode in others) / found["ours"].seconds
        shown = [cells.get(key, "") for key in ("eager", "compiled", "ours")]
        yield [task, *shown, f"{1e3 * found['floor'].seconds:.1f} ms", f"{speed:.1f}x"]


def growth(name, options):
    params = {"elements": 1, **MODELS[name][1]}
    model = blueprint.build(without_stress(name), params, backend=options.backend)
    for cells in (3, 6, 14):
        given = as_arguments(silicon(cells), options.device)
        step = our_steps(model.to(options.device), given)[0]
        (result,) = measure({name: step}, 1, options.device).values()
        atoms = len(given["z"])
        yield [name, f"{atoms:,}", f"{1e6 * result.seconds / atoms:.0f}", f"{result.megabytes:.0f}"]


def print_tables(options):
    """Gives whether any row was chosen."""
    names = [name for name in MODELS if name != "mace" or importlib.util.find_spec("mace")]
    rows = [
        [title, *row]
        for name in names
        for system, structures in (("216 Si", silicon), ("32 ethanols", ethanols))
        if is_chosen(f"potentials {(title := f'{name}, {system}')}", options)
        for row in compare(name, structures(), options)
    ]
    if rows:
        header = ["model", "task", "peer, eager", "peer, compiled", "Blueprint", "floor", "speed"]
        print()
        print_table(header, rows)
    growing = [x for x in names if is_chosen(f"potentials {x}, growth", options)]
    if growing:
        print()
        header = ["model", "silicon atoms", "µs an atom", "MB"]
        print_table(header, [row for x in growing for row in growth(x, options)])
    return bool(rows or growing)


if __name__ == "__main__":
    if not print_tables(chosen := usual_options(__doc__, 3)):
        sys.exit(f"no row has the words {' or '.join(chosen.only)}")
