"""Run as a script, this file is one of the test's two processes."""

import os
import subprocess
import sys
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DistributedSampler

import blueprint
from blueprint.backends.c import probe as native
from tests.support import ROOT, redraw, spec

LAYER = {
    "neighbors": "edges + self",
    "message": "inv_sqrt(degree_i * degree_j) * tanh(linear(concat(x_i, x_j), 4))",
    "aggregate": "sum",
    "update": {"x": "m", "h": "m"},
    "repeat": 2,
}
SPEC = spec([LAYER])
SEEDS = torch.arange(0, 200, 10)


def problem(backend):
    torch.manual_seed(0)
    graph = {"x": torch.randn(200, 4), "edge_index": torch.randint(200, (2, 500))}
    return redraw(blueprint.build(SPEC, backend=backend)), graph


def run_process(rank, folder):
    dist.init_process_group(
        "gloo", f"file://{folder}/store", timedelta(minutes=2), world_size=2, rank=rank
    )
    model, graph = problem("native")
    replica = DistributedDataParallel(model)
    (batch,) = blueprint.NeighborLoader(SPEC, graph, SEEDS, sampler=DistributedSampler(SEEDS))
    assert len(batch.seeds) == len(SEEDS) // 2
    replica(**batch.inputs)[batch.rows].square().mean().backward()
    torch.save({name: x.grad for name, x in model.named_parameters()}, f"{folder}/{rank}.pt")
    dist.destroy_process_group()


@pytest.mark.skipif(not native.available(), reason="needs a C compiler")
def test_two_processes_get_the_gradients_of_one(tmp_path):
    assert blueprint.emit(SPEC, backend="native") != blueprint.emit(SPEC, backend="torch")
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    environment = os.environ | {"GLOO_SOCKET_IFNAME": loopback, "PYTHONPATH": str(ROOT)}
    commands = ([sys.executable, __file__, str(rank), tmp_path] for rank in range(2))
    processes = [subprocess.Popen(command, env=environment) for command in commands]
    try:
        assert [process.wait(240) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    model, graph = problem("reference")
    model(**graph)[SEEDS].square().mean().backward()
    expected = {name: x.grad for name, x in model.named_parameters()}
    for rank in range(2):
        torch.testing.assert_close(torch.load(tmp_path / f"{rank}.pt"), expected)


if __name__ == "__main__":
    run_process(int(sys.argv[1]), sys.argv[2])
