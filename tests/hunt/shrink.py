"""A smaller spec with the same fault."""

import copy

from blueprint.frontend.diagnostics import Refusal, Source, Span
from blueprint.frontend.syntax.parser import parse_formula
from blueprint.frontend.syntax.text import Text
from blueprint.frontend.syntax.tree import Operation, operands_of


def _simpler_formulas(text):
    """With one operation replaced by one of its operands."""
    try:
        pending = [parse_formula(Text(text, Span(Source("", text), 0, len(text))))]
    except Refusal:
        return
    for expr in pending:
        for child in operands_of(expr):
            pending.append(child)
            inner = text[child.span.start : child.span.end]
            inner = f"({inner})" if isinstance(child, Operation) else inner
            yield text[: expr.span.start] + inner + text[expr.span.end :]


def _simpler(data):
    if isinstance(data, str):
        yield from _simpler_formulas(data)
    elif isinstance(data, list | dict):
        keys = list(data if isinstance(data, dict) else range(len(data)))
        for key in keys:
            without = copy.copy(data)
            del without[key]
            yield without
        for key in keys:
            for item in _simpler(data[key]):
                changed = copy.copy(data)
                changed[key] = item
                yield changed


def shrunk(spec, still_fails, tries=150):
    candidates = _simpler(spec)
    for _ in range(tries):
        candidate = next(candidates, None)
        if candidate is None:
            break
        if len(str(candidate)) < len(str(spec)) and still_fails(candidate):
            spec, candidates = candidate, _simpler(candidate)
    return spec
