"""NequIP as it is written with e3nn, and mace-torch's MACE. Both are given their neighbours."""

import math

import ase.neighborlist
import numpy as np
import torch
import torch.nn.functional as F
from e3nn import nn as e3layers
from e3nn import o3
from torch import nn

CUTOFF = 5.0


def neighbour_lists(structures):
    senders, receivers, shifts, start = [], [], [], 0
    for atoms in structures:
        i, j, images = ase.neighborlist.neighbor_list("ijS", atoms, CUTOFF)
        senders.append(j + start)
        receivers.append(i + start)
        shifts.append(images @ atoms.cell.array)
        start += len(atoms)
    edges = torch.tensor(np.stack([np.concatenate(senders), np.concatenate(receivers)]))
    return edges, torch.tensor(np.concatenate(shifts), dtype=torch.float32)


class Interaction(nn.Module):
    def __init__(self, given, harmonics, width, degree, elements):
        super().__init__()
        gated = o3.Irreps([(width, x) for _, x in o3.Irreps.spherical_harmonics(degree)[1:]])
        gates = ([(gated.num_irreps, "0e")], [F.silu]) if degree else ("", [])
        self.gate = e3layers.Gate(f"{width}x0e", [F.silu], *gates, gated)
        paths = sorted(
            (result, a, b)
            for a, (_, first) in enumerate(given)
            for b, (_, second) in enumerate(harmonics)
            for result in first * second
            if result in self.gate.irreps_out
        )
        middle = o3.Irreps([(width, result) for result, _, _ in paths])
        steps = [(a, b, n, "uvu", True) for n, (_, a, b) in enumerate(paths)]
        self.up = o3.Linear(given, given)
        self.product = o3.TensorProduct(
            given, harmonics, middle, steps, shared_weights=False, internal_weights=False
        )
        self.radial = e3layers.FullyConnectedNet([8, 64, 64, self.product.weight_numel], F.silu)
        self.down = o3.Linear(middle.simplify(), self.gate.irreps_in)
        self.own = o3.FullyConnectedTensorProduct(given, f"{elements}x0e", self.gate.irreps_in)

    def forward(self, x, element, edges, harmonics, basis):
        messages = self.product(self.up(x)[edges[0]], harmonics, self.radial(basis))
        total = messages.new_zeros(len(x), messages.shape[1]).index_add(0, edges[1], messages)
        return self.gate(self.down(total / 20) + self.own(x, element))


class Nequip(nn.Module):
    """The model of specs/nequip.yaml. It gives each atom's energy."""

    def __init__(self, elements, width, degree, depth):
        super().__init__()
        irreps = o3.Irreps.spherical_harmonics(degree)
        self.harmonics = o3.SphericalHarmonics(irreps, True, "component")
        self.embedding, self.readout = nn.Linear(elements, width), nn.Linear(width, 1)
        self.blocks, given = nn.ModuleList(), o3.Irreps(f"{width}x0e")
        for own in [*[degree] * (depth - 1), 0]:
            self.blocks.append(Interaction(given, irreps, width, own, elements))
            given = self.blocks[-1].gate.irreps_out

    def forward(self, element, pos, edges, shifts):
        r = pos[edges[0]] - pos[edges[1]] + shifts
        x = r.norm(dim=1, keepdim=True) / CUTOFF
        envelope = 1 - 28 * x**6 + 48 * x**7 - 21 * x**8
        basis = torch.sin(math.pi * torch.arange(1, 9, device=x.device) * x) / x * envelope
        h, harmonics = self.embedding(element), self.harmonics(r)
        for block in self.blocks:
            h = block(h, element, edges, harmonics, basis)
        return self.readout(h)[:, 0]


class Mace(nn.Module):
    """The model of specs/mace.yaml. It gives each atom's energy."""

    def __init__(self, elements, width, degree, angular, order):
        from mace import modules

        super().__init__()
        block = modules.RealAgnosticResidualInteractionBlock
        self.model = modules.MACE(
            r_max=CUTOFF,
            num_bessel=8,
            num_polynomial_cutoff=6,
            max_ell=angular,
            interaction_cls=block,
            interaction_cls_first=block,
            num_interactions=2,
            num_elements=elements,
            hidden_irreps=(o3.Irreps.spherical_harmonics(degree) * width).sort()[0].simplify(),
            MLP_irreps=o3.Irreps("16x0e"),
            atomic_energies=np.zeros(elements),
            avg_num_neighbors=20,
            atomic_numbers=list(range(1, elements + 1)),
            correlation=order,
            gate=F.silu,
            radial_MLP=[64, 64],
        )

    def forward(self, element, pos, edges, shifts):
        data = {
            "node_attrs": element,
            "positions": pos,
            "edge_index": edges,
            "shifts": -shifts,
            "cell": pos.new_zeros(3, 3),
            "batch": edges.new_zeros(len(pos)),
            "ptr": edges.new_tensor([0, len(pos)]),
        }
        return self.model(data, training=True, compute_force=False)["node_energy"]
