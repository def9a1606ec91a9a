"""Quick fixes: a diagnostic's help line, carried out.

Help lines keep to a few turns of phrase, such as "write A in place of B". A rule reads one of them
and proposes edits. A proposal is offered only if the checker, run on the result, finds the fault
gone, so an example in a help line is never taken for a fix.
"""

from __future__ import annotations

from collections import Counter

from blueprint.frontend.diagnostics import Diagnostic
from blueprint.lsp.drafts import Draft
from blueprint.lsp.edits import applied
from blueprint.lsp.fixes import formulas, structure, typing_slips
from blueprint.lsp.fixes.rules import Fault, Fix

__all__ = ["Fix", "fixes_for"]

_RULES = (*typing_slips.RULES, *formulas.RULES, *structure.RULES)
_OF_READING = ("yaml", "schema")


def _is_in_new_text(fix: Fix, offset: int) -> bool:
    shift = 0
    for edit in sorted(fix.edits):
        if 0 <= offset - edit.start - shift < len(edit.text):
            return True
        shift += len(edit.text) - (edit.end - edit.start)
    return False


def _mends(draft: Draft, fault: Diagnostic, fix: Fix) -> bool:
    after = draft.with_text(applied(draft.text, fix.edits)).as_written.diagnostics
    known, left = (Counter(x.message for x in found) for found in (draft.diagnostics, after))
    if fault.kind in _OF_READING:
        # Reading stops early, so the same slip further down, or any later fault, may show now.
        same = [x for x in after if x.message == fault.message and x.line <= fault.line]
        before = [x for x in draft.diagnostics if x.message == fault.message]
        return len(same) < sum(x.line <= fault.line for x in before)
    # A fault of reading would hide this one, and a new name must mean something.
    return left[fault.message] < known[fault.message] and not any(
        x.kind == "yaml" or (x.kind in ("syntax", "name") and _is_in_new_text(fix, x.place.start))
        for x in after
        if x.severity == "error" and left[x.message] > known[x.message]
    )


def fixes_for(draft: Draft, diagnostic: Diagnostic) -> list[Fix]:
    fault = Fault(draft, diagnostic)
    proposed: dict[str, Fix] = {}  # by the text that each gives
    for phrase, rule in _RULES:
        for match in phrase.finditer(diagnostic.help):
            for fix in rule(fault, match):
                if fix.edits:
                    proposed.setdefault(applied(draft.text, fix.edits), fix)
    return [fix for fix in proposed.values() if _mends(draft, diagnostic, fix)]
