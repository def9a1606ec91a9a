"""Edge masks for PyTorch Geometric's explainers, on the models that `build` returns.

An explainer looks through `model.modules()` for `MessagePassing` layers, and leaves its mask on
each. A compiled model has none. So it shows an explainer, and no one else, a stand-in for each of
its edge sets. While a stand-in holds a mask, the model runs a second compilation of its spec, which
shares its layers and multiplies each message by the mask.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from types import FrameType
from typing import Any

import torch
from torch import nn

from blueprint.passes.edge_masks import MASKS

_STAND_INS = "_edge_masks"


@dataclass
class Masking:
    """`relations` has the argument of each edge set, with its key in a `HeteroData` or ""."""

    relations: Mapping[str, str]
    supplied: tuple[str, ...]
    make_source: Callable[[], str]

    @cached_property
    def source(self) -> str:
        return self.make_source()


@cache
def _stand_in_class() -> Any:
    from torch_geometric.nn import MessagePassing

    class StandIn(MessagePassing):
        on_change: Callable[[], None] | None = None

        def __setattr__(self, name: str, value: Any) -> None:
            if name != "_edge_mask":
                return super().__setattr__(name, value)
            self.__dict__[name] = value  # an explainer's mask is no parameter of the model's
            if self.on_change:
                self.on_change()

    return StandIn


def _is_asked_by_an_explainer() -> bool:
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code.co_name in ("modules", "named_modules"):
        frame = frame.f_back
    name = frame.f_globals.get("__name__", "") if frame else ""
    return name.startswith("torch_geometric.explain")


class _StandIns:
    def __init__(self, model: nn.Module, masking: Masking, twin_class: Any) -> None:
        self.model, self.masking = model, masking
        with torch.device("meta"):
            self.twin = twin_class(**{name: getattr(model, name) for name in masking.supplied})
        self.layers = {name: _stand_in_class()() for name in masking.relations}
        for layer in self.layers.values():
            layer.on_change = self.switch

    def __reduce__(self) -> Any:
        return type(None), ()  # a copy of the model makes its own

    def modules(self) -> Iterator[nn.Module]:
        keyed = {key: self.layers[name] for name, key in self.masking.relations.items() if key}
        yield from [nn.ModuleDict(keyed), *self.layers.values()]

    def switch(self) -> None:
        if any(layer._edge_mask is not None for layer in self.layers.values()):
            self.model.__dict__["forward"] = self.forward
        elif self.model.__dict__.get("forward") == self.forward:
            del self.model.__dict__["forward"]

    def forward(self, *args: Any, **keywords: Any) -> Any:
        masks = {
            name: layer._edge_mask.sigmoid() if layer._apply_sigmoid else layer._edge_mask
            for name, layer in self.layers.items()
            if layer._edge_mask is not None
        }
        shared = ("_modules", "_buffers", "training")
        self.twin.__dict__.update({name: self.model.__dict__[name] for name in shared})
        return self.twin.forward(*args, **keywords, **{MASKS: masks})


def show_to_explainers(cls: Any, masking: Masking, load: Callable[[str], Any]) -> None:
    """`load` turns source into a module."""

    def named_modules(self: nn.Module, *args: Any, **keywords: Any) -> Iterator[Any]:
        yield from nn.Module.named_modules(self, *args, **keywords)
        if torch.compiler.is_compiling() or not _is_asked_by_an_explainer():
            return
        if self.__dict__.get(_STAND_INS) is None:
            twin_class = getattr(load(masking.source), cls.__name__)
            self.__dict__[_STAND_INS] = _StandIns(self, masking, twin_class)
        yield from ((_STAND_INS, layer) for layer in self.__dict__[_STAND_INS].modules())

    cls._masking, cls.named_modules = masking, named_modules
