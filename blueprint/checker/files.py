"""The definitions of a spec, and of the files that it uses."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from blueprint import limits
from blueprint.checker.faults import Faults
from blueprint.checker.names import check_name
from blueprint.checker.params import Params, read_params
from blueprint.frontend.diagnostics import Diagnostic, Refusal, Span, SpecError, suggest
from blueprint.frontend.spec import Body, Library, Spec
from blueprint.frontend.spec.reader import Document, KeyPath
from blueprint.frontend.syntax.parser import parse_formula
from blueprint.frontend.syntax.text import Text
from blueprint.frontend.syntax.tree import Apply, Expr, Name, terms_in
from blueprint.library.table import Parameter
from blueprint.resources import shipped_libraries


@dataclass(eq=False)
class Definition:
    """A parameter's default is its formula. Without a `body`, the one at `path` is the result."""

    name: str
    span: Span
    parameters: list[Parameter]
    file: File
    path: KeyPath
    body: Body | None
    formulas: list[Expr]
    terms: int = 0  # once expanded, but for repeats


@dataclass(eq=False)
class File:
    document: Document
    params: Params
    definitions: dict[str, Definition] = field(default_factory=dict)
    used: list[File] = field(default_factory=list)
    _formulas: dict[KeyPath, Expr] = field(default_factory=dict)

    def parsed(self, path: KeyPath) -> Expr:
        if path not in self._formulas:
            self._formulas[path] = parse_formula(self.document.values[path])
        return self._formulas[path]

    def by_distance(self) -> list[list[File]]:
        """This file, then those that it uses, then those that they use, and so on."""
        rings, seen = [[self]], {self}
        while ring := list({y: None for x in rings[-1] for y in x.used if y not in seen}):
            rings.append(ring)
            seen.update(ring)
        return rings

    def find(self, name: str) -> Definition | None:
        """The nearest definition of this name."""
        for ring in self.by_distance():
            found = [file.definitions[name] for file in ring if name in file.definitions]
            if len(found) > 1:
                places = " and at ".join(str(x.span) for x in found[:2])
                raise Refusal(f"`{name}` is defined at {places}", "rename one of them", "name")
            if found:
                return found[0]
        return None

    @property
    def names(self) -> list[str]:
        return [name for ring in self.by_distance() for file in ring for name in file.definitions]


def _parameters(head: Apply) -> list[Parameter]:
    found: dict[str, Parameter] = {}
    for name, default in [*((x, None) for x in head.args), *head.keywords]:
        if not isinstance(name, Name):
            raise Refusal("an argument is declared by a plain name", "", "syntax", name.span)
        if check_name(name.name) in found:
            raise Refusal(f"there are two arguments `{name.name}`", "", "name", name.span)
        if name.name == "name":
            advice = "every call takes `name=`, for its weights"
            raise Refusal("an argument can't be called `name`", advice, "name", name.span)
        found[name.name] = Parameter(name.name, "Expr", default is None, default, False, False)
    return list(found.values())


def _read_definitions(file: File, written: Mapping[str, Any], faults: Faults) -> None:
    document, paths = file.document, dict[Any, list[KeyPath]]()
    for path, text in document.values.items():
        if path[:1] == ("define",) and text.value and path[2:] != ("description",):
            paths.setdefault(path[1:2], []).append(path)
    for key, body in written.items():
        span = document.key_span(("define", key))
        with faults.caught(span):
            head = parse_formula(Text(key, span))
            if not isinstance(head, Apply):
                advice = "write its name and arguments, as in `swish(x): x * sigmoid(x)`"
                raise Refusal("this is not the head of a definition", advice, "syntax")
            name = check_name(head.function.name)
            if name in file.definitions:
                line = file.definitions[name].span.line
                raise Refusal(f"`{name}` is defined twice (first on line {line})", kind="name")
            formulas = [default for _, default in head.keywords]
            formulas += map(file.parsed, paths.get((key,), ()))
            layered = body if isinstance(body, Body) else None
            file.definitions[name] = Definition(
                name, span, _parameters(head), file, ("define", key), layered, formulas
            )


