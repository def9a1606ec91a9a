"""Fixes within one formula."""

from __future__ import annotations

import re
from collections.abc import Iterator

from blueprint.frontend.syntax.tree import Apply, Expr, Name, Operation, operands_of, terms_in
from blueprint.library import FUNCTIONS
from blueprint.lsp.drafts import extent
from blueprint.lsp.edits import Edit, applied, with_layer
from blueprint.lsp.fixes.rules import Fault, Fix, Rules, parsed

RULES = Rules()

_FORMULA = r"[^;`]+?"


def _after_its_layer(fault: Fault, title: str, *edits: Edit | None) -> Fix:
    """With the layer that the help line wants first, if it names one."""
    wanted = re.match(r"after a layer `- (.+?)`", fault.diagnostic.help)
    if wanted is None:
        return Fix.of(title, *edits)
    layer = with_layer(fault.draft, wanted[1], fault.layer) if fault.layer else None
    return Fix.of(f"{title}, after `- {wanted[1]}`", layer, *edits)


@RULES.reading(
    rf"(?:instead|an invariant|midpoint, write|around it|an entry): ({_FORMULA})$",
    rf"^write ({_FORMULA}) alone$",
    rf"to the neighbors, or write ({_FORMULA})$",
    r"^write plain `(\w+)`$",
    r"(?:^write|, or) (\w+_[ij])(?= for the|, or turn)",
)
def _rewrite_term(fault: Fault, match: re.Match[str]) -> Iterator[Fix]:
    if fault.term and "; then" not in fault.diagnostic.help:
        yield _after_its_layer(fault, f"Write `{match[1]}`", fault.replaced(fault.term, match[1]))


def _operand(fault: Fault, written: str) -> Expr | None:
    wanted = parsed(written)
    operands = operands_of(fault.term) if fault.term else ()
    return next((x for x in operands if wanted and x.span.text == wanted.span.text), None)


@RULES.reading(rf"write ({_FORMULA} in place of [^;`]+)")
def _rewrite_operands(fault: Fault, match: re.Match[str]) -> Iterator[Fix]:
    edits = []
    for change in match[1].split(", and "):
        new, _, old = change.partition(" in place of ")
        operand = _operand(fault, old) or (fault.term if old == "the position" else None)
        edits.append(fault.replaced(operand, new) if operand else None)
    yield _after_its_layer(fault, f"Write {match[1]}", *edits)


@RULES.reading(rf"(?:^|values, )write ({_FORMULA})$")
def _follow_the_pattern(fault: Fault, match: re.Match[str]) -> Iterator[Fix]:
    """`write minimum(relu(x), 6)`: its names stand for the call's arguments, in their order."""
    pattern, call = parsed(match[1]), fault.call
    if pattern is None or call is None or call.keywords:
        return
    blanks = [x for x in terms_in(pattern) if isinstance(x, Name)]
    names = list(dict.fromkeys(x.name for x in blanks))
    if len(names) != len(call.args):
        return
    operands = [y for x in terms_in(pattern) if isinstance(x, Operation) for y in x.operands]
    filled = []
    for blank in blanks:
        argument = call.args[names.index(blank.name)]
        is_bracketed = isinstance(argument, Operation) and blank in operands
        text = f"({argument.span.text})" if is_bracketed else argument.span.text
        filled.append(Edit(*extent(blank.span), text))
    formula = applied(match[1], filled)
    yield Fix.of(f"Write `{formula}`", fault.replaced(call, formula))


@RULES.reading(r"(?:write|make it) ((\w+)\([^()]*\))")
def _give_other_arguments(fault: Fault, match: re.Match[str]) -> Iterator[Fix]:
    """`write flatten(4)`, of a call of that function with constants."""
    call, given = fault.call, parsed(match[1])
    if call is None or not isinstance(given, Apply) or call.function.name != match[2]:
        return
    if len(given.args) == len(call.args) and not any(isinstance(x, Name) for x in given.args):
        yield Fix.of(f"Write `{match[1]}`", fault.replaced(call, match[1]))


