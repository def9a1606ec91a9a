"""Blueprint against each peer's fastest mode, as a table and a chart.

python -m benchmarks [--cora DIR] [--tu DIR] [--released DIR] [--only TEXT ...] [--device cuda]

On a device, the tables of `benchmarks.potentials` follow.
"""

import sys
import warnings
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks import forces, graphs, grids, groups, potentials, sequences, small, surfaces
from benchmarks.contest import judged
from benchmarks.measure import is_chosen, print_left_out, print_row, usual_options

SECTIONS = (graphs, small, forces, grids, groups, sequences, surfaces)
HEADER = (
    "model",
    "peer",
    "its ms",
    "Blueprint",
    "floor",
    "training",
    "inference",
    "its MB",
    "ours",
)


def milliseconds(seconds):
    return f"{1000 * seconds:,.0f}" if seconds >= 0.1 else f"{1000 * seconds:.3g}"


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
    options = usual_options(
        __doc__,
        3,
        cora={"type": Path, "help": "the root folder for PyG's Planetoid loader"},
        tu={"type": Path, "help": "the root folder for PyG's TUDataset loader"},
        released={"help": "a checkout of release 0.1.0, the peer on meshes"},
        out={"type": Path, "default": Path("results/speed.png")},
    )
    warnings.simplefilter("ignore")
    # A kernel that falls back to its twin would be timed without a word.
    warnings.filterwarnings("always", "using plain torch")
    print_row(*HEADER)
    print_row(*["---"] * len(HEADER))
    results = []
    for section in SECTIONS:
        for contest in section.contests(options):
            if not is_chosen(f"{section.__name__} {contest.title}", options):
                continue
            if contest.cpu_only and options.device != "cpu":
                print_left_out(contest.title, contest.cpu_only)
                continue
            results.append(judged(contest, options))
            print_result(results[-1])
    if results:
        draw(results, options.out)
    has_potentials = options.device != "cpu" and potentials.print_tables(options)
    if not (results or has_potentials):
        sys.exit(f"no row has the words {' or '.join(options.only)}")


if __name__ == "__main__":
    main()
