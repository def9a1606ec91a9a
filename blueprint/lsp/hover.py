"""What a hover says, in Markdown."""

from __future__ import annotations

from collections.abc import Iterator

from blueprint.library.table import type_and_site
from blueprint.lsp.drafts import Extent, extent
from blueprint.lsp.entries import Entry
from blueprint.lsp.meanings import meaning_at
from blueprint.lsp.places import Place

_LONGEST_TERM = 60


def _code(text: str) -> str:
    return f"```\n{text}\n```"


def _is_on_word(place: Place) -> bool:
    """Just after a word counts too, unless a bracket or an operator stands there."""
    letter = place.draft.text[place.offset : place.offset + 1]
    is_inside = place.offset < place.word_extent[1]
    return bool(place.word) and (is_inside or letter.strip() in "\"':}")


def _term_at(place: Place) -> Extent | None:
    """A name, the call of a function's name, or the smallest term around any other character."""
    start, end = place.word_extent
    terms = place.draft.terms
    if _is_on_word(place):
        is_call = place.after.startswith("(")
        found = [x for x in terms if x[0] == start and (x[1] > end if is_call else x[1] == end)]
    else:
        found = [x for x in terms if x[0] <= place.offset < x[1]]
    return min(found, key=lambda x: x[1] - x[0], default=None)


def _of_term(place: Place, term: Extent) -> str:
    written = " ".join(place.draft.text[slice(*term)].split())
    if len(written) > _LONGEST_TERM:
        written = f"{written[:_LONGEST_TERM]}..."
    return _code(f"{written}: {type_and_site(place.draft.terms[term])}")


def _of_entry(entry: Entry, has_type: bool) -> Iterator[str]:
    if entry.parameters or entry.role == "argument" or entry.detail == entry.name:
        if not (has_type and entry.role == "field"):
            yield _code(entry.detail)
    elif entry.role == "constant" and entry.target:
        yield _code(f"{entry.name} = {entry.detail}")
    elif entry.detail and not (has_type and entry.role == "field"):
        yield _code(f"{entry.name}: {entry.detail}")
    if entry.doc:
        yield entry.doc


def _notes(place: Place) -> Iterator[str]:
    """What `check` says of a call, such as the form that it took."""
    model = place.draft.analysis.model
    for note in model.notes if model else ():
        if note.span.start == place.word_extent[0]:
            yield f"Here {note.text}."


def _guarantees(place: Place) -> list[str]:
    """Only a spec with nothing blanked out has any."""
    model = place.draft.as_written.model
    proved = model.guarantees if model else []
    return [_code(str(x)) for x in proved if extent(x.claim.span) == extent(place.span)]


def hover_at(place: Place) -> tuple[str, Extent] | None:
    """The text, and what it speaks of."""
    if guarantees := _guarantees(place):
        return "\n\n".join(guarantees), extent(place.span)
    term = _term_at(place)
    parts = [_of_term(place, term)] if term else []
    if _is_on_word(place):
        entry = meaning_at(place)
        parts += _of_entry(entry, term is not None) if entry else []
        parts += _notes(place)
    return ("\n\n".join(parts), term or place.word_extent) if parts else None
