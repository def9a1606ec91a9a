"""Kernels against the reference back end, over formulas that nobody wrote."""

import os
import random

import pytest
import torch

import blueprint
from tests.support import built, derivatives, spec

EXAMPLES = int(os.environ.get("BLUEPRINT_FORMULAS", "14"))
WIDTHS = (1, 2, 3, 5, 7, 8, 9, 12, 17, 33)
UNARY = (
    *(f"{name}({{}})" for name in ("relu", "elu", "gelu", "silu", "sigmoid", "tanh", "softplus")),
    *("sin({})", "cos({})", "abs({})"),
    *("leaky_relu({}, 0.1)", "exp(tanh({}))", "log(1 + abs({}))", "sqrt(1 + {} ** 2)", "(-{})"),
    *("inv_sqrt(0.5 + sigmoid({}))", "sigmoid({}) ** 1.5", "softmax({})", "layer_norm({})"),
)
BINARY = (
    *("({} + {})", "({} - {})", "({} * {})", "({} / (2 + cos({})))", "maximum({}, {})"),
    *("minimum({}, {})", "where({} > 0.1, {}, 0.3)", "(1.5 + sin({})) ** tanh({})"),
)


class Formulas:
    """Draws an expression of any width, and declares the inputs that it reads."""

    def __init__(self, seed):
        self.random, self.inputs = random.Random(seed), {"x": "scalar(1)"}

    def field(self, width):
        name, per, suffix = self.random.choice(
            [("a", "", "_i"), ("a", "", "_j"), ("b", "", "_j"), ("e", " per edge", "")] * 2
            + [("s", " per sample", "")]
        )
        self.inputs[f"{name}{width}"] = f"scalar({width}){per}"
        return f"{name}{width}{suffix}"

    def vector(self, width):
        self.inputs |= {f"v{width}": f"vector({width})", "u": "vector"}
        return self.random.choice(
            ["({v}_i - {v}_j)", "cross({v}_j, u_i)", "linear({v}_j * {s} + u_i, {w})"]
        ).format(v=f"v{width}", s=self.field(1), w=width)

    def scalar(self, width, depth):
        choose, any_width = self.random.choice, self.random.choice(WIDTHS)
        if depth == 0:
            return f"({self.field(width)} * {self.field(choose([1, width]))})"

        def part(n=width):
            return self.scalar(n, self.random.randrange(depth // 2, depth))

        cut, heads = self.random.randrange(width), choose([2, 3, 4])
        return choose(
            [lambda: choose(UNARY).format(part())] * 4
            + [lambda: choose(BINARY).format(part(), part(choose([1, width])))] * 4
            + [lambda: f"linear({part(any_width)}, {width})"] * 2
            + [
                lambda: f"linear({part(width * heads)}, {width}, groups={width})",
                lambda: (
                    f"linear({part(2 * any_width)}, {2 * width}, groups=2)[{cut}:{cut + width}]"
                ),
                lambda: f"concat({part(cut + 1)}, {part()})[1:{width + 1}]",
                lambda: f"dot({part(width * heads)}, {self.field(width * heads)}, heads={width})",
                lambda: f"mean_heads({part(width * heads)}, {heads})",
                lambda: f"matvec({self.field(width * heads)}, {part(heads)})",
                lambda: f"({part()} * norm({part(any_width)}) + param({width}))",
                lambda: f"dot({self.vector(width)}, {self.vector(choose([1, width]))})",
            ]
        )()

    def spec(self):
        choose = self.random.choice
        heads, width = choose([1, 2, 3, 8]), choose(WIDTHS)
        layer, outputs = {"neighbors": choose(["edges", "edges + self"])}, {}
        if self.random.random() < 0.4:
            width = heads * choose([1, 3, 8])
            layer["attention"] = self.scalar(heads, 1)
        layer["let"] = {"z": self.scalar(width, 3)}
        layer["message"] = "z"
        hows = ["sum", "sum", "mean", "mean", "max", "min", "std"]
        layer["aggregate"] = self.random.sample(hows, choose([1, 1, 2, 3]))
        layer["update"] = {"h": "m"}
        outputs["h"] = f"scalar({width * len(layer['aggregate'])})"
        extra = self.random.random()
        if extra < 0.2:
            layer["update"]["kept"] = "tanh(z)"
            outputs["kept"] = f"scalar({width}) per edge"
        elif extra < 0.4:
            layer["update"]["turned"] = f"mean(z * {self.vector(width)})"
            outputs["turned"] = f"vector({width})"
        return spec([layer], self.inputs, outputs)


def awkward_graphs():
    """Each has two samples, of which the first holds all but the last node."""
    tangle = torch.randint(0, 9, (2, 40))
    hub = torch.stack([torch.randint(0, 30, (700,)), torch.full((700,), 4)])
    yield 13, torch.cat([tangle, tangle[:, :5], torch.tensor([[2], [2]])], 1)
    yield 33, torch.cat([hub, hub.flip(0), tangle], 1)[:, torch.randperm(1440)]
    yield 3, torch.tensor([[0], [1]])
    yield 2, torch.zeros(2, 0, dtype=torch.long)


def arguments_for(inputs, nodes, edge_index):
    batch = (torch.arange(nodes) == nodes - 1).long()
    arguments = {"edge_index": edge_index, "batch": batch}
    for name, declared in inputs.items():
        kind, _, per = declared.partition(" per ")
        rows = {"": nodes, "edge": edge_index.shape[1], "sample": 2}[per]
        channels = [int(kind[7:-1])] if "(" in kind else []
        shape = [rows, *channels, *[3] * kind.startswith("vector")]
        arguments[name] = torch.randn(shape, dtype=torch.float64)
    return arguments


@pytest.mark.filterwarnings("error:using plain torch")
@pytest.mark.parametrize("seed", range(EXAMPLES))
def test_values_and_gradients_equal_the_reference(seed):
    drawn = Formulas(seed).spec()
    assert "EdgeKernel(" in blueprint.emit(drawn, backend="native")
    native, reference = built(drawn, "native"), built(drawn, "reference")
    for nodes, edge_index in awkward_graphs():
        arguments = arguments_for(drawn["inputs"], nodes, edge_index)
        found, expected = (derivatives(model, arguments) for model in (native, reference))
        for one, other in zip(found, expected, strict=True):
            scale = float(other.detach().abs().max()) if other.numel() else 0
            torch.testing.assert_close(one, other, rtol=1e-7, atol=1e-8 * (1 + scale))
