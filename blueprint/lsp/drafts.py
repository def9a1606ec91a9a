"""One state of a file in the editor, and what is known of it. Each part is worked out once."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from blueprint import limits
from blueprint.checker.analysis import Analysis, analyse
from blueprint.checker.faults import Faults
from blueprint.checker.files import read_file
from blueprint.compiling import compiling
from blueprint.domains.base import Domain
from blueprint.frontend.diagnostics import Diagnostic, Source, Span, SpecError
from blueprint.frontend.spec import Library, Spec
from blueprint.frontend.spec.reader import Document, KeyPath
from blueprint.ir.graph import Value
from blueprint.lsp.mending import checkable, readable
from blueprint.resources import shipped_libraries

BYTE_ORDER_MARK = "\ufeff"
_TOP_KEY = re.compile(r"""(?m)^["']?([\w.$-]+)["']? *:(?= |$)|^-(?= )""")
_TELLING_KEYS = {"domain", "symmetry", "layers", "define"}

Extent = tuple[int, int]  # a start and an end


def plain_text(sent: str) -> str:
    """With the protocol's three kinds of line end as one, and with no byte order mark."""
    return re.sub(r"\r\n?", "\n", sent.lstrip(BYTE_ORDER_MARK))


def extent(span: Span) -> Extent:
    return span.start, span.end


def _saved_text(path: Path) -> str | None:
    with suppress(OSError, ValueError):
        if path.is_file() and path.stat().st_size <= limits.FILE_BYTES:
            return path.read_bytes().decode("utf-8-sig")
    return None


@dataclass(frozen=True, eq=False)
class Draft:
    """`unsaved` has the text of every file that the editor has open, by its resolved path."""

    path: Path
    sent: str
    unsaved: dict[Path, str]

    def with_text(self, text: str) -> Draft:
        return replace(self, sent=text)

    @cached_property
    def text(self) -> str:
        return plain_text(self.sent)

    @cached_property
    def _top_keys(self) -> set[str]:
        return set(_TOP_KEY.findall(self.text))

    @property
    def is_foreign(self) -> bool:
        """Whether this is another tool's YAML, which an editor sends along with the specs."""
        keys = self._top_keys
        return keys.isdisjoint(_TELLING_KEYS) and not keys <= Spec.model_fields.keys()

    @property
    def is_library(self) -> bool:
        only_in_specs = Spec.model_fields.keys() - Library.model_fields.keys()
        return "define" in self._top_keys and self._top_keys.isdisjoint(only_in_specs)

    @property
    def uses_files(self) -> bool:
        return "use" in self._top_keys

    def marked_by(self, fault: Diagnostic) -> Extent:
        """A fault of a whole mapping, such as a missing key, marks only its first line."""
        start, end = extent(fault.place)
        if fault.kind == "schema" and "\n" in self.text[start:end]:
            end = self.text.index("\n", start)
        return start, start + len(self.text[start:end].rstrip("\n"))

    def _placed(self, document: Document) -> Document:
        document.folder = self.path.parent
        document.unsaved = {path: plain_text(x) for path, x in self.unsaved.items()}
        return document

    def _analysed(self, text: str) -> Analysis:
        try:
            if self.is_library:
                library, faults = Library.from_yaml(text, self.path.name), Faults()
                with compiling():
                    read_file(library, self._placed(library.document), {}, faults)
                return Analysis(faults.all)
            spec = Spec.from_yaml(text, self.path.name)
        except SpecError as error:
            return Analysis(error.diagnostics)
        self._placed(spec.document)
        return analyse(spec)

    @cached_property
    def as_written(self) -> Analysis:
        return self._analysed(self.text)

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """Those of `check`."""
        return [] if self.is_foreign else self.as_written.diagnostics

    @cached_property
    def analysis(self) -> Analysis:
        """Of the spec, or else of those of its lines that can be read."""
        if self.as_written.signature or self.is_library:
            return self.as_written
        return checkable(self.text, self._analysed) or self.as_written

    @property
    def domain(self) -> Domain | None:
        return self.analysis.signature.domain if self.analysis.signature else None

    def _is_here(self, span: Span) -> bool:
        signature = self.analysis.signature
        return signature is not None and span.source is signature.document.source

    @cached_property
    def terms(self) -> dict[Extent, Value]:
        return {extent(at): x for at, x in self.analysis.terms.items() if self._is_here(at)}

    @cached_property
    def assigned(self) -> dict[tuple[str, Extent], Value]:
        found = self.analysis.assigned.items()
        return {(name, extent(at)): rounds[0] for (name, at), rounds in found}

    @cached_property
    def document(self) -> Document:
        """The lines that are YAML. Its data may have any shape."""
        return readable(self.text) or Document(Source("", self.text))

    def data_at(self, path: KeyPath) -> Any:
        with suppress(LookupError, TypeError):
            return self.document.data_at(path)
        return None

    def keys_at(self, path: KeyPath) -> list[str]:
        data = self.data_at(path)
        return list(data) if isinstance(data, dict) else []

    def used_as(self, entry: str) -> Draft | None:
        """The file that an entry of `use` names."""
        try:
            path = (shipped_libraries().get(entry) or self.path.parent / entry).resolve()
        except (OSError, ValueError, RuntimeError):
            return None
        text = self.unsaved[path] if path in self.unsaved else _saved_text(path)
        return None if text is None else Draft(path, text, self.unsaved)

    def _uses(self) -> Iterator[Draft]:
        entries = self.data_at(("use",))
        for entry in entries if isinstance(entries, list) else [entries]:
            if isinstance(entry, str) and (used := self.used_as(entry)):
                yield used

    @cached_property
    def files(self) -> list[Draft]:
        """This file and all that it uses, the nearest first."""
        found = [self]
        for draft in found:
            for used in draft._uses() if len(found) <= limits.USED_FILES else ():
                if all(used.path != x.path for x in found):
                    found.append(used)
        return found

    def file_of(self, span: Span) -> Draft | None:
        """The file that a span of the checker's lies in."""
        return next((x for x in self.files if x.text == span.source.text), None)
