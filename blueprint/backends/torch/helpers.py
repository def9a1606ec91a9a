"""The part of `runtime` that a model uses, as source to copy into its file.

    imports, sources = helpers_for({"torch", "nn", "checked_edges"}, {"with_loops"})
    text = f"{imports}\\n\\n\\n{model}\\n\\n\\n{joined(sources)}\\n"

Here `sources` holds `checked_edges`, all that it calls, and `Edges` with only the methods in use.
"""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterator, Mapping

from blueprint.backends.torch.runtime_source import ANY, Definition, ancestry_of, member_of, runtime

# Torch calls these itself, as it and Python do those whose names start with an underscore.
CALLED_BY_TORCH = {
    *("forward", "backward", "setup_context", "jvp", "vmap"),
    *("reset_parameters", "reset_running_stats", "extra_repr", "train"),
}
# The source of a kernel is a string, which may call any method of these.
_KEPT_WHOLE = {"Launcher", "LaunchGrid"}


def global_names() -> set[str]:
    """Every name that an emitted file may bind at its top level."""
    return runtime().definitions.keys() | runtime().imports.keys()


def _is_implicit(method: str) -> bool:
    return method.startswith("_") or method in CALLED_BY_TORCH


def _members(made: set[str], reads: set[tuple[str, str]]) -> Iterator[Definition | None]:
    """The methods that may run, if only the classes in `made` have instances."""
    for name in made:
        ancestry = ancestry_of(name)
        receivers = {ANY, *(x.name for x in ancestry)}
        attributes = {method for x in ancestry for method in x.methods if _is_implicit(method)}
        if name in _KEPT_WHOLE:
            attributes.update(ancestry[0].methods)
        attributes |= {attribute for receiver, attribute in reads if receiver in receivers}
        yield from (member_of(name, attribute) for attribute in attributes)
    # A type checker also needs each method on the class that the object is declared to have.
    yield from (member_of(receiver.rstrip("."), attribute) for receiver, attribute in reads)


def _reachable(names: set[str], methods: set[str]) -> set[Definition]:
    definitions = runtime().definitions
    mentioned, called = set(names), set(names)
    reads = {(x.rpartition(".")[0] or ANY, x.rpartition(".")[2]) for x in methods}
    kept: set[Definition] = set()
    while True:
        made = {name for name in called & definitions.keys() if definitions[name].is_class}
        found = {definitions[name] for name in mentioned & definitions.keys()}
        for member in _members(made, reads):
            if member and member.owner:
                found |= {member, member.owner}
        if found <= kept:
            return kept
        for x in found - kept:
            mentioned.update(name for name, _ in x.mentions)
            called |= x.called
            reads |= x.reads
        kept |= found


def _mergeable_base(own: Definition, kept: set[Definition], names: set[str]) -> Definition | None:
    """The class's base, if nothing else uses that, so that the two can be written as one class."""
    ancestry = ancestry_of(own.name)
    if len(ancestry) != 2 or len(own.bases) != 1:
        return None
    base = ancestry[1]
    if base.bases or base.bindings or base.name in names:
        return None
    if any(x is not own and name == base.name for x in kept for name, _ in x.mentions):
        return None
    methods = [x for x in own.methods.values() if x in kept]
    calls_super = any(receiver.endswith(".") for x in methods for receiver, _ in x.reads)
    overrides = any(base.methods.get(x.name) in kept for x in methods if x.name != "__init__")
    return None if calls_super or overrides else base


def _text(own: Definition, renamed: Mapping[str, str]) -> str:
    lines = [line.encode() for line in own.lines[own.start : own.end]]  # columns count bytes
    places = [(x.lineno, x.col_offset, name) for name, x in own.mentions if name in renamed]
    if own.owner is None and own.name in renamed:
        keyword = re.match(r"(def |class )?", own.lines[own.node.lineno - 1])
        places.append((own.node.lineno, keyword.end() if keyword else 0, own.name))
    for line, column, name in sorted(places, reverse=True):
        text = lines[line - 1 - own.start]
        rest = text[column:].replace(name.encode(), renamed[name].encode(), 1)
        lines[line - 1 - own.start] = text[:column] + rest
    return b"\n".join(lines).decode().rstrip()


def _class_text(head: str, methods: list[str]) -> str:
    if not head.endswith(":"):
        return "\n\n".join([head, *methods])
    return head + "\n" + "\n\n".join(methods or ["    pass"])


def _is_simple_constant(own: Definition) -> bool:
    is_constant = isinstance(own.node, ast.Assign | ast.AnnAssign)
    stands_alone = not any(name in runtime().definitions for name, _ in own.mentions)
    return is_constant and stands_alone and own.node.lineno == own.node.end_lineno


def _import_block(names: set[str], renamed: Mapping[str, str]) -> str:
    """The imports of these names, in the order that isort and ruff want."""
    statements: dict[tuple[bool, bool, str, str], list[str]] = {}
    for name in sorted(names, key=lambda x: (not x.isupper(), not x[0].isupper(), x.lower())):
        source, bound = runtime().imports[name], renamed.get(name, name)
        is_foreign = source.module.split(".")[0] not in sys.stdlib_module_names
        imported = source.name or source.module
        alias = "" if bound == imported.split(".")[0] else f" as {bound}"
        key = (is_foreign, source.name is not None, source.module, alias)
        statements.setdefault(key, []).append(imported + alias)
    sections: dict[bool, list[str]] = {}
    for (is_foreign, is_from, module, _), parts in sorted(statements.items()):
        start = f"from {module} import" if is_from else "import"
        sections.setdefault(is_foreign, []).append(f"{start} {', '.join(parts)}")
    return "\n\n".join("\n".join(lines) for lines in sections.values())


def helpers_for(
    names: set[str], methods: set[str], renamed: Mapping[str, str] = {}
) -> tuple[str, dict[str, str]]:
    """The import block, and the source of each helper that a model needs, in dependency order.

    `names` are the global names that the model's code mentions. Unknown ones are ignored.
    `methods` are the attributes that it reads on the runtime's objects. A plain `sum` keeps that
    method in every class in use, and `Edges.sum` only in `Edges` and its subclasses.
    `renamed` gives new names to helpers and imports. The keys of the result keep the old ones.
    """
    kept = _reachable(names, methods)
    tops = [x for x in runtime().definitions.values() if x in kept]
    merged = {x: base for x in tops if (base := _mergeable_base(x, kept, names))}
    sources, mentioned = {}, set(names)
    for own in sorted(tops, key=lambda x: not _is_simple_constant(x)):
        if own in merged.values():
            continue
        text, members = _text(own, renamed), own.methods
        if own in merged:
            text = re.sub(r"(?m)^(class \w+)\(\w+\)", r"\1", text, count=1)
            members = {name: x for name, x in merged[own].methods.items() if x in kept}
            members |= {name: x for name, x in own.methods.items() if x in kept}
        used = [x for x in members.values() if x in kept]
        if own.is_class:
            text = _class_text(text, [_text(x, renamed) for x in used])
        sources[own.name] = text
        mentioned.update(name for x in (own, *used) for name, _ in x.mentions)
    return _import_block(mentioned & runtime().imports.keys(), renamed), sources


def joined(sources: Mapping[str, str]) -> str:
    """The helpers as one text: the simple constants in one block, and two blank lines elsewhere."""
    definitions = runtime().definitions
    constants = [text for name, text in sources.items() if _is_simple_constant(definitions[name])]
    others = [text for text in sources.values() if text not in constants]
    return "\n\n\n".join(["\n".join(constants), *others] if constants else others)
