"""YAML text to plain data, with a span for every key and value."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from operator import getitem
from pathlib import Path
from typing import Any

import yaml

from blueprint import limits
from blueprint.frontend.diagnostics import Diagnostic, Refusal, Source, Span, SpecError
from blueprint.frontend.syntax.text import Text

KeyPath = tuple[str | int, ...]

_INTEGER = re.compile(r"[-+]?[0-9]{1,18}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]{1,18}(\.[0-9]*)?)([eE][-+]?[0-9]{1,2})?")
_WORDS = {"": None, "~": None} | {
    spelling: value
    for word, value in (("null", None), ("true", True), ("false", False))
    for spelling in (word, word.title(), word.upper())
}
_PROSE = (("name",), ("description",))  # text as typed, even where it looks like a number
_PROPERTIES = re.compile(r"(&\S+\s+)?([|>][^\n]*\n\s*)?")


@dataclass
class Document:
    source: Source
    data: Any = None
    values: dict[KeyPath, Text] = field(default_factory=dict)
    keys: dict[KeyPath, Span] = field(default_factory=dict)
    folder: Path = field(default_factory=Path)  # where the paths under `use` start
    unsaved: dict[Path, str] = field(default_factory=dict)  # an editor's text for used files

    def span(self, path: KeyPath) -> Span:
        """Of the value at this path, or else of the nearest that encloses it."""
        while path and path not in self.values:
            path = path[:-1]
        return self.values[path].span if path in self.values else Span(self.source, 0, 0)

    def data_at(self, path: KeyPath) -> Any:
        return reduce(getitem, path, self.data)

    def key_span(self, path: KeyPath) -> Span:
        return self.keys.get(path) or self.span(path)


class _Loader(yaml.SafeLoader):
    """Composes without resolving scalars, and stops at a tag or at deep nesting."""

    depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()
        if getattr(event, "tag", None) is not None:
            problem = "YAML tags are not allowed in a spec"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
        if self.depth >= limits.YAML_DEPTH:
            raise _too_deep()
        self.depth += 1
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def fetch_flow_collection_start(self, token_class: Any) -> None:
        # The scanner reads ahead of the composer, in time quadratic in the open brackets.
        if self.flow_level >= limits.YAML_DEPTH:
            raise _too_deep()
        super().fetch_flow_collection_start(token_class)


def _too_deep(span: Span | None = None) -> Refusal:
    return Refusal(f"YAML may nest at most {limits.YAML_DEPTH} deep", kind="limit", span=span)


def plain_scalar(text: str) -> Any:
    """Unquoted text as YAML 1.2 reads it. Any other number stays text, for the formula parser."""
    if _INTEGER.fullmatch(text):
        return int(text)
    if _FLOAT.fullmatch(text):
        return float(text)
    return _WORDS.get(text, text)


class _Reader:
    def __init__(self, source: Source) -> None:
        self.document = Document(source)
        self.faults: list[Diagnostic] = []
        self.open: list[yaml.Node] = []
        self.visited = 0

    def span(self, node: yaml.Node) -> Span:
        source, start, end = self.document.source, node.start_mark.index, node.end_mark.index
        if isinstance(node, yaml.ScalarNode) and (
            skip := _PROPERTIES.match(source.text, start, end)
        ):
            start = skip.end()
        return Span(source, start, end)

    def enter(self, node: yaml.Node) -> None:
        self.visited += 1 + (len(node.value) // 20 if isinstance(node, yaml.ScalarNode) else 0)
        if node in self.open:
            raise Refusal("this alias refers to itself", kind="yaml", span=self.span(node))
        if len(self.open) > limits.YAML_DEPTH:
            raise _too_deep(self.span(node))
        if self.visited > limits.YAML_VALUES:
            message = f"with its aliases expanded, a spec may hold {limits.YAML_VALUES:,} values"
            raise Refusal(message, kind="limit", span=self.span(node))
        self.open.append(node)

    def read(self, node: yaml.Node, path: KeyPath) -> Any:
        self.enter(node)
        is_scalar = isinstance(node, yaml.ScalarNode)
        self.document.values[path] = Text(node.value if is_scalar else "", self.span(node))
        data: Any
        if isinstance(node, yaml.ScalarNode):
            data = node.value if node.style else plain_scalar(node.value)
            if path in _PROSE and data is not None:
                data = node.value
        elif self.split_at_comma(node):
            data = None
        elif isinstance(node, yaml.SequenceNode):
            data = [self.read(item, (*path, n)) for n, item in enumerate(node.value)]
        else:
            data = {}
            for name, (key, value) in self.entries(node).items():
                self.document.keys[*path, name] = self.span(key)
                data[name] = self.read(value, (*path, name))
        self.open.pop()
        return data

    def entries(self, node: yaml.Node) -> dict[str, tuple[yaml.Node, yaml.Node]]:
        """A mapping's keys and values, with merge keys (`<<`) resolved."""
        if not isinstance(node, yaml.MappingNode):
            raise Refusal("`<<` merges mappings only", kind="yaml", span=self.span(node))
        merged: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        own: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise Refusal("a key must be a plain name", kind="yaml", span=self.span(key))
            if key.value == "<<":
                for part in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    self.enter(part)
                    self.visited += len(part.value)
                    merged |= {k: v for k, v in self.entries(part).items() if k not in merged}
                    self.open.pop()
            elif key.value in own:
                self.repeated(key, own[key.value][0])
            else:
                own[key.value] = (key, value)
        return merged | own

    def repeated(self, key: yaml.Node, first: yaml.Node) -> None:
        message = f"the key `{key.value}` is repeated (first on line {self.span(first).line})"
        advice = (
            "a new layer starts with `-`; to assign a field twice, use the list form:\n"
            "update:\n  - h: ...\n  - h: ..."
        )
        self.faults.append(Diagnostic("yaml", message, self.span(key), help=advice))

    def split_at_comma(self, node: yaml.Node) -> bool:
        if not getattr(node, "flow_style", False):
            return False
        is_mapping = isinstance(node, yaml.MappingNode)
        for key, item in node.value if is_mapping else ((None, item) for item in node.value):
            if isinstance(key, yaml.ScalarNode) and _is_cut(key):
                message = "inside {...}, YAML splits this key at its comma"
                advice = "use the block form, with each entry on a line of its own"
                self.faults.append(Diagnostic("yaml", message, self.span(key), help=advice))
                return True
            if isinstance(item, yaml.ScalarNode) and _is_cut(item):
                formula = _whole_formula(self.document.source.text[item.start_mark.index :])
                line = f"{self.span(key).text}: {formula}" if key else f"- {formula}"
                brackets = "{...}" if is_mapping else "[...]"
                message = f"inside {brackets}, YAML splits this formula at its comma"
                advice = f"use the block form, with each entry on a line of its own:\n  {line}"
                self.faults.append(Diagnostic("yaml", message, self.span(item), help=advice))
                return True
        return False


