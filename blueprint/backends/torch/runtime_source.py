"""The runtime, read as source: its definitions, and what each of them uses.

A read such as `x.sum` needs `Groups.sum` only if `x` may be a `Groups`. So each expression is given
the runtime classes that its value may have, from the annotations. `Any` may be any of them.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from graphlib import TopologicalSorter
from importlib.resources import files

ANY = "Any"

Classes = frozenset[str]

_COPIED_FROM_GROUPS = ("actions", "windows")


@dataclass(frozen=True)
class Import:
    module: str
    name: str | None  # None for the module itself


@dataclass(eq=False)
class Definition:
    """A top-level function, constant or class, or a method. A class doesn't include its methods."""

    name: str
    node: ast.stmt
    lines: list[str]  # of its file
    visible: set[str]  # the global names of its file
    owner: Definition | None = None  # a method's class
    methods: dict[str, Definition] = field(default_factory=dict)

    @property
    def is_class(self) -> bool:
        return isinstance(self.node, ast.ClassDef)

    @cached_property
    def bases(self) -> list[str]:
        return [ast.unparse(base) for base in getattr(self.node, "bases", ())]

    @cached_property
    def start(self) -> int:
        """The first line, counted from 0, with the decorators and the comment above."""
        start = min(x.lineno for x in [self.node, *getattr(self.node, "decorator_list", ())]) - 1
        while start and self.lines[start - 1].lstrip().startswith("#"):
            start -= 1
        return start

    @cached_property
    def end(self) -> int | None:
        return min((x.start for x in self.methods.values()), default=self.node.end_lineno)

    @cached_property
    def nodes(self) -> list[ast.AST]:
        methods = [x.node for x in self.methods.values()]
        parts = [x for x in ast.iter_child_nodes(self.node) if x not in methods]
        return [self.node, *(inner for part in parts for inner in ast.walk(part))]

    @cached_property
    def annotations(self) -> list[ast.AST]:
        """All the nodes inside annotations."""
        found = (getattr(x, "annotation", None) or getattr(x, "returns", None) for x in self.nodes)
        return [inner for x in found if x for inner in ast.walk(x)]

    @cached_property
    def bindings(self) -> dict[str, list[ast.AST]]:
        """For each local name and each `self.name`, the nodes that give it a value or a type."""
        found: dict[str, list[ast.AST]] = {}
        for node in self.nodes[1:]:
            for name, source in _bound_by(node):
                found.setdefault(name, []).append(source)
        return found

    @cached_property
    def mentions(self) -> list[tuple[str, ast.expr]]:
        """Each use of a global name, which in an annotation may be inside a string."""
        names: list[tuple[str, ast.expr]] = [
            (x.id, x) for x in self.nodes if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Load)
        ]
        for x in self.annotations:
            if isinstance(x, ast.Constant) and isinstance(x.value, str):
                names.append((x.value, x))
        unshadowed = self.visible - self.bindings.keys()
        return [(name, x) for name, x in names if name in unshadowed]

    @cached_property
    def called(self) -> set[str]:
        """The global names that may be called: all but those used only as types."""
        types = [*self.annotations, *getattr(self.node, "bases", ())]
        for node in self.nodes:
            if isinstance(node, ast.Compare):
                types += node.comparators
            elif isinstance(node, ast.Call) and getattr(node.func, "id", "") == "isinstance":
                types += ast.walk(node.args[1])
        return {name for name, x in self.mentions if x not in types}

    @cached_property
    def reads(self) -> set[tuple[str, str]]:
        """Each attribute that it reads, after a class that the object may have."""
        return {
            (receiver, x.attr)
            for x in self.nodes
            if isinstance(x, ast.Attribute) and isinstance(x.ctx, ast.Load)
            for receiver in _classes(x.value, self, frozenset())
        }


@dataclass
class Runtime:
    definitions: dict[str, Definition] = field(default_factory=dict)  # in dependency order
    imports: dict[str, Import] = field(default_factory=dict)  # by the name that each one binds


@cache
def ancestry_of(name: str) -> tuple[Definition, ...]:
    """A class of the runtime, followed by those that it inherits from."""
    own = runtime().definitions.get(name)
    return (own, *(x for base in own.bases for x in ancestry_of(base))) if own else ()


@cache
def member_of(name: str, attribute: str) -> Definition | None:
    """The method that is this attribute of the class, or else the `__init__` that sets it."""
    for owner in ancestry_of(name):
        if attribute in owner.methods:
            return owner.methods[attribute]
        init = owner.methods.get("__init__")
        if init and f"self.{attribute}" in init.bindings:
            return init
    return None