@RULES.reading(r"(?:^use|^pool with|ignores order:) (\w+(?:(?:, | or )\w+)*)(?=$|[,;]| here)")
def _call_another_function(fault: Fault, match: re.Match[str]) -> Iterator[Fix]:
    name = fault.call.function if fault.call else fault.term
    if isinstance(name, Name) and name.name in FUNCTIONS:
        for other in filter(FUNCTIONS.__contains__, re.split(", | or ", match[1])):
            yield Fix.of(f"Use `{other}`", Edit(*extent(name.span), other))


@RULES.reading(r"^use (\d+); ")
def _change_the_size(fault: Fault, match: re.Match[str]) -> Iterator[Fix]:
    call, even = fault.call, str(int(match[1]) - 1)
    for size in [*call.args, *(x for _, x in call.keywords)][::-1] if call else ():
        if size.span.text == even:
            yield Fix.of(f"Write `{match[1]}`", fault.replaced(size, match[1]))


@RULES.reading(
    r"^write (transport)\(v_j\)", r"^take (\w+)\(\.\.\.\) of it", r"(one_hot)\(\S+\) on it"
)
def _wrap_an_operand(fault: Fault, match: re.Match[str]) -> Iterator[Fix]:
    inner = list(terms_in(fault.term))[1:] if fault.term else []
    if match[1] == "transport":
        # An aggregator has no operand of its own, but takes the layer's message.
        inner = [x for x in inner or _message_terms(fault) if x.span.text.endswith("_j")]
    for term in (x for x in inner if isinstance(x, Name)):
        wrapped = f"{match[1]}({term.name})"
        yield Fix.of(f"Write `{wrapped}`", Edit(*extent(term.span), wrapped))


def _message_terms(fault: Fault) -> list[Expr]:
    return fault.terms_under((*fault.layer, "message")) if fault.layer else []


def _with_keyword(fault: Fault, call: Apply, key: str, value: str) -> Edit:
    for name, given in call.keywords:
        if name.name == key:
            return Edit(*extent(given.span), value)
    end = len(fault.draft.text[: call.span.end - 1].rstrip().removesuffix(","))
    return Edit(end, call.span.end - 1, f", {key}={value}")


@RULES.reading(r"leave the bias out")
def _drop_the_bias(fault: Fault, match: re.Match[str]) -> Iterator[Fix]:
    call = fault.call
    if call and call.function.name == "bias" and call.args:
        yield Fix.of("Leave the bias out", fault.replaced(call, fault.text(call.args[0])))
    elif call:
        yield Fix.of("Write `bias=false`", _with_keyword(fault, call, "bias", "false"))


@RULES.reading(r"^write (\w+)=(\w+)$")
def _set_a_keyword(fault: Fault, match: re.Match[str]) -> Iterator[Fix]:
    domain = fault.terms_under(("domain",))
    for call in (fault.call, *domain[:1]):
        if isinstance(call, Apply):
            edit = _with_keyword(fault, call, match[1], match[2])
            yield Fix.of(f"Write `{match[1]}={match[2]}`", edit)


@RULES.reading(r"^(?:drop|leave out) `(\w+)`(?: and `(\w+)`)?")
def _drop_keywords(fault: Fault, match: re.Match[str]) -> Iterator[Fix]:
    keywords = fault.call.keywords if fault.call else ()
    dropped = [(name, x) for name, x in keywords if name.name in match.groups()]
    edits = [Edit(fault.draft.text.rfind(",", 0, n.span.start), x.span.end, "") for n, x in dropped]
    yield Fix.of(f"Leave out {' and '.join(f'`{n.name}`' for n, _ in dropped)}", *edits)


@RULES.reading(r"^leave `(\w+)` out")
def _drop_a_factor(fault: Fault, match: re.Match[str]) -> Iterator[Fix]:
    if isinstance(product := fault.term, Operation):
        kept = [x for x in product.operands if x.span.text != match[1]]
        if len(kept) == 1:
            yield Fix.of(f"Leave `{match[1]}` out", fault.replaced(product, fault.text(kept[0])))
