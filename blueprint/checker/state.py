"""What the checker knows as it goes from layer to layer."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from blueprint import limits
from blueprint.checker.faults import Faults
from blueprint.checker.signature import Signature
from blueprint.checker.weights import Weights
from blueprint.domains.base import Coarsening
from blueprint.frontend.diagnostics import Refusal, Span
from blueprint.frontend.spec.reader import KeyPath
from blueprint.frontend.syntax.parser import parse_formula
from blueprint.frontend.syntax.tree import Expr
from blueprint.ir import ops
from blueprint.ir.graph import Value
from blueprint.ir.loops import Scopes
from blueprint.ir.program import Stage
from blueprint.ir.rewrite import merging_key

Fields = dict[str, Value | None]  # None: its formula was refused


@dataclass(frozen=True)
class Note:
    """A remark on one term, such as the form that a learned layer took."""

    span: Span
    text: str

    def to_dict(self) -> dict[str, Any]:
        return {"line": self.span.line, "text": self.text}


@dataclass
class Level:
    """One scale of the domain."""

    nodes: Value
    fields: Fields
    edge_sets: dict[str, Value] = field(default_factory=dict)
    finer: Level | None = None
    coarsening: Coarsening | None = None

    def edge_set(self, name: str) -> Value:
        if name not in self.edge_sets and self.finer and self.coarsening:
            self.edge_sets[name] = self.coarsening.coarse_edges(self.finer.edge_set(name))
        return self.edge_sets[name]


class State:
    def __init__(self, signature: Signature) -> None:
        self.signature, self.domain = signature, signature.domain
        self.document = signature.document
        self.faults = Faults()
        self.weights = Weights(
            " ".join(x.value for p, x in self.document.values.items() if p[:1] == ("layers",))
        )
        layout = self.domain.layout
        self.level = Level(layout.nodes, {}, layout.edge_sets)
        self.lost = False  # a change of scale was refused, so the fields in reach are unknown
        self.stages: list[Stage] = []
        self.labels: dict[Value, str] = {}
        self.notes: dict[Note, None] = {}
        self.definitions: dict[tuple[str, Span], list[Value]] = {}  # one value for each round
        self.read_by_refused: list[Value] = []
        self.switched_off: list[Value] = []  # branches that a constant rules out, and their names
        self.terms: dict[Span, Value] = {}
        self.uses: dict[Span, Span] = {}
        self.scopes = Scopes()
        self._defined_at: dict[tuple[str, Value | None], Span] = {
            (name, None): self.document.key_span(("params", name)) for name in signature.params
        }
        self._formulas: dict[KeyPath, Expr] = {}
        self._sites: dict[Any, Value] = {}
        self._operations = 0

    def define(self, name: str, span: Span, value: Value | None) -> None:
        if value is None:
            return
        self._defined_at[name, value] = span
        if not isinstance(value.op, ops.Literal):
            self.labels.setdefault(value, name)
            self.definitions.setdefault((name, span), []).append(value)

    def note_use(self, span: Span, name: str, value: Value | None) -> None:
        """A param has no value."""
        if definition := self._defined_at.get((name, value)):
            self.uses[span] = definition

    def parsed(self, path: KeyPath) -> Expr:
        if path not in self._formulas:
            self._formulas[path] = parse_formula(self.document.values[path])
        return self._formulas[path]

    def site(self, value: Value) -> Value:
        return self._sites.setdefault(merging_key(value), value)

    def count_operation(self) -> None:
        self._operations += 1
        if self._operations > limits.OPERATIONS:
            message = f"with repeats unrolled, a spec may have {limits.OPERATIONS:,} terms"
            raise Refusal(message, kind="limit")
