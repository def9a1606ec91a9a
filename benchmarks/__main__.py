"""Blueprint against each peer's fastest mode, as a table and a chart.

python -m benchmarks [--cora DIR] [--tu DIR] [--released DIR] [--only TEXT ...]
"""

import argparse
import warnings
from pathlib import Path

import torch
from matplotlib.figure import Figure

from benchmarks import forces, graphs, grids, groups, sequences, small, surfaces
from benchmarks.contest import judged

SECTIONS = (graphs, small, forces, grids, groups, sequences, surfaces)
HEADER = ("", "peer", "its ms", "Blueprint", "floor", "training", "inference", "its MB", "ours")


def milliseconds(seconds):
    return f"{1000 * seconds:,.0f}" if seconds >= 0.1 else f"{1000 * seconds:.3g}"


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def print_result(result):
    step = result.training
    times = map(milliseconds, (step.theirs, step.ours, result.floor))
    speeds = (f"{x.speed:.2f}x" for x in (step, result.inference))
    print_row(result.title, step.peer, *times, *speeds, *(f"{x:,.0f}" for x in result.megabytes))


def draw(results, path):
    figure = Figure(figsize=(9, 1 + 0.26 * len(results)), layout="constrained")
    axes = figure.subplots()
    for shift, mode in ((-0.2, "training"), (0.2, "inference")):
        places = [row + shift for row in range(len(results))]
        gains = [getattr(x, mode).speed - 1 for x in results]
        axes.barh(places, gains, height=0.4, left=1, label=mode)
    axes.set_yticks(range(len(results)), [x.title.replace("`", "") for x in results])
    axes.set(xscale="log", ylim=(len(results), -1), xlabel="speed, over the peer's fastest mode")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.xaxis.set_minor_formatter(lambda x, _: f"{x:g}x" if x in (0.5, 2, 3, 5, 20, 50) else "")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.grid(axis="x", which="both", alpha=0.25)
    axes.legend()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--cora", help="the root folder for PyG's Planetoid loader")
    parser.add_argument("--tu", help="the root folder for PyG's TUDataset loader")
    parser.add_argument("--released", help="a checkout of release 0.1.0, the peer on meshes")
    parser.add_argument("--only", nargs="+", default=[""], help="words of a title or a section")
    parser.add_argument("--backend", choices=("native", "torch"), default="native")
    parser.add_argument("--eager", action="store_true", help="leave out torch.compile")
    parser.add_argument("--seconds", type=float, default=3, help="for each training step")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--out", type=Path, default=Path("results/speed.png"))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    torch.set_num_threads(options.threads)
    print_row(*HEADER)
    print_row(*["---"] * len(HEADER))
    results = []
    for section in SECTIONS:
        for contest in section.contests(options):
            if not any(x in f"{section.__name__} {contest.title}" for x in options.only):
                continue
            if options.eager:
                contest.peers.pop("PyG compiled", None)
            results.append(judged(contest, options.backend, options.seconds))
            print_result(results[-1])
    if not results:
        parser.error(f"no row has the words {' or '.join(options.only)}")
    draw(results, options.out)


if __name__ == "__main__":
    main()
