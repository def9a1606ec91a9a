"""A whole model: what it takes, the values that it returns, and what the spec calls them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from blueprint.frontend.diagnostics import Span
from blueprint.ir.declarations import Argument, Module, ModulePath, Supplied
from blueprint.ir.graph import Function, Value, walk
from blueprint.ir.origins import Call


@dataclass(frozen=True, eq=False)
class Fallback:
    """Values that read the weights of `layers`, and what stands in if one of those isn't plain.

    `function` takes `inputs` to the same `results`, and calls every layer.
    """

    layers: tuple[Value, ...]
    values: tuple[Value, ...]
    inputs: tuple[Value, ...]
    results: tuple[Value, ...]
    function: Function


@dataclass(frozen=True)
class Stage:
    """One layer, in one round of any `repeat` around it."""

    name: str  # such as "Layer 2.1"
    rounds: tuple[tuple[Call, int], ...]  # each with how many rounds there are
    span: Span
    formulas: tuple[tuple[str, str], ...]  # each after its key, such as `update h`
    assigned: Mapping[str, Value]  # as checked: rewrites leave these alone

    @property
    def title(self) -> str:
        rounds = (f"round {call.number + 1} of {count}" for call, count in self.rounds)
        return ", ".join([self.name, *rounds])


@dataclass(frozen=True)
class Program:
    name: str
    description: str
    arguments: tuple[Argument, ...]
    outputs: Mapping[str, Value]
    stages: tuple[Stage, ...]  # stage n of an origin is stages[n - 1]
    labels: Mapping[Value, str]  # the spec's names for values
    modules: Mapping[ModulePath, Module] = field(default_factory=dict)  # in the spec's order
    unnamed: Mapping[ModulePath, str] = field(default_factory=dict)  # each numbered name's call
    switched_off: tuple[str, ...] = ()  # the layers of branches that a constant rules out
    traced: Mapping[Value, Value] = field(default_factory=dict)  # what earlier values have become
    fallbacks: tuple[Fallback, ...] = ()
    supplied: tuple[Supplied, ...] = ()
    calls_every_layer: bool = False  # so no pass may read a layer's weights in place of its call

    @cached_property
    def values(self) -> list[Value]:
        """Everything that an output depends on, each after its arguments."""
        return walk(self.outputs.values())

    @property
    def grad_fields(self) -> set[Value]:
        """What each `grad` differentiates by. No rewrite may open a path around one of these."""
        return {x.args[1] for x in self.values if x.op.differentiates}
