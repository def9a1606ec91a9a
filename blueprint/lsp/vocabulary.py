"""The language's own words, from the schema and from the tables of the domains."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import get_args

from pydantic import BaseModel

from blueprint.checker.evaluator import FLAGS
from blueprint.domains import DOMAIN_NAMES, domain_class
from blueprint.domains.base import SPACE_CLAIMS, Domain
from blueprint.ir.declarations import SetKind
from blueprint.library import FUNCTIONS
from blueprint.library.table import Function, parameters_of, usage
from blueprint.lsp.drafts import Draft
from blueprint.lsp.entries import Entry, Role, Target
from blueprint.lsp.names import WEIGHTS_NAME
from blueprint.resources import shipped_libraries


def words(names: Iterable[str], detail: str = "", role: Role = "word") -> list[Entry]:
    return [Entry(name, role, detail) for name in dict.fromkeys(names)]


def flags() -> list[Entry]:
    return words(filter(str.islower, FLAGS), "a flag", "constant")


def keys_of(model: type[BaseModel]) -> list[Entry]:
    return [Entry(key, "key", "", x.description or "") for key, x in model.model_fields.items()]


def _domains(draft: Draft) -> list[Domain | type[Domain]]:
    """A library has no domain, so the words of all of them may stand in it."""
    if draft.domain:
        return [draft.domain]
    named = str(draft.data_at(("domain",))).partition("(")[0].strip()
    return [domain_class(x) for x in ([named] if named in DOMAIN_NAMES else DOMAIN_NAMES)]


def _entry(function: Function, role: Role = "function") -> Entry:
    parameters = [*function.parameters, WEIGHTS_NAME] if function.learned else function.parameters
    return Entry(function.name, role, function.usage, function.doc, parameters=parameters)


def table(draft: Draft, title: str, role: Role = "function") -> list[Entry]:
    """One of the domain's tables, such as `neighborhoods`."""
    return [_entry(x, role) for domain in _domains(draft) for x in getattr(domain, title).values()]


def functions(draft: Draft, section: str | None = None) -> list[Entry]:
    """The domain's own come first, as they hide the common ones."""
    common = [_entry(x) for x in FUNCTIONS.values() if section in (None, x.section)]
    return common if section else table(draft, "functions") + common


def domains() -> Iterator[Entry]:
    for name in DOMAIN_NAMES:
        parameters = parameters_of(domain_class(name))
        yield Entry(name, "word", usage(name, parameters), parameters=parameters)


def set_kinds() -> list[Entry]:
    return words((x for x in get_args(SetKind) if x in DOMAIN_NAMES), "a kind of node set")


def claims(draft: Draft) -> list[Entry]:
    found = []
    for domain in _domains(draft):
        dimension = domain.dimension if isinstance(domain, Domain) else 3
        for form in (*domain.claim_forms, *domain.groups):
            found.append(form.replace("(n)", f"({dimension if form in SPACE_CLAIMS else 2})"))
    if draft.domain and draft.domain.renumbered:
        found.append("permutation")
    return words([*found, "none"], "a claim")


def types(draft: Draft) -> list[Entry]:
    kinds = [kind for domain in _domains(draft) for kind in domain.kinds]
    return words([*kinds, *(draft.domain.group_kinds if draft.domain else ())], "a type", "type")


def libraries(draft: Draft) -> Iterator[Entry]:
    """The shipped ones, and those in the file's folder."""
    beside = []
    with suppress(OSError, ValueError):
        beside = sorted(
            x.name for x in draft.path.parent.iterdir() if x.suffix in (".yaml", ".yml")
        )
    for name in (*shipped_libraries(), *beside):
        file = draft.used_as(name)
        if file and file.is_library and file.path != draft.path:
            yield library_entry(name, file)


def library_entry(name: str, file: Draft) -> Entry:
    doc = str(file.data_at(("description",)) or "").strip()
    return Entry(name, "file", "a library", doc, Target(file, (0, 0)))
