"""Sphere convolutions against torch-harmonics, if it is installed, and meshes against 0.1.0."""

import importlib.util
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from torch import nn

from benchmarks.contest import SPECS, Contest, Peer
from benchmarks.meshes import torus

BANDWIDTH, WIDTH = 64, 32
GIVEN, FINE = (128, 128), (160, 320)


class SphereConvolutions(nn.Module):
    """Three, with a matrix for each degree. The ReLUs between them are on the spec's fine grid."""

    def __init__(self):
        from torch_harmonics import InverseRealSHT, RealSHT

        super().__init__()
        grids = [(*sizes, BANDWIDTH, BANDWIDTH) for sizes in (GIVEN, FINE, FINE, GIVEN)]
        self.analyse = nn.ModuleList(RealSHT(*x) for x in grids[:-1])
        self.synthesise = nn.ModuleList(InverseRealSHT(*x) for x in grids[1:])
        self.weights = nn.Parameter(torch.randn(3, BANDWIDTH, WIDTH, WIDTH) / WIDTH)

    def forward(self, x):
        for number, weight in enumerate(self.weights):
            coefficients = torch.view_as_real(self.analyse[number](x.relu() if number else x))
            mixed = torch.einsum("loi,bilmp->bolmp", weight, coefficients)
            x = self.synthesise[number](torch.view_as_complex(mixed.contiguous()))
        return x


def released_model(checkout, name):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "released.py"
        command = ["-m", "blueprint", "compile", f"specs/{name}.yaml", "--backend", "native"]
        subprocess.run(
            [sys.executable, *command, "-o", path], cwd=checkout, check=True, capture_output=True
        )
        found = importlib.util.spec_from_file_location("released", path)
        module = importlib.util.module_from_spec(found)
        found.loader.exec_module(module)
    return module


def contests(options):
    if importlib.util.find_spec("torch_harmonics"):
        spec = {
            "domain": f"sphere(bandwidth={BANDWIDTH})",
            "symmetry": "none",
            "inputs": {"x": f"scalar({WIDTH})"},
            "layers": [{"update": f"conv({x}, {WIDTH})"} for x in ("x", "relu(h)", "relu(h)")],
            "outputs": {"h": f"scalar({WIDTH})"},
        }
        calls = [(torch.randn(2, WIDTH, *GIVEN),)]
        peers = {"torch-harmonics": Peer(SphereConvolutions().float())}
        yield Contest("three sphere convolutions", spec, peers, calls)
    if options.released:
        peers = {"0.1.0": Peer(released_model(options.released, "gauge_mesh_cnn").GaugeMeshCNN())}
        pos, face = torus(2500)
        pos, face = torch.cat([pos, 2 * pos]), torch.cat([face, face + len(pos)], 1)
        calls = [(pos, face, torch.arange(len(pos)) * 2 // len(pos))]
        title, reason = "`gauge_mesh_cnn`", "its peer is the C kernels of release 0.1.0"
        yield Contest(title, SPECS / "gauge_mesh_cnn.yaml", peers, calls, cpu_only=reason)
