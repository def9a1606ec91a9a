"""Fixes of spelling, of punctuation and of YAML."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator

from blueprint.lsp.edits import Edit
from blueprint.lsp.fixes.rules import Fault, Fix, Rules

RULES = Rules()

_LETTERS = {
    "type a plain hyphen": "-",
    "multiply with": "*",
    "write a power as": "**",
    "this is a no-break space": " ",
}


def _line(fault: Fault) -> tuple[int, int]:
    text, start = fault.draft.text, fault.extent[0]
    return text.rfind("\n", 0, start) + 1, (text + "\n").index("\n", min(start, len(text)))


def _nearest(fault: Fault, word: str) -> tuple[int, int] | None:
    """Where the word stands in the faulty term, or else nearest to it on its line."""
    (start, end), (line_start, line_end) = fault.extent, _line(fault)
    pattern = re.compile(rf"(?<!\w){re.escape(word)}(?!\w)")
    found = [x.span() for x in pattern.finditer(fault.draft.text, line_start, max(end, line_end))]
    return min(found, key=lambda x: (not start <= x[0] < end, abs(x[0] - start)), default=None)


@RULES.reading(r"did you mean `(.+)`\?")
def _respell(fault: Fault, match: re.Match[str]) -> Iterator[Fix]:
    meant = match[1]
    quoted = [*re.findall(r"`([^`]+)`", fault.diagnostic.message), fault.text()]
    for word in difflib.get_close_matches(meant, dict.fromkeys(quoted), n=3, cutoff=0):
        if fault.is_here and (place := _nearest(fault, word)):
            size = re.search(r"\d+", word)
            spelling = meant.replace("(n)", f"({size[0] if size else 3})")
            yield Fix.of(f"Write `{spelling}`", Edit(*place, spelling))
            return


@RULES.reading(*(f"^({x})" for x in _LETTERS))
def _retype(fault: Fault, match: re.Match[str]) -> Iterator[Fix]:
    letter = _LETTERS[match[1]]
    yield Fix.of(
        f"Write `{letter}`" if letter != " " else "Type a plain space", Edit(*fault.extent, letter)
    )


@RULES.reading(r"^an operator is missing before it")
def _multiply(fault: Fault, match: re.Match[str]) -> Iterator[Fix]:
    start = fault.extent[0]
    yield Fix.of("Insert `*`", Edit(len(fault.draft.text[:start].rstrip(" ")), start, " * "))


@RULES.reading(r"^add `([)\]])`$")
def _close(fault: Fault, match: re.Match[str]) -> Iterator[Fix]:
    if fault.place:
        text = fault.draft.document.values.get(fault.place.path)
        if text and not fault.place.is_key:
            formula = text.value.rstrip()
            end = text.part(len(formula) - 1, len(formula)).end
            yield Fix.of(f"Add `{match[1]}`", Edit(end, end, match[1]))


@RULES.reading(r"^remove it$")
def _remove(fault: Fault, match: re.Match[str]) -> Iterator[Fix]:
    yield Fix.of(f"Remove `{fault.text()}`", Edit(*fault.extent, ""))


@RULES.reading(r"^write (\w+)=$")
def _rename_keyword(fault: Fault, match: re.Match[str]) -> Iterator[Fix]:
    if fault.is_here:
        yield Fix.of(f"Write `{match[1]}=`", Edit(*fault.extent, match[1]))


@RULES.reading(r"for a file, write (\S+)$")
def _name_a_file(fault: Fault, match: re.Match[str]) -> Iterator[Fix]:
    yield Fix.of(f"Write `{match[1]}`", Edit(*fault.extent, match[1]))


@RULES.reading(r"^call it (\w+), say$", r"or join it on: (\w+)$")
def _rename_everywhere(fault: Fault, match: re.Match[str]) -> Iterator[Fix]:
    document, old = fault.draft.document, fault.text().strip("\"'")
    values = (
        x.span for path, x in document.values.items() if x.value and "description" not in path
    )
    keys = (span for path, span in document.keys.items() if len(path) > 1)
    word = re.compile(rf"\b{re.escape(old)}(?=(_[ij])?\b)")
    found = {
        x.span() for at in (*keys, *values) for x in word.finditer(at.source.text, at.start, at.end)
    }
    yield Fix.of(f"Rename `{old}` to `{match[1]}`", *(Edit(*x, match[1]) for x in sorted(found)))


@RULES.reading(r"^YAML takes spaces")
def _untab(fault: Fault, match: re.Match[str]) -> Iterator[Fix]:
    tabs = re.finditer(r"\t+", fault.draft.text)
    yield Fix.of("Replace tabs with spaces", *(Edit(*x.span(), "  " * len(x[0])) for x in tabs))


@RULES.reading(r"^leave out the ``` lines")
def _unfence(fault: Fault, match: re.Match[str]) -> Iterator[Fix]:
    fences = re.finditer(r"(?m)^ *```.*\n?", fault.draft.text)
    yield Fix.of("Remove the Markdown lines", *(Edit(*x.span(), "") for x in fences))


def _flow_entries(text: str) -> list[str]:
    """Split only at the commas that no bracket of a formula encloses."""
    entries, depth = [""], 0
    for letter in text:
        if letter in "([{":
            depth += 1
        elif letter in ")]}":
            depth -= 1
        if letter == "," and depth == 0:
            entries.append("")
        else:
            entries[-1] += letter
    return [x.strip() for x in entries if x.strip()]


@RULES.reading(r"^use the block form")
def _unfold(fault: Fault, match: re.Match[str]) -> Iterator[Fix]:
    start, end = _line(fault)
    pattern = r"( *(?:- +)*)([^\s:{\[][^:]*:)? *([{\[])(.*)[}\]]( +#.*| *)"
    if line := re.fullmatch(pattern, fault.draft.text[start:end]):
        margin, key, bracket, inside, comment = line.groups()
        entries = [f"- {x}" if bracket == "[" else x for x in _flow_entries(inside)]
        if key:
            lines = [key + comment.rstrip(), *(f"  {x}" for x in entries)]
        else:
            lines = [entries[0] + comment.rstrip(), *entries[1:]]
        block = ("\n" + " " * len(margin)).join(lines)
        yield Fix.of("Use the block form", Edit(start + len(margin), end, block))
