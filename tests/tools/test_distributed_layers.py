"""Per-layer FSDP and synchronised norms, in real process groups on this machine."""

import copy

import pytest
import torch
from torch import distributed, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

from tests.models.library import assert_near, every_spec, inputs_of, model_of
from tests.support import as_tuple, built, spec


@pytest.fixture(scope="module")
def one_process():
    distributed.init_process_group("gloo", store=distributed.HashStore(), rank=0, world_size=1)
    yield init_device_mesh("cpu", (1,))
    distributed.destroy_process_group()


@every_spec
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_each_layer_sharded_on_its_own(name, one_process):
    model, arguments = model_of(name).double(), inputs_of(name, dtype=torch.float64)
    sharded = copy.deepcopy(model)
    for layer in list(sharded.modules()):
        if list(layer.parameters(recurse=False)):
            fully_shard(layer, mesh=one_process)
    fully_shard(sharded, mesh=one_process)
    results = []
    for one in (sharded, model):
        outputs = as_tuple(one(**arguments))
        # FSDP has no second derivatives, which training on a force would need.
        outputs[0].square().sum().backward()
        gradients = [torch.zeros_like(x) if x.grad is None else x.grad for x in one.parameters()]
        results.append([*outputs, *(x.full_tensor() if one is sharded else x for x in gradients)])
    assert_near(*results, 1e-9)


NORMS = [
    ("set", "permutation", "vector(2)", (4, 5, 2, 3)),
    ("sequence", "causal", "scalar(2)", (4, 5, 2)),
    ("sequence", "causal", "vector(2)", (4, 5, 2, 3)),
    ("sphere(bandwidth=3)", "SO(3)", "scalar(2)", (4, 2, 6, 6)),
]


def share_of_each_norm(rank, path):
    distributed.init_process_group("gloo", init_method=f"file://{path}", rank=rank, world_size=2)
    for domain, symmetry, kind, shape in NORMS:
        torch.manual_seed(0)
        whole = built(
            spec([{"update": "batch_norm(x)"}], {"x": kind}, {"h": kind}, domain, symmetry)
        )
        own = nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(whole.train()))
        x, seed = torch.randn(2, *shape).double().requires_grad_()
        rows = slice(1) if rank == 0 else slice(1, None)
        found, expected = own(x[rows]), whole(x)
        torch.testing.assert_close(found, expected[rows])
        gradients = (
            torch.autograd.grad(found, x, seed[rows]),
            torch.autograd.grad(expected, x, seed),
        )
        torch.testing.assert_close(*(gradient[rows] for (gradient,) in gradients))
        torch.testing.assert_close(own.state_dict(), whole.state_dict())
    distributed.destroy_process_group()


def test_synchronised_norms_use_both_processes_batches(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(share_of_each_norm, (tmp_path / "store",), nprocs=2)
