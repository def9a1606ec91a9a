"""What older versions of torch do differently, and would get wrong without a sound."""

import ast

import pytest
import torch
from torch.torch_version import TorchVersion

from blueprint.backends.torch.runtime_source import runtime
from blueprint.runtime.core.internals import as_list
from tests.support import built, spec

ON_EDGES = {"message": "tanh(x_j * x_i)", "aggregate": "sum"}
IN_SPACE = {"x": "scalar(4)", "pos": "position"}


def searching_model():
    layer = {"neighbors": "radius(pos, 2)", **ON_EDGES}
    return built(spec([layer], IN_SPACE), "native")


def points():
    return torch.randn(7, 4).double(), torch.randn(7, 3).double()


def own_operators(graph):
    names = (str(node.target) for node in graph.graph.nodes)
    return {name.split(".")[1].split("_")[0] for name in names if name.startswith("blueprint.")}


def test_a_compiled_graph_has_the_kernel_and_the_search():
    model, arguments, found = searching_model(), points(), []

    def backend(graph, inputs):
        found.append(own_operators(graph))
        return graph

    torch.compiler.reset()
    compiled = torch.compile(model, fullgraph=True, backend=backend)
    torch.testing.assert_close(compiled(*arguments), model(*arguments))
    assert found == [{"fused", "nearby"}]


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_graph_has_neither(strict):
    model, other = searching_model(), points()
    exported = torch.export.export(model, points(), strict=strict)
    assert own_operators(exported) == set()
    torch.testing.assert_close(exported.module()(*other), model(*other))


def test_a_tensor_is_listed_under_torch_func():
    seen = []
    torch.func.grad(lambda x: seen.append(as_list(x.long())) or x.sum())(torch.eye(2))
    assert seen == [[[1, 0], [0, 1]]]


def test_a_recurrence_says_which_torch_exports_it_for_any_length(monkeypatch):
    model = built(spec([{"update": "gru(x, 4)"}], domain="sequence", symmetry="causal"))
    monkeypatch.setattr(torch, "__version__", TorchVersion("2.7.1"))
    with pytest.raises(NotImplementedError, match=r"takes torch 2\.8 or later"):
        x = torch.randn(2, 5, 4).double()
        torch.export.export(model, (x,), dynamic_shapes=[{1: torch.export.Dim.DYNAMIC}])


def is_beyond_older_torch(node):
    match node:
        case ast.Call(func=ast.Name(id="isinstance"), args=[_, ast.BinOp()]):
            return True
        case ast.Call(func=ast.Attribute(attr="product"), keywords=[ast.keyword(arg="repeat")]):
            return True
        case ast.Call(func=ast.Name(id="next"), args=[_, _]):
            return True
    return isinstance(node, ast.Attribute) and node.attr == "is_exporting"


def test_the_runtime_keeps_to_what_older_torch_can_trace():
    """Write `isinstance(x, (A, B))`, `product(*[x] * n)`, a loop, and `exporting()`."""
    definitions = runtime().definitions.values()
    found = {x.name for x in definitions if any(map(is_beyond_older_torch, ast.walk(x.node)))}
    assert found <= {"exporting", "traced_for_export", "cpu_features", "c_command"}
    assert "exporting" in found
