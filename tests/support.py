"""What tests of every part need."""

from pathlib import Path
from textwrap import dedent

import pytest
import torch

import blueprint

ROOT = Path(__file__).parent.parent
SPECS = ROOT / "specs"
BACKENDS = ("reference", "torch", "native")


def spec(layers, inputs=None, outputs=None, domain="graph", symmetry="permutation", **keys):
    """A spec as a dict, with `x: scalar(4)` in and `h: scalar(4)` out unless said otherwise."""
    return {
        "domain": domain,
        "symmetry": symmetry,
        **keys,
        "inputs": {"x": "scalar(4)"} if inputs is None else inputs,
        "layers": layers,
        "outputs": outputs or {"h": "scalar(4)"},
    }


def from_text(text):
    return blueprint.Spec.from_yaml(dedent(text).lstrip("\n"))


def redraw(model, seed=0, scale=0.5):
    """New values for every parameter and buffer, so that no zero or one hides a fault."""
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for name, tensor in model.state_dict().items():
            if tensor.is_floating_point():
                options = {"generator": generator, "dtype": tensor.dtype, "device": "cpu"}
                drawn = scale * torch.randn(tensor.shape, **options)
                tensor.copy_(drawn.abs() + 0.5 if name.endswith("running_var") else drawn)
    return model


def ready_to_compare(model, scale=0.5):
    """In float64 and eval mode, with redrawn weights that are the same on every back end."""
    # The inputs of tests are small, but should take the routes of large ones.
    limits = ("COST_OF_LOOKING", "LEAST_FOR_A_LABEL", "LEAST_NORMED", "LEAST_SAVED_IN_TRAINING")
    type(model).forward.__globals__.update(dict.fromkeys(limits, 0))
    return redraw(model.double(), scale=scale).eval()


def built(spec, backend="torch", scale=0.5, **options):
    return ready_to_compare(blueprint.build(spec, backend=backend, **options), scale)


def with_products_in_c(model):
    """Those of attention and convolutions too, whatever the BLAS and however few the rows."""
    names = type(model).forward.__globals__
    if "blas_is_narrow" in names:
        names.update(blas_is_narrow=lambda: True, LEAST_MULTIPLICATIONS=0, LEAST_ROWS_IN_C=0)
    if "pays_in_c" in names:
        names.update(pays_in_c=lambda q, v: True)
    if "LEAST_GAIN" in names:
        names.update(LEAST_GAIN=0)
    return model


def errors(spec, **options):
    with pytest.raises(blueprint.SpecError) as caught:
        blueprint.check(spec, **options)
    return [x for x in caught.value.diagnostics if x.severity == "error"]


def on_device(arguments, device):
    return {key: x.to(device) if torch.is_tensor(x) else x for key, x in arguments.items()}


def as_tuple(outputs):
    return tuple(outputs) if isinstance(outputs, tuple) else (outputs,)


def derivatives(model, arguments, second=False):
    """The outputs, then the gradients of a loss (and of its gradient's length), in order."""
    arguments = {
        name: x.detach().clone().requires_grad_()
        if isinstance(x, torch.Tensor) and x.is_floating_point()
        else x
        for name, x in arguments.items()
    }
    leaves = [x for x in arguments.values() if isinstance(x, torch.Tensor) and x.requires_grad]
    leaves += [x for _, x in sorted(model.named_parameters())]
    outputs = as_tuple(model(**arguments))
    loss = sum((x * x.sin()).sum() for x in outputs)
    if not loss.requires_grad:
        return [*outputs, *map(torch.zeros_like, leaves * (1 + second))]
    results = [*outputs]
    first = torch.autograd.grad(loss, leaves, create_graph=second, materialize_grads=True)
    results += first
    if second:
        length = sum(x.square().sum() for x in first)
        results += torch.autograd.grad(length, leaves, materialize_grads=True)
    return results


def assert_backends_agree(spec, arguments, second=True, backends=BACKENDS[1:], **options):
    expected = derivatives(built(spec, "reference", **options), arguments, second)
    for backend in backends:
        found = derivatives(model := built(spec, backend, **options), arguments, second)
        if "_chain" in type(model).forward.__globals__:  # it runs only without gradients
            with torch.no_grad():
                chained = as_tuple(model(**arguments))
            torch.testing.assert_close(chained, tuple(found[: len(chained)]))
        for one, other in zip(found, expected, strict=True):
            scale = float(other.detach().abs().max()) if other.numel() else 0
            torch.testing.assert_close(one, other, rtol=1e-8, atol=1e-9 * (1 + scale))