def _is_cut(node: yaml.ScalarNode) -> bool:
    return node.style is None and node.value.count("(") > node.value.count(")")


def _whole_formula(text: str) -> str:
    depth = 0
    for place, letter in enumerate(text):
        depth += (letter in "([") - (letter in ")]")
        if letter in "}\n" or depth < 0 or (letter == "," and depth == 0):
            return text[:place].strip()
    return text


def _lacks_space(text: str, key: yaml.Mark | None) -> bool:
    return key is not None and re.match(r"\w+:\S", text[key.index :]) is not None


def _yaml_fault(source: Source, error: yaml.YAMLError) -> Diagnostic:
    if isinstance(error, yaml.reader.ReaderError):
        span = Span(source, error.position, error.position + 1)
        message = f"the control character U+{error.character:04X} can't stand in YAML"
        return Diagnostic("yaml", message, span, help="save the file as UTF-8 text")
    assert isinstance(error, yaml.MarkedYAMLError)
    mark = error.problem_mark or error.context_mark
    place = min(mark.index if mark else 0, len(source.text.rstrip()))
    message = ", ".join(part for part in (error.context, error.problem) if part)
    found = source.text[place : place + 1]
    advice = "check the indentation here and on the line above"
    if (pasted := source.text.find(":\xa0", 0, place + 2)) >= 0:
        place, advice = pasted + 1, "this is a no-break space: type a plain one"
    elif source.text.lstrip().startswith("```") or found == "`":
        advice = "leave out the ``` lines, which are Markdown"
    elif found == "\t":
        advice = "YAML takes spaces, not tabs"
    elif "simple key" in message and _lacks_space(source.text, error.context_mark):
        advice = "put a space after the key's colon"
    elif found == ":" and re.fullmatch(r" +\w+", source.text[:place].rpartition("\n")[2]):
        advice = "this key is indented further than the one above it, which already has a value"
    elif found in ("[", ":"):
        advice = "give each key a line of its own, and quote a formula that holds `: ` or `[`"
    elif "tags" in message or "document" in message or "alias" in message:
        advice = ""
    return Diagnostic("yaml", message, Span(source, place, place + 1), help=advice)


@lru_cache(maxsize=32)
def _composed(text: str) -> yaml.Node | None:
    """Remembered, since a spec and its libraries are read again by each build and each check."""
    return yaml.compose(text, _Loader)


def read_yaml(text: str, name: str) -> Document:
    source = Source(name, re.sub(r"\r+\n?", "\n", text.removeprefix("\ufeff")))
    reader = _Reader(source)
    try:
        if len(text.encode(errors="replace")) > limits.FILE_BYTES:
            raise Refusal(f"a spec may be at most {limits.FILE_BYTES:,} bytes", kind="limit")
        root = _composed(source.text)
        if root is None:
            raise Refusal("the spec is empty", "`blueprint new` lists templates", "schema")
        reader.document.data = reader.read(root, ())
    except yaml.YAMLError as error:
        reader.faults.append(_yaml_fault(source, error))
    except Refusal as refusal:
        reader.faults.append(refusal.at(Span(source, 0, 0)))
    if reader.faults:
        raise SpecError(dict.fromkeys(reader.faults))
    return reader.document
