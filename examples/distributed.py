"""GraphSAGE under DistributedDataParallel. Every process holds the graph, and takes its own seeds.

torchrun --nproc-per-node 2 examples/distributed.py
"""

import argparse
import os

import torch
import torch.distributed as dist
import torch.nn.functional as F
from large_graph import PARAMS, SPEC, generate
from rich.progress import track
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DistributedSampler

import blueprint


def train(
    model: torch.nn.Module, graph: dict[str, Tensor], labels: Tensor, seeds: Tensor, epochs: int
) -> None:
    sampler = DistributedSampler(seeds)
    loader = blueprint.NeighborLoader(
        SPEC, graph, seeds, params=PARAMS, fanout=10, batch_size=256, sampler=sampler
    )
    replica = DistributedDataParallel(model.train())
    optimiser = torch.optim.Adam(replica.parameters(), 0.01)
    for epoch in track(range(epochs), "Training", transient=True, disable=dist.get_rank() > 0):
        sampler.set_epoch(epoch)
        for batch in loader:
            optimiser.zero_grad()
            F.cross_entropy(replica(**batch.inputs)[batch.rows], labels[batch.seeds]).backward()
            optimiser.step()


@torch.no_grad()
def accuracy(
    model: torch.nn.Module, graph: dict[str, Tensor], labels: Tensor, seeds: Tensor
) -> float:
    # DistributedSampler would repeat some seeds, to give every process the same number.
    own = seeds[dist.get_rank() :: dist.get_world_size()]
    right = torch.tensor(0)
    for batch in blueprint.NeighborLoader(SPEC, graph, own, params=PARAMS):
        right += (model.eval()(**batch.inputs)[batch.rows].argmax(1) == labels[batch.seeds]).sum()
    dist.all_reduce(right)
    return int(right) / len(seeds)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=50_000)
    parser.add_argument("--epochs", type=int, default=2)
    options = parser.parse_args(arguments)
    if options.nodes < 1000:
        parser.error("the graph needs 1,000 nodes or more")
    if "RANK" not in os.environ:
        parser.error("start this with torchrun, as in `torchrun --nproc-per-node 2 distributed.py`")

    dist.init_process_group("gloo")
    try:
        torch.manual_seed(0)  # the same graph in every process
        x, edge_index, labels = generate(options.nodes, 20 * options.nodes)
        graph = {"x": x, "edge_index": edge_index}
        labelled, test, *_ = torch.randperm(options.nodes).chunk(4)
        torch.manual_seed(1 + dist.get_rank())  # but dropout of its own
        model = blueprint.build(SPEC, PARAMS)
        train(model, graph, labels, labelled, options.epochs)
        score = accuracy(model, graph, labels, test)
        if dist.get_rank() == 0:
            print(f"Test accuracy after training on {dist.get_world_size()} processes: {score:.1%}")
    finally:
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
