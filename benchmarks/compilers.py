"""The kernels' speed under one C compiler, over their speed under another.

python -m benchmarks.compilers [--first gcc] [--second clang] [--float64] [--only TEXT]

Only the processor's time inside C counts, on one thread. The compilers take turns, and a speed is
the median over those pairs of calls.
"""

import argparse
import os
import time
from statistics import median
from types import ModuleType

import torch

import blueprint
from benchmarks import layers
from benchmarks.contest import SPECS, inference, training

N = 64
FUNCTIONS = "log(1 + x_j * x_j) * sin(x_i - x_j) + gelu(x_i) * cos(x_j) + (1 + abs(x_j)) ** x_i"


def one_layer(layer, domain, symmetry, inputs, output):
    return {
        "domain": domain,
        "symmetry": symmetry,
        "inputs": inputs,
        "layers": layer if isinstance(layer, list) else [layer],
        "outputs": {"h": output},
    }


def cases():
    """Each is a title, a spec, and the arguments of a call."""
    edges, x = layers.standard_graph(2000, 30_000), torch.randn(2000, N).requires_grad_()
    on_graphs = {
        "GCN": layers.gcn(N),
        "GAT": layers.gat(N),
        "TransformerConv": layers.transformer(N),
        "an MLP on each edge": layers.mlp_message(N) | {"aggregate": "max"},
        "three aggregators": {
            "message": "x_j",
            "aggregate": ["mean", "max", "std"],
            "update": f"linear(m, {N})",
        },
        "log, sin, cos, erf and pow": {"message": FUNCTIONS, "aggregate": "sum"},
    }
    for title, layer in on_graphs.items():
        yield title, layers.graph_spec([layer], N, N), (x, edges)
    gates = {"update": "sigmoid(x) * softplus(-x) - tanh(x * x) / (2 + x * x)"}
    yield "a formula on the nodes", layers.graph_spec([gates], N, N), (x,)
    narrow = torch.randn(2000, 21).requires_grad_()
    yield "GATv2, 24 channels", layers.graph_spec([layers.gatv2(24)], 21, 24), (narrow, edges)
    words = (torch.rand(2000, 1433) < 0.01).float()
    yield "GCN on a bag of words", layers.graph_spec([layers.gcn(16)], 1433, 16), (words, edges)
    yield "EGNN", layers.egnn_spec(N), (x, torch.randn(2000, 3), edges[:, :10_000])

    atoms = torch.randint(10, (200,)), 14 * torch.rand(200, 3)
    yield "PaiNN, with forces", SPECS / "painn.yaml", atoms
    yield "NequIP, with forces", SPECS / "nequip.yaml", (*atoms, None, None, 14 * torch.eye(3))

    features, output = {"x": f"scalar({N})"}, f"scalar({N})"
    steps = torch.randn(32, 100, N).requires_grad_()
    yield (
        "GRU",
        one_layer({"update": f"gru(x, {N})"}, "sequence", "causal", features, output),
        (steps,),
    )
    images = torch.randn(4, N, 32, 32).requires_grad_()
    norm = {"update": "group_norm(x, 8)"}
    yield "group norm", one_layer(norm, "grid(2)", "none", features, output), (images,)
    convolutions = [{"update": f"conv({y})"} for y in ("x, 16", "h, 16", "h, scalar(1)")]
    written = one_layer(convolutions, "grid(2)", "D4", features, "scalar")
    yield "convolution under D4", written, (images[:1].detach(),)

    points, position = torch.rand(5000, 3), {"pos": "position"}
    for title, neighbors, claims, cell in [
        ("k-d tree", "knn(pos, 16)", [], ()),
        ("periodic images", "radius(pos, 0.1)", ["lattice"], (None, None, torch.eye(3))),
    ]:
        layer = {"neighbors": neighbors, "update": "degree"}
        written = one_layer(layer, "graph", ["permutation", *claims], position, "scalar")
        yield title, written, (points, *cell)


class Contender:
    """An emitted file whose libraries come from one compiler, and time their own functions."""

    def __init__(self, command, source, dtype):
        self.command, self.seconds = command, 0
        module = ModuleType(f"timed_{id(self)}")
        exec(source, vars(module))
        load = module.load_c
        module.load_c = lambda text: self.timed(load, text)
        # The model's class comes before those of its helpers.
        classes = (x for x in vars(module).values() if isinstance(x, type))
        torch.manual_seed(0)
        self.model = next(x for x in classes if issubclass(x, torch.nn.Module))().to(dtype)

    def timed(self, load, text):
        os.environ["CC"] = self.command
        library, contender = load(text), self

        class Timed(library._FuncPtr):
            _flags_, _restype_ = library._FuncPtr._flags_, library._FuncPtr._restype_

            def __call__(self, *arguments):
                start = time.thread_time()
                result = super().__call__(*arguments)
                contender.seconds += time.thread_time() - start
                return result

        library._FuncPtr = Timed
        return library


def compared(contenders, mode, arguments, budget):
    """The first one's seconds in a step, and the second one's speed over its."""
    steps = [mode(x.model, [arguments]) for x in contenders]
    for step in steps:
        step()
    rounds, end = [], time.perf_counter() + budget
    while len(rounds) < 9 or time.perf_counter() < end:
        for contender, step in zip(contenders, steps, strict=True):
            contender.seconds = 0
            step()
        rounds.append([x.seconds for x in contenders])
    return median(first for first, _ in rounds), median(first / second for first, second in rounds)


def in_dtype(x, dtype):
    if x is None or not x.is_floating_point():
        return x
    return x.detach().to(dtype).requires_grad_(x.requires_grad)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", default="gcc", help="a value for CC")
    parser.add_argument("--second", default="clang", help="the one whose speed is given")
    parser.add_argument("--float64", action="store_true")
    parser.add_argument("--seconds", type=float, default=1, help="for each figure")
    parser.add_argument("--only", nargs="+", default=[""], help="words of a title")
    options = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    dtype = torch.float64 if options.float64 else torch.float32
    print(f"| | inference: ms under {options.first} | speed | training: ms | speed |")
    print("|---|---|---|---|---|")
    for title, spec, given in cases():
        if not any(words in title for words in options.only):
            continue
        source = blueprint.emit(spec, backend="native")
        contenders = [Contender(x, source, dtype) for x in (options.first, options.second)]
        arguments = [in_dtype(x, dtype) for x in given]
        cells = []
        learns = arguments[0].requires_grad or list(contenders[0].model.parameters())
        for mode in (inference, training) if learns else (inference,):
            seconds, speed = compared(contenders, mode, arguments, options.seconds)
            cells += [f"{1000 * seconds:.3g}", f"{speed:.2f}"]
        print(f"| {' | '.join([title, *cells, '', ''][:5])} |", flush=True)


if __name__ == "__main__":
    main()
