"""`blueprint explain`, as an SVG picture."""

from __future__ import annotations

import textwrap
from xml.etree.ElementTree import Element, SubElement, tostring

from blueprint.checker.analysis import Model
from blueprint.explain.steps import Step, steps
from blueprint.frontend.diagnostics import printable

MARK = "<!-- Drawn by Blueprint. -->"

_WIDTH, _MARGIN, _PADDING, _LINE, _GAP = 980, 20, 12, 18, 26
_DIVIDER = 600
_LEFT_COLUMNS, _RIGHT_COLUMNS = 74, 52
_INK, _FAINT, _BLUE, _GREEN, _RED = "#1f2933", "#616e7c", "#1d4e89", "#1b6b3a", "#b3261e"
_CODE = {"font-family": "DejaVu Sans Mono, Menlo, Consolas, monospace", "font-size": "12"}

Line = tuple[str, dict[str, str]]


def _add(parent: Element, tag: str, text: str | None = None, **attributes: object) -> None:
    element = SubElement(parent, tag, {key: str(value) for key, value in attributes.items()})
    element.text = text and printable(text)


def _wrapped(texts: list[str], columns: int, style: dict[str, str]) -> list[Line]:
    return [
        (line, {**style, "dx": "12"} if number else style)
        for text in texts
        for number, line in enumerate(textwrap.wrap(text, columns))
    ]


def _draw_step(svg: Element, step: Step, top: int, is_end: bool, is_broken: bool) -> int:
    """Gives the box's lower edge."""
    title = step.title
    if step.parameters:
        title += f"  \N{MIDDLE DOT}  {step.parameters:,} parameters"
    left = _wrapped([title], _LEFT_COLUMNS, {"font-weight": "bold", "fill": _INK})
    left += _wrapped(step.formulas, _LEFT_COLUMNS, {**_CODE, "fill": _INK})
    left += _wrapped(step.fields, _LEFT_COLUMNS, {**_CODE, "fill": _BLUE, "font-weight": "bold"})
    color = _RED if is_broken else _GREEN
    right = _wrapped([step.symmetry], _RIGHT_COLUMNS - 8, {"font-weight": "bold", "fill": color})
    right += _wrapped(step.reasons, _RIGHT_COLUMNS, {"fill": _FAINT, "font-size": "12"})
    height = max(len(left), len(right)) * _LINE + 2 * _PADDING - 4
    fill, width = "#e8f0fa" if is_end else "#f8f9fb", _WIDTH - 2 * _MARGIN
    _add(
        svg, "rect", x=_MARGIN, y=top, width=width, height=height, rx=8, fill=fill, stroke="#b8c4d1"
    )
    _add(svg, "path", d=f"M{_DIVIDER} {top + 8}v{height - 16}", stroke="#d5dce4")
    for x, lines in ((_MARGIN + _PADDING, left), (_DIVIDER + _PADDING, right)):
        for number, (text, style) in enumerate(lines):
            _add(svg, "text", text, x=x, y=top + _PADDING + 12 + number * _LINE, **style)
    return top + height


def as_svg(report: Model) -> str:
    font = {"font-family": "Helvetica, Arial, sans-serif", "font-size": "13"}
    svg = Element("svg", font, xmlns="http://www.w3.org/2000/svg", width=str(_WIDTH))
    _add(svg, "rect", width="100%", height="100%", fill="white")
    heading = f"{report.name}  \N{MIDDLE DOT}  {report.parameters:,} parameters"
    _add(
        svg,
        "text",
        heading,
        x=_MARGIN,
        y=34,
        fill=_INK,
        **{"font-size": "18", "font-weight": "bold"},
    )
    top, found = 50, steps(report)
    for step in found:
        is_last = step is found[-1]
        is_broken = not report.ok and step.symmetry != found[0].symmetry
        top = _draw_step(svg, step, top, is_last or step is found[0], is_broken)
        if not is_last:
            arrow = f"M{(_MARGIN + _DIVIDER) // 2} {top}v{_GAP - 2}m-5 -7l5 7l5 -7"
            _add(svg, "path", d=arrow, stroke=_FAINT, fill="none")
            top += _GAP
    svg.set("height", str(top + _MARGIN))
    svg.set("viewBox", f"0 0 {_WIDTH} {top + _MARGIN}")
    return f"{MARK}\n{tostring(svg, encoding='unicode')}\n"
