"""A finite group's `linear` in C, against the reference back end."""

import copy
import math

import pytest
import torch

import blueprint
from tests.support import assert_backends_agree, built, derivatives, spec

COS, SIN = math.cos(2 * math.pi / 5), math.sin(2 * math.pi / 5)
GROUPS = {
    "S2": ([[2, 1]], 2),
    "C3": ([[2, 3, 1]], 3),
    "S3": ([[2, 1, 3], [2, 3, 1]], 3),
    "signs": ([[2, -1]], 2),
    "D5": ([[[COS, -SIN], [SIN, COS]], [[1, 0], [0, -1]]], 2),
}


def model_of(group, formula, result="own(3)"):
    written = spec([{"update": formula}], {"x": "own(5)"}, {"h": result}, symmetry="G")
    return written | {"groups": {"G": {"own": GROUPS[group][0]}}}


def rows(group, count):
    return {"x": torch.randn(count, 5, GROUPS[group][1]).double()}


def kernels_of(model):
    known = model.forward.__globals__["_group_products"].kernels
    return [x for own in known.values() for x in own.values() if x]


@pytest.mark.parametrize("group", GROUPS)
@pytest.mark.parametrize(("width", "count"), [(3, 7), (19, 1), (32, 500)])
def test_it_agrees_to_the_second_derivative(group, width, count):
    written = model_of(group, f"mlp(x, regular({width}), regular({width + 1}), own(3), act=tanh)")
    for second in (False, True):
        assert_backends_agree(written, rows(group, count), second, ["native"], scale=0.1)
    model = built(written, "native")
    model(**rows(group, count))
    assert max(len(x.own_tables[0]) > 9 for x in kernels_of(model)) == (width > 3)  # spaces


@pytest.mark.parametrize("bias", ["true", "false"])
def test_scalars_on_either_side(bias):
    inner = f"relu(linear(x, regular(4), bias={bias}))"
    formula = f"linear(linear({inner}, scalar(9), bias={bias}), regular(2), bias={bias})"
    assert_backends_agree(model_of("S3", formula, "regular(2)"), rows("S3", 60), False, ["native"])


@pytest.mark.parametrize("frozen", ["weight", "bias"])
def test_frozen_weights_and_float32(frozen):
    written, found = model_of("C3", "mlp(x, regular(24), regular(24), own(3))"), []
    x = rows("C3", 1000)["x"].float()
    for backend in ("native", "reference"):
        model = built(written, backend, 0.1).float()
        for name, weight in model.named_parameters():
            weight.requires_grad_(not name.endswith(frozen))
        model(x).square().mean().backward()
        found.append([weight.grad for weight in model.parameters()])
        assert model(x[:0]).shape == (0, 3, 3)
    torch.testing.assert_close(*found, rtol=1e-4, atol=1e-5)


def test_the_bits_depend_on_no_thread_count_and_a_hook_is_called():
    written = model_of("S2", "linear(relu(linear(x, regular(64))), regular(64))", "regular(64)")
    model, arguments, threads = built(written, "native"), rows("S2", 900), torch.get_num_threads()
    found = []
    for count in (1, 3, threads):
        torch.set_num_threads(count)
        found.append(derivatives(model, arguments))
    torch.testing.assert_close(found[0], found[1], rtol=0, atol=0)
    hooked = copy.deepcopy(model)
    hooked.linear2.register_forward_hook(lambda layer, given, result: -result)
    torch.testing.assert_close(hooked(**arguments), -found[0][0])


def test_a_wide_layer_stays_with_blas():
    written = model_of("S2", "linear(linear(x, regular(400)), regular(400))", "regular(400)")
    assert blueprint.emit(written, backend="native").count("_group_products.linear(") == 1
