"""Telling a plain layer from one that a user has changed, and calling the second kind."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn

from blueprint.runtime.core.checks import tracing
from blueprint.runtime.core.internals import has_own_hooks, have_shared_hooks, with_pull_back
from blueprint.runtime.core.twins import transformed

ORDINARY_WEIGHTS = frozenset({Tensor, nn.Parameter, type(None)})


def is_unhooked(layer: nn.Module) -> bool:
    """Whether a call would run the `forward` of the layer's class, on ordinary weights, alone."""
    if have_shared_hooks() or has_own_hooks(layer) or "forward" in layer.__dict__:
        return False
    return are_ordinary(layer._parameters.values())


def are_ordinary(weights: Iterable[Any]) -> bool:
    """A trace has its own kinds of tensor."""
    if torch.compiler.is_compiling():
        return True
    return ORDINARY_WEIGHTS.issuperset(map(type, weights)) or tracing()


def layout_of(layer: Any) -> list[Any] | None:
    """A layer's class, its settings, the shapes of its parameters, and the same of its members."""
    if layer is None:
        return None
    settings = {name: getattr(layer, name) for name in getattr(type(layer), "__constants__", ())}
    shapes = {name: getattr(x, "shape", None) for name, x in layer._parameters.items()}
    return [type(layer), settings, shapes, {key: layout_of(x) for key, x in layer._modules.items()}]


def layouts_of(model: nn.Module, *names: str) -> dict[str, Any]:
    """Of these layers, and of all that they hold."""
    layers = (x for name in names for x in model.get_submodule(name).named_modules(prefix=name))
    return {name: layout_of(layer) for name, layer in layers}


def is_as_built(layer: Any, layout: Any, weights: list[Any]) -> bool:
    """It runs for each layer in each call, so it builds nothing. It adds to `weights`."""
    if layout is None or type(layer) is not layout[0]:
        return layer is layout
    _, settings, shapes, members = layout
    state = layer.__dict__
    own, held = state["_parameters"], state["_modules"]
    if len(own) != len(shapes) or len(held) != len(members):
        return False
    if "forward" in state or has_own_hooks(layer):
        return False
    for name in settings:
        if getattr(layer, name) != settings[name]:
            return False
    for name in shapes:
        if name not in own or getattr(own[name], "shape", None) != shapes[name]:
            return False
        weights.append(own[name])
    for key in members:
        if key not in held or not is_as_built(held[key], members[key], weights):
            return False
    return True


def are_plain(model: Any, *names: str) -> bool:
    """Whether these layers are unchanged, so that reading their weights equals calling them."""
    weights: list[Any] = []
    for name in names:
        layer = model
        for key in name.split("."):
            layer = layer._modules[key]
        if not is_as_built(layer, model._layouts.get(name), weights):
            return False
    return not have_shared_hooks() and are_ordinary(weights)


def weight_and_bias(layer: Any) -> tuple[Tensor, Tensor]:
    """A module is slow to find its attributes."""
    own = layer._parameters
    if "weight" in own and "bias" in own:
        return own["weight"], own["bias"]
    return layer.weight, layer.bias


def call_in_groups(layer: Any, x: Tensor, groups: int) -> Tensor:
    """Each group of channels goes through the whole layer, and keeps its own part of the result."""
    results = layer(x.unflatten(-1, (groups, -1))).unflatten(-1, (groups, -1))
    return results.diagonal(dim1=-3, dim2=-2).mT.flatten(-2)


class Recording:
    """One call of a layer, kept so that a derivative can go back through that very call."""

    def __init__(
        self, layer: Any, x: Tensor, call: Callable[..., Tensor] | None = None, label: Any = None
    ) -> None:
        labels = () if label is None else (label,)
        self.layer, self.call = layer, call or (lambda layer, x: layer(x, *labels))
        self.backward: Any = None
        if tracing() or transformed():
            self.result, self.backward = with_pull_back(lambda x: self.call(layer, x), x)
            return
        is_differentiable = torch.is_grad_enabled()
        with torch.inference_mode(False), torch.enable_grad():
            self.input = x.view_as(x) if x.requires_grad else x.clone().requires_grad_()
            self.output = self.call(layer, self.input)
        self.result = self.output if is_differentiable else self.output.detach()

    def pull_back(self, gradient: Tensor) -> Tensor:
        gradient = gradient.to(self.result.dtype)
        if self.backward is not None:
            return self.backward(gradient)[0]
        if callable(getattr(self.layer, "weight", None)):
            # A quantised layer has no derivative, so take that of the matrix that it rounds to.
            matrix = self.layer.weight().dequantize()
            stand_in = Recording(lambda x: x @ matrix.T, self.input, self.call)
            return stand_in.pull_back(gradient)
        if not self.output.requires_grad:
            return torch.zeros_like(self.input)
        again = torch.is_grad_enabled()
        with torch.inference_mode(False):
            return torch.autograd.grad(
                self.output, self.input, gradient.clone(), True, again, materialize_grads=True
            )[0]
