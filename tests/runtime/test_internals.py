"""Each private part of torch that the runtime uses still means what the runtime takes it to."""

import ast
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.autograd import forward_ad
from torch.utils.flop_counter import FlopCounterMode

from blueprint.runtime.core import internals
from tests.versions import needs_scan

RUNTIME = Path(internals.__file__).parent.parent
DOCUMENTED = {"_check", "_indices"}
MODULE_TABLES = {"_parameters", "_modules"}  # torch's own containers are subclassed through these
NOT_OF_TORCH = {"_layouts", "_slice_dict", "_inc_dict", "_global_store"}  # ours, and PyG's


def private_names(source):
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute):
            names.append(node.attr)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            paths = [getattr(node, "module", None) or "", *(x.name for x in node.names)]
            names += ".".join(paths).split(".")
        elif isinstance(node, ast.Call) and getattr(node.func, "id", "") == "getattr":
            names.append(str(getattr(node.args[1], "value", "")))
    found = {x for x in names if x.startswith("_") and not x.endswith("__")}
    return found - DOCUMENTED - MODULE_TABLES - NOT_OF_TORCH


def test_no_other_file_of_the_runtime_uses_a_private_name():
    found = {x.name: private_names(x.read_text("utf-8")) for x in RUNTIME.rglob("*.py")}
    assert [name for name, names in found.items() if names] == ["internals.py"], found
    assert private_names("from torch._a import b\ngetattr(b, '_c')._d") == {"_a", "_c", "_d"}


def test_assert_later():
    internals.assert_later(torch.tensor(True), "it holds")
    with pytest.raises(RuntimeError, match="it fails"):
        internals.assert_later(torch.tensor(False), "it fails")


@pytest.mark.parametrize("transform", [torch.func.grad, torch.func.vmap, torch.func.jacfwd])
def test_in_torch_func(transform):
    seen = []
    transform(lambda x: seen.append(internals.in_torch_func()) or x.sum())(torch.ones(2))
    assert seen == [True]
    assert not internals.in_torch_func()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_in_jit_trace():
    seen = []
    torch.jit.trace(
        lambda x: seen.append(internals.in_jit_trace()) or x, torch.ones(1), check_trace=False
    )
    assert seen == [True]
    assert not internals.in_jit_trace()


def test_in_forward_mode():
    with forward_ad.dual_level():
        assert internals.in_forward_mode()
    assert not internals.in_forward_mode()


def test_a_gradient_batch_is_recognised_and_has_no_storage():
    x, seen = torch.ones(2, requires_grad=True), []
    y = x * 2
    y.register_hook(
        lambda grad: seen.append((internals.is_gradient_batch(grad), internals.has_storage(grad)))
    )
    torch.autograd.grad(y, x, torch.eye(2), retain_graph=True, is_grads_batched=True)
    torch.autograd.grad(y, x, torch.ones(2))
    assert seen == [(True, False), (False, True)]


def test_count_dispatch_modes():
    with FlopCounterMode(display=False):
        assert internals.count_dispatch_modes() == 1
    assert internals.count_dispatch_modes() == 0


def test_is_lazy_zero():
    x = torch.ones(2, requires_grad=True)
    (lazy,) = torch.autograd.grad(x.sgn().sum(), x)
    assert internals.is_lazy_zero(lazy)
    assert not internals.is_lazy_zero(lazy.clone())


def test_assume_constant_result_marks_a_function_as_torch_does():
    ours = internals.assume_constant_result(lambda: 0)
    assert vars(ours) == vars(torch.compiler.assume_constant_result(lambda: 0)) != {}


@needs_scan
def test_traced_scan_gives_the_results_of_each_step():
    def advance(states, row):
        return [states[0] + row[0]], [states[0] * row[0]]

    (results,) = internals.traced_scan(advance, [torch.ones(1)], [torch.arange(1.0, 4)[:, None]])
    assert results[:, 0].tolist() == [1, 4, 12]


@pytest.mark.parametrize("is_global", [False, True])
@pytest.mark.parametrize("kind", ["forward", "forward_pre", "full_backward", "full_backward_pre"])
def test_has_hooks(kind, is_global):
    layer = nn.Linear(1, 1)
    owner, scope = (nn.modules.module, "module_") if is_global else (layer, "")
    with getattr(owner, f"register_{scope}{kind}_hook")(lambda *_: None):
        assert (internals.have_shared_hooks(), internals.has_own_hooks(layer)) == (
            is_global,
            not is_global,
        )
    assert not (internals.have_shared_hooks() or internals.has_own_hooks(layer))