def _assigned(target: ast.AST, source: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    if isinstance(target, ast.Name):
        yield target.id, source
    elif isinstance(target, ast.Attribute):
        yield ast.unparse(target), source
    elif isinstance(target, ast.Starred):
        yield from _assigned(target.value, source)
    elif isinstance(target, ast.Tuple | ast.List):
        sources = source.elts if isinstance(source, ast.Tuple) else []
        if len(sources) != len(target.elts):
            sources = []
        for number, part in enumerate(target.elts):
            yield from _assigned(part, sources[number] if sources else source)


def _bound_by(node: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    if isinstance(node, ast.arg):
        yield node.arg, node
    elif isinstance(node, ast.FunctionDef):
        yield node.name, node
    elif isinstance(node, ast.Assign):
        for target in node.targets:
            yield from _assigned(target, node.value)
    elif isinstance(node, ast.AnnAssign):
        yield from _assigned(node.target, node)
    elif isinstance(node, ast.AugAssign | ast.NamedExpr):
        yield from _assigned(node.target, node.value)
    elif isinstance(node, ast.For | ast.comprehension):
        yield from _assigned(node.target, node.iter)
    elif isinstance(node, ast.withitem) and node.optional_vars:
        yield from _assigned(node.optional_vars, node.context_expr)


def _annotated(annotation: ast.expr | None) -> Classes:
    if annotation is None:
        return frozenset([ANY])
    definitions = runtime().definitions
    names = {getattr(x, "id", None) or getattr(x, "value", None) for x in ast.walk(annotation)}
    own = [definitions[name] for name in definitions.keys() & names]
    # An alias or a type variable is not looked into.
    found = frozenset(x.name if x.is_class else ANY for x in own)
    return found | {ANY} if ANY in names else found


def _classes(node: ast.AST, scope: Definition, seen: frozenset[ast.AST]) -> Classes:
    """The classes that a value may have. A container or a function counts as what it gives."""

    def union(nodes: Iterable[ast.AST], scope: Definition = scope) -> Classes:
        return frozenset(x for part in nodes for x in _classes(part, scope, seen | {node}))

    def of_attribute(receiver: str, attribute: str) -> Classes:
        member = member_of(receiver, attribute)
        if member is None:
            return frozenset([receiver])  # as in `blocks.pop()`, on a list of them
        return union(member.bindings.get(f"self.{attribute}", [member.node]), member)

    if node in seen:
        return frozenset()
    match node:
        case ast.Name(id="self") if scope.owner:
            return frozenset([scope.owner.name])
        case ast.Name(id="super") if scope.owner:
            return frozenset(f"{base}." for base in scope.owner.bases)
        case ast.Name(id=name) if name in scope.bindings:
            return union(scope.bindings[name])
        case ast.Name(id=name) if name in scope.visible and name in runtime().definitions:
            return union([runtime().definitions[name].node], runtime().definitions[name])
        case ast.Name(id="getattr") | ast.List(elts=[]) | ast.Dict(keys=[]):
            return frozenset([ANY])
        case ast.ClassDef(name=name):
            return frozenset([name])
        case ast.FunctionDef(returns=x) | ast.arg(annotation=x) | ast.AnnAssign(annotation=x):
            return _annotated(x)
        case ast.Attribute(value=value, attr=attribute):
            return frozenset(
                x for y in union([value]) for x in of_attribute(y.rstrip("."), attribute)
            )
        case ast.Call(func=ast.Name(id=name)) if name not in scope.visible | scope.bindings.keys():
            return union([node.func, *node.args])  # a built-in, such as `zip`, hands them on
        case ast.Call(func=part) | ast.Subscript(value=part) | ast.Assign(value=part):
            return union([part])
        case ast.GeneratorExp(elt=part) | ast.ListComp(elt=part) | ast.Lambda(body=part):
            return union([part])
        case ast.IfExp(body=body, orelse=orelse):
            return union([body, orelse])
        case ast.Compare():
            return frozenset()
    return union(ast.iter_child_nodes(node))


def _defined_name(node: ast.stmt) -> str | None:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return node.name
    target = node.targets[0] if isinstance(node, ast.Assign) else getattr(node, "target", None)
    return target.id if isinstance(target, ast.Name) and target.id != "__all__" else None


def _read_file(found: Runtime, tree: ast.Module, lines: list[str]) -> None:
    visible: set[str] = set()
    for node in tree.body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            module = getattr(node, "module", None)
            for alias in node.names:
                bound = alias.asname or alias.name.split(".")[0]
                visible.add(bound)
                if module is None:
                    found.imports.setdefault(bound, Import(alias.name, None))
                elif module.split(".")[0] not in ("blueprint", "__future__"):
                    found.imports.setdefault(bound, Import(module, alias.name))
        elif name := _defined_name(node):
            assert name not in found.definitions, f"the runtime defines {name} twice"
            visible.add(name)
            own = found.definitions[name] = Definition(name, node, lines, visible)
            for x in node.body if isinstance(node, ast.ClassDef) else ():
                if isinstance(x, ast.FunctionDef):
                    own.methods[x.name] = Definition(x.name, x, lines, visible, own)
                else:
                    assert not own.methods, f"{name} must have its methods last"


def _sources() -> dict[str, str]:
    package = files("blueprint")
    sources = {
        f"blueprint.runtime.{subject.name}.{x.name.removesuffix('.py')}": x.read_text("utf-8")
        for subject in (package / "runtime").iterdir()
        if subject.is_dir()
        for x in subject.iterdir()
        if x.name.endswith(".py")
    }
    for name in _COPIED_FROM_GROUPS:
        sources[f"blueprint.groups.{name}"] = (package / "groups" / f"{name}.py").read_text("utf-8")
    return dict(sorted(sources.items()))


@cache
def runtime() -> Runtime:
    sources = _sources()
    trees = {name: ast.parse(text) for name, text in sources.items()}
    needs = {
        name: [x.module for x in tree.body if isinstance(x, ast.ImportFrom) and x.module in trees]
        for name, tree in trees.items()
    }
    found = Runtime(imports={"NamedTuple": Import("typing", "NamedTuple")})
    for name in TopologicalSorter(needs).static_order():
        assert name is not None
        _read_file(found, trees[name], sources[name].split("\n"))
    return found
