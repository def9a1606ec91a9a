"""What stands at a point of a draft: which key, which word, and inside which call."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import cached_property

from pydantic import BaseModel

from blueprint.frontend.diagnostics import Span
from blueprint.frontend.spec import Body, Layer, Library, Spec
from blueprint.frontend.spec.reader import KeyPath
from blueprint.lsp.drafts import Draft, Extent
from blueprint.lsp.mending import closers, readable

_WORD = re.compile(r"\w+", re.ASCII)
_TOKEN = re.compile(r"(?:(\w+)\s*)?\(|(\w+)\s*=(?!=)|\w+|[\[\]),]", re.ASCII)
_PROBE = "_"


def owner_of(path: KeyPath, is_library: bool) -> tuple[type[BaseModel], KeyPath]:
    """The innermost part of the schema that holds this path, and its own path."""
    model: type[BaseModel] = Library if is_library else Spec
    depth = 0
    if path[:1] == ("define",) and len(path) > 1:
        model, depth = Body, 2
    while path[depth : depth + 1] == ("layers",) and len(path) > depth + 1:
        if not isinstance(path[depth + 1], int):
            break
        model, depth = Layer, depth + 2
    return model, path[:depth]


@dataclass
class OpenCall:
    """A call whose bracket is open. `function` is "" for plain brackets."""

    function: str
    keywords: list[str]  # given so far
    argument: int = 0  # the number of the current one
    keyword: str | None = None  # of the current one


@dataclass(frozen=True)
class Place:
    """`span` is the YAML key or scalar that holds the offset."""

    draft: Draft
    offset: int
    path: KeyPath
    span: Span
    is_key: bool
    lacks_colon: bool = False  # a key that is still being typed

    @property
    def owner(self) -> tuple[type[BaseModel], KeyPath]:
        return owner_of(self.path, self.draft.is_library)

    @property
    def below_owner(self) -> KeyPath:
        return self.path[len(self.owner[1]) :]

    @property
    def key(self) -> str:
        """The key of the schema that this stands under, or "" directly in a mapping of keys."""
        return str(self.below_owner[0]) if self.below_owner else ""

    @property
    def is_new_key(self) -> bool:
        """A key that has no colon yet may be read as a value."""
        line = self.draft.text[: self.word_extent[0]].rpartition("\n")[2]
        return self.lacks_colon and not line.strip(" -") and not self.before

    @cached_property
    def word_extent(self) -> Extent:
        words = _WORD.finditer(self.draft.text, self.span.start, self.span.end)
        touching = (x.span() for x in words if x.start() <= self.offset <= x.end())
        return next(touching, (self.offset, self.offset))

    @property
    def word(self) -> str:
        return self.draft.text[slice(*self.word_extent)]

    @property
    def before(self) -> str:
        """The scalar's text up to the word."""
        return self.draft.text[self.span.start : self.word_extent[0]]

    @property
    def after(self) -> str:
        return self.draft.text[self.word_extent[1] : self.span.end].lstrip()

    @property
    def is_keyword(self) -> bool:
        return self.after.startswith("=") and not self.after.startswith("==")

    @cached_property
    def call(self) -> OpenCall | None:
        """The innermost call that is open at the word. The formula needn't parse."""
        opened: list[OpenCall] = []
        for token in _TOKEN.finditer(self.before):
            if token[0][-1] in "([":
                opened.append(OpenCall(token[1] or "", []))
            elif opened and token[0] in ")]":
                opened.pop()
            elif opened and token[0] == ",":
                opened[-1].argument += 1
                opened[-1].keyword = None
            elif opened and token[2]:
                opened[-1].keywords.append(token[2])
                opened[-1].keyword = token[2]
        return next((x for x in reversed(opened) if x.function), None)


def place_at(draft: Draft, offset: int) -> Place | None:
    """None in a comment, between entries, and on a line that is no YAML."""
    document = draft.document
    for path, span in document.keys.items():
        if span.start <= offset <= span.end:
            return Place(draft, offset, path, span, is_key=True)
    for path, text in document.values.items():
        if text.value and text.span.start <= offset <= text.span.end:
            return Place(draft, offset, path, text.span, is_key=False)
    return None


def place_to_type_at(draft: Draft, offset: int) -> Place | None:
    """The place that a letter typed here would have, in a copy of the draft that has one.

    Its line is finished too, as a value, as a key, or by closing its brackets.
    """
    head, tail = draft.text[:offset] + _PROBE, draft.text[offset:]
    rest, newline, below = tail.partition("\n")
    line = head.rpartition("\n")[2] + rest
    endings = ["", closers(line)] if ":" in line else ["", ":", closers(line)]
    texts = [head + rest + ending + newline + below for ending in dict.fromkeys(endings)]
    readings = []
    for text in texts:
        if document := readable(text, kept_line=head.count("\n")):
            readings.append(document.source.text)
            if document.source.text == text:
                break
    if not readings:
        return None
    fullest = max(readings, key=lambda text: len(text.split()))
    place = place_at(draft.with_text(fullest), offset)
    return replace(place, lacks_colon=":" not in line) if place else None
