"""The docstring of an emitted class, and the spec's layers as comments above their statements."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence

from blueprint.backends.lines import indented
from blueprint.backends.torch.statements import Statement
from blueprint.frontend.diagnostics import printable
from blueprint.ir.graph import Value
from blueprint.ir.program import Stage

WIDTH = 100


def docstring(text: str) -> list[str]:
    """The user's words, in which no quote or backslash can end the string."""
    lines = []
    for paragraph in text.split("\n"):
        wrapped = textwrap.wrap(printable(paragraph), WIDTH - 7) or [""]
        lines += [line.replace("\\", "\\\\").replace('"', '\\"') for line in wrapped]
    return [f'"""{lines[0]}"""'] if len(lines) == 1 else [f'"""{lines[0]}', *lines[1:], '"""']


def _title(stage: Stage, counters: Sequence[Value]) -> str:
    """It names the rounds that are written out, and not those that a loop counts."""
    looped = {len(x.origin.calls) for x in counters if x.origin}
    rounds = (x for depth, x in enumerate(stage.rounds) if depth not in looped)
    return ", ".join([stage.name, *(f"round {call.number + 1} of {n}" for call, n in rounds)])


def _heading(stage: Stage, statement: Statement, with_formulas: bool) -> Iterator[str]:
    """Such as "Layer 1: sum over edges + self", and under it the other formulas."""
    title, formulas = _title(stage, statement.loops), dict(stage.formulas if with_formulas else ())
    if "aggregate" in formulas and "neighbors" in formulas:
        title += f": {formulas['aggregate']} over {formulas['neighbors']}"
        del formulas["aggregate"], formulas["neighbors"]
    width = WIDTH - 8 - 4 * statement.depth
    texts = [("# ", title)]
    texts += (("#   ", f"{key}: {text}") for key, text in stage.formulas if key in formulas)
    for start, text in texts:
        yield from textwrap.wrap(
            printable(text), width, initial_indent=start, subsequent_indent="#     "
        )


def commented(statements: Sequence[Statement], stages: Sequence[Stage]) -> list[str]:
    """A layer's formulas stand above its first statement, once."""
    looped = {x.stage for x in statements if x.loops and 0 < x.stage <= len(stages)}
    looped = {number for number in looped if stages[number - 1].rounds}
    lines: list[str] = []
    reached, announced, shown, depth = 0, 0, set(), 0
    for statement in statements:
        is_first_of_block, depth = statement.depth > depth, statement.depth
        heading: list[str] = []
        if statement.stage in looped and not statement.loops:
            if announced <= reached < statement.stage:
                heading, announced = ["# The same in every round."], statement.stage
        elif reached < statement.stage <= len(stages):
            stage, reached = stages[statement.stage - 1], statement.stage
            heading = list(_heading(stage, statement, stage.name not in shown))
            shown.add(stage.name)
        starts_loop = statement.starts_loop
        if (heading or starts_loop) and lines and not is_first_of_block:
            lines.append("")
        lines += indented([*heading, statement.text], statement.depth)
    return lines
