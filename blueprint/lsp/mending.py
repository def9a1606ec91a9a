"""A half-typed spec, with the lines that can't be read blanked out.

A blanked line keeps its length, so whatever is learned of the rest has its true place.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator

from blueprint.checker.analysis import Analysis
from blueprint.frontend.diagnostics import Diagnostic, SpecError
from blueprint.frontend.spec.reader import Document, read_yaml

_MOST_ROUNDS = 12
_LINES_BACK = 8  # how far above the line where YAML gives up the fault is looked for
_DASHES = re.compile(r" *(- +|-$)*")
_FINISHED = re.compile(r"\s*(- +)*([^\s:#][^:#]*:(\s.*)?|#.*)?")
_CLOSERS = {"(": ")", "[": "]", "{": "}", '"': '"', "'": "'"}
# What stands in for a key that isn't there yet. Nothing can stand in for `domain`.
_STAND_INS = {
    "symmetry": "none",
    "inputs": "{unfinished: scalar}",
    "layers": "[]",
    "outputs": "{unfinished: scalar}",
}


def closers(line: str) -> str:
    """What would close the brackets and quotes that are open at the end of a line."""
    wanted: list[str] = []
    for letter in line:
        if wanted and letter == wanted[-1]:
            wanted.pop()
        elif letter in _CLOSERS:
            wanted.append(_CLOSERS[letter])
    return "".join(reversed(wanted))


def _indent(line: str) -> int:
    dashes = _DASHES.match(line)
    assert dashes
    return dashes.end()


def _without(text: str, numbers: Iterable[int], with_children: bool = False) -> str:
    """A line keeps its `-`, which the keys below it need, unless that is all it has."""
    lines = text.split("\n")
    for number in numbers:
        line, indent = lines[number], _indent(lines[number])
        lines[number] = (line[:indent] if line[indent:].strip() else "").ljust(len(line))
        for below in range(number + 1, len(lines) if with_children else 0):
            if lines[below].strip() and len(lines[below]) - len(lines[below].lstrip()) <= indent:
                break
            lines[below] = " " * len(lines[below])
    return "\n".join(lines)


def _read(text: str) -> Document | Diagnostic:
    try:
        return read_yaml(text, "")
    except SpecError as error:
        return error.diagnostics[0]


def _suspects(text: str, fault: Diagnostic) -> Iterator[int]:
    """YAML often stumbles some lines after an open bracket, or after a key with no colon."""
    lines = text.split("\n")
    near = [n for n in range(min(fault.line, len(lines)))[::-1] if lines[n].strip()][:_LINES_BACK]
    yield from (n for n in near if closers(lines[n]) or not _FINISHED.fullmatch(lines[n]))
    yield from near[:2]


def readable(text: str, kept_line: int | None = None) -> Document | None:
    """The text as YAML, with as few lines blanked as will do. Lines count from 0."""
    found = _read(text)
    for _ in range(_MOST_ROUNDS):
        if isinstance(found, Document) or found.kind == "limit":
            break
        suspects = [n for n in dict.fromkeys(_suspects(text, found)) if n != kept_line]
        if not suspects:
            break
        trials = []
        for number in suspects:
            shorter = _without(text, [number])
            if isinstance(result := _read(shorter), Document):
                return result
            trials.append((shorter, result))
        text, found = max(trials, key=lambda trial: trial[1].line)
    return found if isinstance(found, Document) else None


def checkable(text: str, analyse: Callable[[str], Analysis]) -> Analysis | None:
    """The analysis of as much of a spec as the checker can read to its end."""
    for _ in range(_MOST_ROUNDS):
        document = readable(text)
        if not (document and isinstance(document.data, dict) and "domain" in document.data):
            return None
        missing = (f"\n{key}: {x}" for key, x in _STAND_INS.items() if key not in document.data)
        text = document.source.text + "".join(missing)
        analysis = analyse(text)
        if analysis.signature:
            return analysis
        errors = (x for x in analysis.diagnostics if x.severity == "error")
        shorter = _without(text, {x.line - 1 for x in errors}, with_children=True)
        if shorter == text:
            return None
        text = shorter
    return None
