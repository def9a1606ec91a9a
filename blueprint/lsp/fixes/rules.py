"""What a rule is given, and what it proposes."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from blueprint.frontend.diagnostics import Diagnostic, Refusal, Source, Span
from blueprint.frontend.spec import Layer
from blueprint.frontend.spec.reader import KeyPath
from blueprint.frontend.syntax.parser import parse_formula
from blueprint.frontend.syntax.text import Text
from blueprint.frontend.syntax.tree import Apply, Expr, Operation, Slice, operands_of, terms_in
from blueprint.lsp.drafts import Draft, Extent, extent
from blueprint.lsp.edits import Edit
from blueprint.lsp.places import Place, owner_of, place_at


@dataclass(frozen=True)
class Fix:
    title: str
    edits: tuple[Edit, ...]

    @classmethod
    def of(cls, title: str, *edits: Edit | None) -> Fix:
        """If one of its edits can't be made, it has none, and is not offered."""
        made = tuple(filter(None, edits))
        return cls(title, made if len(made) == len(edits) else ())


def parsed(formula: str) -> Expr | None:
    with suppress(Refusal):
        return parse_formula(Text(formula, Span(Source("", formula), 0, len(formula))))
    return None


def _pointed_at(term: Expr) -> Span:
    if isinstance(term, Apply):
        return term.function.span
    return term.symbol_span if isinstance(term, Operation) else term.span


@dataclass(frozen=True)
class Fault:
    """A diagnostic, in the draft that has it."""

    draft: Draft
    diagnostic: Diagnostic

    @property
    def extent(self) -> Extent:
        return extent(self.diagnostic.place)

    @property
    def is_here(self) -> bool:
        """Whether the term at fault lies in this file, and not in one that it uses."""
        return self.diagnostic.place == self.diagnostic.span

    def text(self, term: Expr | None = None) -> str:
        return self.draft.text[slice(*(extent(term.span) if term else self.extent))]

    @cached_property
    def place(self) -> Place | None:
        return place_at(self.draft, self.extent[0])

    @property
    def layer(self) -> KeyPath | None:
        """The path of the layer that the fault lies in, or is about."""
        values = self.draft.document.values.items()
        whole = next((path for path, x in values if extent(x.span) == self.extent), ())
        model, path = owner_of(self.place.path if self.place else whole, self.draft.is_library)
        return path if model is Layer else None

    def terms_under(self, path: KeyPath) -> list[Expr]:
        """Of the formula at this path. The first is all of it."""
        if text := self.draft.document.values.get(path):
            with suppress(Refusal):
                return list(terms_in(parse_formula(text)))
        return []

    @cached_property
    def terms(self) -> list[Expr]:
        """Of the formula that the fault lies in."""
        if self.place is None or self.place.is_key or not self.is_here:
            return []
        return self.terms_under(self.place.path)

    @cached_property
    def term(self) -> Expr | None:
        for term in self.terms:
            if self.extent in (extent(_pointed_at(term)), extent(term.span)):
                return term
        is_whole = self.place is not None and self.extent == extent(self.place.span)
        return self.terms[0] if self.terms and is_whole else None

    @property
    def call(self) -> Apply | None:
        return self.term if isinstance(self.term, Apply) else None

    def replaced(self, term: Expr, formula: str) -> Edit:
        """With brackets, where the formula would otherwise join the operators around it."""
        start, end = extent(term.span)
        is_operand = any(
            isinstance(x, Operation | Slice) and term in operands_of(x) for x in self.terms
        )
        before, after = self.draft.text[:start].rstrip(), self.draft.text[end:].lstrip()
        is_enclosed = before.endswith(("(", ",")) and after.startswith((")", ","))
        if (inner := parsed(formula)) and inner.span.text != formula:
            formula = inner.span.text  # without the brackets around all of it
        if isinstance(inner, Operation) and is_operand and not is_enclosed:
            formula = f"({formula})"
        return Edit(start, end, formula)


Rule = Callable[[Fault, re.Match[str]], Iterable[Fix]]


class Rules(list[tuple[re.Pattern[str], Rule]]):
    def reading(self, *phrases: str) -> Callable[[Rule], Rule]:
        """Registers a rule for the help lines that match one of these patterns."""

        def register(rule: Rule) -> Rule:
            self.extend((re.compile(phrase), rule) for phrase in phrases)
            return rule

        return register