def _measure(file: File, faults: Faults) -> None:
    """Refuses a definition that calls itself, and counts the others' terms."""
    calls: dict[Definition, list[tuple[Definition, Span]]] = {}
    for own in file.definitions.values():
        hidden = {x.name for x in own.parameters} | file.params.keys()
        terms = [term for formula in own.formulas for term in terms_in(formula)]
        own.terms, calls[own] = sum(isinstance(x, Apply) for x in terms), []
        for term in (x for x in terms if isinstance(x, Apply) and x.function.name not in hidden):
            with faults.caught(term.function.span):
                if called := file.find(term.function.name):
                    calls[own].append((called, term.function.span))
    try:
        needs = {own: [called for called, _ in found] for own, found in calls.items()}
        for own in TopologicalSorter(needs).static_order():
            total = own.terms + sum(called.terms for called in needs.get(own, ()))
            own.terms = min(total, limits.INTEGER)
    except CycleError as error:
        circle = error.args[1][::-1]
        span = next(span for called, span in calls[circle[0]] if called is circle[1])
        faults.add(recursion([x.name for x in circle]).at(span))


def recursion(names: list[str]) -> Refusal:
    through = f", through {', '.join(names[1:-1][:10])}" if len(names) > 2 else ""
    advice = "to do something several times, use `repeat` in a definition with `layers`"
    return Refusal(f"`{names[0]}` calls itself{through}", advice, "name")


class _Loader:
    def __init__(self, unsaved: Mapping[Path, str]) -> None:
        self.unsaved = unsaved
        self.loaded: dict[Path, File | None] = {}  # None while it is being read

    def _library(self, entry: str, user: Document) -> File:
        shipped = shipped_libraries()
        path = shipped.get(entry) or user.folder / entry
        try:
            path = path.resolve()
            if path not in self.loaded:
                if path not in self.unsaved and not path.is_file():
                    raise self._missing(entry, path, shipped)
                self._load(path, f"<{entry}>" if entry in shipped else _shown(entry, user))
        except (OSError, ValueError, RuntimeError) as error:
            raise Refusal(f"`{entry}` can't be read: {error}", kind="name") from None
        file = self.loaded[path]
        if file is None:
            advice = "move what both need to a third file"
            raise Refusal(f"`{entry}` uses the file that uses it", advice, "name")
        return file

    def _missing(self, entry: str, path: Path, shipped: Mapping[str, Path]) -> Refusal:
        if path.suffix or "/" in entry:
            advice = "a path starts at the folder of the file that uses it"
            return Refusal(f"there is no file {path}", advice, "name")
        listed = f"the libraries are {', '.join(shipped)}; for a file, write {entry}.yaml"
        return Refusal(f"unknown library `{entry}`", suggest(entry, shipped, listed), "name")

    def _load(self, path: Path, name: str) -> None:
        if len(self.loaded) > limits.USED_FILES:
            raise Refusal(f"a spec may use {limits.USED_FILES} files", kind="limit")
        self.loaded[path], faults = None, Faults()
        try:
            if path in self.unsaved:
                library = Library.from_yaml(self.unsaved[path], name)
                library.document.folder = path.parent
            else:
                library = Library.from_file(path, name)
            file = self.read(library, library.document, {}, faults)
            faults.stop_on_errors()
        except BaseException:
            del self.loaded[path]
            raise
        self.loaded[path] = file

    def read(
        self,
        written: Spec | Library,
        document: Document,
        overrides: Mapping[str, Any],
        faults: Faults,
    ) -> File:
        file = File(document, read_params(document, overrides, faults))
        for path, entry in _entries(written.use):
            span = document.span(path)
            with faults.caught(span):
                try:
                    file.used.append(self._library(entry, document))
                except SpecError as error:
                    faults.add(_in_used_file(error.diagnostics[0], span))
                    faults.stop_on_errors()  # else each path to a broken file would read it again
        _read_definitions(file, written.define or {}, faults)
        _measure(file, faults)
        return file


def _entries(use: str | list[str] | None) -> list[tuple[KeyPath, str]]:
    if isinstance(use, str):
        return [(("use",), use)]
    return [(("use", number), entry) for number, entry in enumerate(use or ())]


def _shown(entry: str, user: Document) -> str:
    return str(Path(user.source.name).parent / entry)


def _in_used_file(fault: Diagnostic, use: Span) -> Diagnostic:
    message = f"in {fault.span}: {fault.message}"
    return Diagnostic(fault.kind, message, use, help=fault.help)


def read_file(
    spec: Spec | Library, document: Document, overrides: Mapping[str, Any], faults: Faults
) -> File:
    loader = _Loader(document.unsaved)
    loader.loaded[(document.folder / Path(document.source.name).name).resolve()] = None
    return loader.read(spec, document, overrides, faults)
