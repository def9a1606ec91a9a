"""What the checker knows as it goes from layer to layer."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from blueprint import limits
from blueprint.checker.faults import Faults
from blueprint.checker.frames import Frame
from blueprint.checker.signature import Signature
from blueprint.checker.weights import Numbering, Weights, chosen_names
from blueprint.domains.base import Coarsening
from blueprint.frontend.diagnostics import Refusal, Span
from blueprint.ir import ops
from blueprint.ir.bundles import parts_of
from blueprint.ir.declarations import OWN
from blueprint.ir.graph import Value
from blueprint.ir.loops import Scopes
from blueprint.ir.program import Stage
from blueprint.ir.rewrite import merging_key

Fields = dict[str, Value | None]  # None: its formula was refused


@dataclass(frozen=True)
class Note:
    """A remark on one `term`, such as the form that a learned layer took.

    It is shown at `span`, which for a term in a used file is the call that leads there.
    """

    span: Span
    text: str
    term: Span

    def to_dict(self) -> dict[str, Any]:
        return {"line": self.span.line, "text": self.text}


@dataclass
class Level:
    """One scale of the domain. A definition starts at one of its own, inside its caller's."""

    nodes: Value
    fields: Fields
    edge_sets: dict[str, Value] = field(default_factory=dict)
    finer: Level | None = None
    coarsening: Coarsening | None = None
    caller: Level | None = None

    @property
    def own(self) -> Value:
        """The domain's own set, at this scale."""
        return self.caller.own if self.caller else self.nodes

    def edge_set(self, name: str) -> Value:
        if self.caller:
            return self.caller.edge_set(name)
        if name not in self.edge_sets and self.finer and self.coarsening:
            edges = self.finer.edge_set(name)
            ends = {edges.relation.source.node_set.kind, edges.relation.target.node_set.kind}
            if "own" in ends and len(ends) > 1:
                raise Refusal(f"`{name}` joins the finer nodes", "read it after `unpool`")
            self.edge_sets[name] = self.coarsening.coarse_edges(edges) if "own" in ends else edges
        return self.edge_sets[name]


class State:
    def __init__(self, signature: Signature, expand: Callable[..., Value]) -> None:
        self.expand = expand  # a call of a definition, whose layers have calls in their turn
        self.signature, self.domain = signature, signature.domain
        self.document = signature.document
        self.faults = Faults()
        self.weights = Weights(signature.supplied)
        formulas = (x.value for p, x in self.document.values.items() if p[:1] == ("layers",))
        numbering = Numbering([*chosen_names(formulas), *(x.name for x in signature.supplied)])
        self.frame = Frame(signature.file, signature.params, numbering)
        layout = self.domain.layout
        self.level = Level(layout.nodes, {}, layout.edge_sets)
        self.lost = False  # a change of scale was refused, so the fields in reach are unknown
        self.stages: list[Stage] = []
        self.labels: dict[Value, str] = {}
        self.notes: dict[Note, None] = {}
        self.definitions: dict[tuple[str, Span], list[Value]] = {}  # one value for each round
        self.read_by_refused: list[Value] = []
        self.read_through: list[Value] = []  # what a call took apart, and so did read
        self.switched_off: list[Value] = []  # branches that a constant rules out, and their names
        self.terms: dict[Span, Value] = {}
        self.uses: dict[Span, Span] = {}
        self.scopes = Scopes()
        self.layers = 0  # so far, unrolled
        self.depth = 0  # of the term that is being evaluated, with definitions expanded
        self._defined_at: dict[tuple[str, Value | None], Span] = {
            (name, None): self.document.key_span(("params", name)) for name in signature.params
        }
        self._sites: dict[Any, Value] = {}
        self._operations = 0

    def label(self, value: Value, name: str) -> None:
        """Names it for the emitted code. A bundle's parts add their types."""
        for part in parts_of(value):
            self.labels.setdefault(part, f"{name}_{part.rep.name}" if value.rep.parts else name)

    def define(self, name: str, span: Span, value: Value | None) -> None:
        if value is None:
            return
        self._defined_at[name, value] = span
        if isinstance(value.op, ops.Literal):
            return
        self.label(value, name)
        if span.source is self.document.source and not self.weights.is_discarding:
            self.definitions.setdefault((name, span), []).append(value)

    def note_use(self, span: Span, name: str, value: Value | None) -> None:
        """A param has no value."""
        if definition := self._defined_at.get((name, value)):
            self.uses[span] = definition

    def site(self, value: Value) -> Value:
        return self._sites.setdefault(merging_key(value), value)

    def node_set(self, name: str, level: Level) -> Value:
        if name == OWN:
            return level.own
        if parts := self.domain.sets[name].parts:
            return self.site(ops.Union(name)(*(self.node_set(x, level) for x in parts)))
        return self.domain.layout.node_sets[name]

    def require_room(self, terms: int) -> None:
        if self._operations + terms > limits.OPERATIONS:
            message = f"a spec may have {limits.OPERATIONS:,} terms"
            raise Refusal(
                f"{message}, with repeats unrolled and definitions expanded", kind="limit"
            )

    def count_operation(self) -> None:
        self._operations += 1
        self.require_room(0)
