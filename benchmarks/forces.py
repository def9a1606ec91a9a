"""SchNet and PaiNN on energies and forces, against plain torch that is given its neighbours."""

import math

import torch
import torch.nn.functional as F
from torch import nn

from benchmarks.contest import SPECS, Contest, Peer
from benchmarks.layers import two_layers

WIDTH, DEPTH, BASES, CUTOFF = 64, 3, 20, 5.0
SIZES = {"width": WIDTH, "depth": DEPTH, "bases": BASES, "cutoff": CUTOFF}


def molecules(count, atoms):
    """Atoms at random, about as densely as in an organic liquid."""
    pos = torch.rand(count * atoms, 3) * (10 * atoms) ** (1 / 3)
    return torch.randint(10, (len(pos),)), pos, torch.arange(count).repeat_interleave(atoms), count


def with_neighbors(z, pos, batch, count):
    is_near = (torch.cdist(pos, pos) < CUTOFF) & (batch[:, None] == batch)
    return z, pos, batch, count, *is_near.fill_diagonal_(False).nonzero().T


def each_layer(make):
    return nn.ModuleList(make() for _ in range(DEPTH))


class ShiftedSoftplus(nn.Module):
    def forward(self, x):
        return F.softplus(x) - math.log(2)


class Potential(nn.Module):
    def __init__(self, act):
        super().__init__()
        self.embedding = nn.Embedding(10, WIDTH)
        self.readout = two_layers(WIDTH, WIDTH // 2, 1, act)

    @torch.enable_grad()
    def forward(self, z, pos, batch, count, i, j):
        pos = pos.detach().requires_grad_()
        r = pos[j] - pos[i]
        d = r.norm(dim=1, keepdim=True)
        # The floor keeps subnormal numbers out, which would slow this peer down threefold.
        centres = torch.arange(BASES, device=d.device)
        bases = (-0.5 * (d * (BASES - 1) / CUTOFF - centres) ** 2).clamp(min=-40).exp()
        envelope = (torch.cos(d * math.pi / CUTOFF) + 1) / 2
        h = self.features(self.embedding(z), i, j, r / d, bases, envelope)
        energy = h.new_zeros(count).index_add(0, batch, self.readout(h)[:, 0])
        return energy, -torch.autograd.grad(energy.sum(), pos, create_graph=self.training)[0]


class SchNet(Potential):
    def __init__(self):
        super().__init__(ShiftedSoftplus)
        self.filters = each_layer(lambda: two_layers(BASES, WIDTH, WIDTH, ShiftedSoftplus))
        self.before = each_layer(lambda: nn.Linear(WIDTH, WIDTH, bias=False))
        self.after = each_layer(lambda: two_layers(WIDTH, WIDTH, WIDTH, ShiftedSoftplus))

    def features(self, h, i, j, direction, bases, envelope):
        for radial, before, after in zip(self.filters, self.before, self.after, strict=True):
            messages = before(h).index_select(0, j) * radial(bases) * envelope
            h = h + after(torch.zeros_like(h).index_add(0, i, messages))
        return h


class PaiNN(Potential):
    def __init__(self):
        super().__init__(nn.SiLU)
        self.radial = each_layer(lambda: nn.Linear(BASES, 3 * WIDTH))
        self.context = each_layer(lambda: two_layers(WIDTH, WIDTH, 3 * WIDTH, nn.SiLU))
        self.mix = each_layer(lambda: nn.Linear(WIDTH, 2 * WIDTH, bias=False))
        self.gates = each_layer(lambda: two_layers(2 * WIDTH, WIDTH, 3 * WIDTH, nn.SiLU))

    def features(self, h, i, j, direction, bases, envelope):
        v = h.new_zeros(len(h), 3, WIDTH)
        for radial, context, mix, gates in zip(
            self.radial, self.context, self.mix, self.gates, strict=True
        ):
            w = radial(bases) * envelope * context(h).index_select(0, j)
            scalar, carried, along = w.chunk(3, -1)
            arrows = carried[:, None] * v.index_select(0, j) + along[:, None] * direction[..., None]
            h, v = h.index_add(0, i, scalar), v.index_add(0, i, arrows)
            a, b = mix(v).chunk(2, -1)
            length = ((b * b).sum(1) + 1e-8).sqrt()
            shift, product, scale = gates(torch.cat([h, length], -1)).chunk(3, -1)
            h, v = h + shift + product * (a * b).sum(1), v + scale[:, None] * a
        return h


def contests(options):
    calls = [molecules(32, 21) for _ in range(4)]
    for model in (SchNet(), PaiNN()):
        name, peers = type(model).__name__, {"torch": Peer(model, with_neighbors)}
        yield Contest(f"{name}, 32 molecules", SPECS / f"{name.lower()}.yaml", peers, calls, SIZES)
