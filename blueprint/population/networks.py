"""Specs sized to fit the data, and their training."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from sklearn.utils import check_random_state
from torch import Tensor, nn

from blueprint.api import build_report, check
from blueprint.compiler import Backend
from blueprint.domains.graph import Graph
from blueprint.frontend.spec import Spec, SpecLike, as_spec
from blueprint.frontend.syntax.parser import parse_declaration
from blueprint.frontend.syntax.tree import Name, as_call
from blueprint.ir import ops
from blueprint.ir.declarations import Field
from blueprint.resources import shipped_folder


def shipped(name: str) -> Spec:
    file = shipped_folder("specs") / f"{name}.yaml"
    return Spec.from_yaml(file.read_text("utf-8"), file.name)


@contextmanager
def seeded(random_state: Any) -> Iterator[None]:
    """Training that repeats exactly, and leaves the caller's random numbers alone."""
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(check_random_state(random_state).randint(2**31 - 1))
        yield


def _described(fields: tuple[Field, ...]) -> str:
    return ", ".join(f"`{x.name}: {x}`" for x in fields)


def _width_param(spec: Spec, key: str, field: Field) -> str | None:
    """The param in `scalar(param)`, whatever it is called."""
    call = as_call(parse_declaration(spec.located()[1].values[key, field.name]).subject)
    count = call.args[0] if call and call.args else None
    return count.name if isinstance(count, Name) else None


class Network(nn.Module):
    """A graph spec with one input of node features and at most one of edge weights.

    `widths` has the wanted outputs' names and widths. A spec's only output may have any name.
    """

    def __init__(
        self,
        spec: SpecLike,
        params: Mapping[str, Any] | None,
        features: int,
        widths: Mapping[str, int],
        backend: Backend = "auto",
    ) -> None:
        super().__init__()
        spec, params = as_spec(spec), dict(params or {})
        signature = check(spec, params).signature
        inputs, outputs = signature.inputs, signature.outputs
        nodes = [x for x in inputs if (x.kind, x.per) == ("scalar", "node") and x.count]
        edges = [x for x in inputs if (x.kind, x.per, x.count or 1) == ("scalar", "edges", 1)]
        if not isinstance(signature.domain, Graph):
            raise ValueError(f"the spec's domain must be graph, not {signature.domain.name}")
        if len(nodes) != 1 or len(edges) > 1 or len(nodes) + len(edges) < len(inputs):
            raise ValueError(
                "the spec's inputs must be one `scalar(features)` and at most one "
                f"`scalar per edge`, but are {_described(inputs)}"
            )
        sized = [("inputs", nodes[0], features)]
        for name, width in widths.items():
            found = [x for x in outputs if x.name == name or len(outputs) == len(widths) == 1]
            if not found or (found[0].kind, found[0].per) != ("scalar", "node"):
                raise ValueError(
                    f"the spec needs an output `{name}: scalar({width})`, per node, "
                    f"but has {_described(outputs)}"
                )
            sized.append(("outputs", found[0], width))
        for key, field, width in sized:
            if param := _width_param(spec, key, field):
                params.setdefault(param, width)
        report = check(spec, params)
        for key, field, width in sized:
            count = next(x.count for x in getattr(report.signature, key) if x.name == field.name)
            if count != width:
                raise ValueError(
                    f"the spec's `{field.name}` has width {count or 1}, but the data needs "
                    f"{width}: write its width as a param, and leave that unset"
                )
        self.model = build_report(report, backend).float()
        self.features, self.weights = nodes[0], edges[0] if edges else None
        self.outputs = [field.name for _, field, _ in sized[1:]]
        self.has_edges = any(x.name == "edge_index" for x in report.program.arguments)
        self.normalised = report.program.outputs[self.outputs[0]].args[0].op == ops.Softmax()

    def forward(
        self, x: Tensor, edge_index: Tensor | None = None, edge_weight: Tensor | None = None
    ) -> list[Tensor]:
        arguments: dict[str, Any] = {self.features.name: x}
        if self.has_edges:
            arguments["edge_index"] = edge_index
        if self.weights and edge_weight is not None:
            arguments[self.weights.name] = (
                edge_weight[:, None] if self.weights.count else edge_weight
            )
        result = self.model(**arguments)
        return (
            [result] if isinstance(result, Tensor) else [getattr(result, x) for x in self.outputs]
        )

    def logits(self, *inputs: Tensor) -> Tensor:
        """The first output, with a last `softmax` undone."""
        scores = self(*inputs)[0]
        return scores.clamp(min=1e-30).log() if self.normalised else scores


def descend(optimiser: torch.optim.Optimizer, loss: Tensor) -> float:
    if not loss.isfinite():
        raise ValueError("the loss is not finite: lower `learning_rate`, or scale the features")
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    return loss.item()
