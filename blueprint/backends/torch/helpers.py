"""The part of `runtime` that a model uses, as source."""

from __future__ import annotations

import ast
import sys
from dataclasses import dataclass, field
from functools import cache
from graphlib import TopologicalSorter
from importlib.resources import files

_PACKAGE = "blueprint.runtime"


@dataclass(frozen=True)
class Import:
    module: str
    name: str | None  # None: the module itself
    alias: str


@dataclass
class _Piece:
    text: str
    names: set[str]
    attributes: set[str]


@dataclass
class _Helper:
    head: _Piece
    methods: list[tuple[str, _Piece]] = field(default_factory=list)  # kept only where used


@dataclass
class _Library:
    helpers: dict[str, _Helper] = field(default_factory=dict)  # each after those that it needs
    imports: dict[str, Import] = field(default_factory=dict)


def _mentions(*nodes: ast.AST) -> tuple[set[str], set[str]]:
    found = [inner for node in nodes for inner in ast.walk(node)]
    names = {node.id for node in found if isinstance(node, ast.Name)}
    return names, {node.attr for node in found if isinstance(node, ast.Attribute)}


def _first_line(node: ast.stmt, lines: list[str]) -> int:
    """From 0, with the decorators and the comment above."""
    start = min(x.lineno for x in [node, *getattr(node, "decorator_list", ())]) - 1
    while start and lines[start - 1].lstrip().startswith("#"):
        start -= 1
    return start


def _defined_name(node: ast.stmt) -> str | None:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return node.name
    target = node.targets[0] if isinstance(node, ast.Assign) else getattr(node, "target", None)
    return target.id if isinstance(target, ast.Name) else None


def _read_file(library: _Library, tree: ast.Module, lines: list[str]) -> None:
    visible = {name for node in tree.body if (name := _defined_name(node))}
    for node in tree.body:
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            bound, module = alias.asname or alias.name.split(".")[0], getattr(node, "module", None)
            visible.add(bound)
            if not (module or "").startswith(_PACKAGE):
                found = (
                    Import(module, alias.name, bound) if module else Import(alias.name, None, bound)
                )
                library.imports.setdefault(bound, found)

    def piece(start: int, end: int | None, *nodes: ast.AST) -> _Piece:
        names, attributes = _mentions(*nodes)
        return _Piece("\n".join(lines[start:end]).rstrip(), names & visible, attributes)

    for node in tree.body:
        if (name := _defined_name(node)) is None:
            continue
        assert name not in library.helpers, f"the runtime defines {name} twice"
        start = _first_line(node, lines)
        helper = _Helper(piece(start, node.end_lineno, node))
        # Torch calls the methods of its own subclasses, so only our plain classes are thinned.
        if isinstance(node, ast.ClassDef) and all(
            isinstance(base, ast.Name) and library.helpers.get(base.id, helper).methods
            for base in node.bases
        ):
            methods = [x for x in node.body if isinstance(x, ast.FunctionDef)]
            if methods:
                rest = [
                    *node.bases,
                    *node.decorator_list,
                    *(x for x in node.body if x not in methods),
                ]
                helper = _Helper(piece(start, _first_line(methods[0], lines), *rest))
                helper.methods = [
                    (x.name, piece(_first_line(x, lines), x.end_lineno, x)) for x in methods
                ]
        library.helpers[name] = helper


@cache
def _library() -> _Library:
    subjects = (x for x in (files("blueprint") / "runtime").iterdir() if x.is_dir())
    sources = {
        f"{_PACKAGE}.{subject.name}.{x.name[:-3]}": x.read_text("utf-8")
        for subject in subjects
        for x in subject.iterdir()
        if x.name.endswith(".py")
    }
    sources = dict(sorted(sources.items()))
    trees = {name: ast.parse(text) for name, text in sources.items()}
    needs = {
        name: [x.module for x in tree.body if isinstance(x, ast.ImportFrom) and x.module in trees]
        for name, tree in trees.items()
    }
    library = _Library({}, {"NamedTuple": Import("typing", "NamedTuple", "NamedTuple")})
    for name in TopologicalSorter(needs).static_order():
        assert name is not None
        _read_file(library, trees[name], sources[name].split("\n"))
    return library


def global_names() -> set[str]:
    """Every name that an emitted file may bind at its top level."""
    return _library().helpers.keys() | _library().imports.keys()


def needed_by(code: str) -> tuple[list[Import], dict[str, str]]:
    """The imports and the helpers' source that this code needs."""
    library = _library()
    names, attributes = _mentions(ast.parse(code))
    kept: dict[str, list[_Piece]] = {}
    while True:
        found = {
            name: [helper.head]
            + [x for method, x in helper.methods if method in attributes or method[:2] == "__"]
            for name, helper in library.helpers.items()
            if name in names
        }
        if found == kept:
            break
        kept = found
        for piece in (piece for pieces in kept.values() for piece in pieces):
            names |= piece.names
            attributes |= piece.attributes
    sources = {name: "\n\n".join(x.text for x in pieces) for name, pieces in kept.items()}
    sources = {
        name: text + "\n    pass" if text.endswith(":") else text.replace("):\n\n ", "):\n ", 1)
        for name, text in sources.items()
    }
    return [x for name, x in library.imports.items() if name in names], sources


def import_lines(imports: list[Import]) -> str:
    """In the order that isort and ruff want."""
    sections = []
    for standard in (True, False):
        own = [
            x for x in imports if (x.module.split(".")[0] in sys.stdlib_module_names) == standard
        ]
        lines = sorted(
            f"import {x.module}" + f" as {x.alias}" * (x.alias != x.module.split(".")[0])
            for x in own
            if x.name is None
        )
        for module in sorted({x.module for x in own if x.name}):
            parts = [
                f"{x.name}" + f" as {x.alias}" * (x.alias != x.name)
                for x in own
                if x.name and x.module == module
            ]
            parts.sort(key=lambda part: (not part.isupper(), not part[0].isupper(), part.lower()))
            lines.append(f"from {module} import {', '.join(parts)}")
        sections += ["\n".join(lines)] * bool(lines)
    return "\n\n".join(sections)
