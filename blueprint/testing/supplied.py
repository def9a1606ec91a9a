"""The modules that a spec's caller supplies: private copies, stand-ins, and the test of each."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch import Tensor, nn

from blueprint.checker.signature import Signature, read_signature
from blueprint.ir.declarations import Field, Supplied
from blueprint.runtime.core.supplied import supplied_module
from blueprint.testing.checks import Check
from blueprint.testing.choices import Choices
from blueprint.testing.setting import world_for
from blueprint.testing.subjects import Foreign, private_copy
from blueprint.testing.weights import Weights
from blueprint.testing.worlds.base import Case, Element, World, brief
from blueprint.testing.worlds.sample import Sample

Modules = Mapping[str, Callable[..., Any]]


def _stand_in(declared: Supplied) -> nn.Module:
    return nn.Sequential(nn.Linear(declared.inputs, declared.outputs), nn.Tanh()).double()


def stand_ins(signature: Signature, given: Modules) -> Modules:
    return {x.name: _stand_in(x) for x in signature.supplied if x.name not in given}


def private_copies(given: Modules) -> Modules:
    """In float64 and eval mode. A function can't be copied."""
    return {
        name: private_copy(x).cpu().double().eval()
        if isinstance(x, nn.Module)
        else supplied_module(x, name)
        for name, x in given.items()
    }


@dataclass(frozen=True)
class SomeRows(Element):
    rows: Tensor
    rounds = False

    def move(self, field: Field, x: Tensor) -> Tensor:
        return x[self.rows]

    def act(self, sample: Sample) -> Sample:
        return super().act(sample).resized("node", len(self.rows))

    def __str__(self) -> str:
        return f"give it only the rows {brief(self.rows)}"


def _some_rows(world: World, needs_positive: bool, choices: Choices) -> Case:
    if needs_positive:
        choices.positive = {"x"}
    count = world.node_count(choices)
    sample = Sample((count,), world.features(choices, {"node": (count,)}))
    kept = max(1, count // 2) if choices.style.nodes else choices.integer(1, count)
    return sample, SomeRows(choices.shuffled(count)[:kept])


def rows_check_name(declared: Supplied) -> str:
    return f"{declared.name} treats each row alone"


def rows_check(declared: Supplied, module: Callable[..., Any]) -> tuple[World, Foreign, Check]:
    """The module is a model of its own, whose rows must come out the same in any company."""
    fields = {
        "inputs": {"x": f"scalar({declared.inputs})"},
        "outputs": {"y": f"scalar({declared.outputs})"},
    }
    signature = read_signature({"domain": "graph", "symmetry": "none", **fields})
    world, subject = world_for(signature, None, large=True), Foreign(signature, module)
    subject.positional, subject.by_name = ["x"], []
    try:
        (y,) = subject({"x": Choices.seeded(0).normal(32, declared.inputs)})
    except Exception as error:
        wanted = f"a tensor of [32, {declared.inputs}]"
        raise ValueError(f"the module {declared.name} fails on {wanted}: {error}") from error
    subject.weights = Weights(subject.module, every_buffer=False)
    draw = partial(_some_rows, world, not y.isfinite().all())
    return world, subject, Check(rows_check_name(declared), draw, is_claim=True)
