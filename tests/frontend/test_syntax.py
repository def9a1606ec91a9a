"""Formulas to trees, with each part's place."""

import pytest

from blueprint.frontend.diagnostics import Refusal, Source, Span
from blueprint.frontend.syntax.parser import parse_declaration, parse_formula
from blueprint.frontend.syntax.text import Text
from blueprint.frontend.syntax.tree import Apply, Operation, Slice, names_in


def text_of(formula):
    return Text(formula, Span(Source("spec", f"key: {formula}"), 5, 5 + len(formula)))


def bracketed(expr):
    if isinstance(expr, Operation):
        parts = [bracketed(x) for x in expr.operands]
        return (
            f"({expr.symbol}{parts[0]})"
            if len(parts) == 1
            else f"({f' {expr.symbol} '.join(parts)})"
        )
    return expr.span.text


@pytest.mark.parametrize(
    ("formula", "tree"),
    [
        ("a + b * c", "(a + (b * c))"),
        ("a - b - c", "((a - b) - c)"),
        ("-a ** 2", "(-(a ** 2))"),
        ("a ** b ** c", "(a ** (b ** c))"),
        ("a / b // c", "((a / b) // c)"),
        ("a + 1 > b", "((a + 1) > b)"),
    ],
)
def test_operators_bind_as_in_python(formula, tree):
    assert bracketed(parse_formula(text_of(formula))) == tree


def test_a_call_knows_where_each_part_stands():
    call = parse_formula(text_of("linear(x_j[0:2], 4, bias=false)"))
    assert isinstance(call, Apply) and isinstance(call.args[0], Slice)
    assert [(x.span.column, x.span.text) for x in call.args] == [(13, "x_j[0:2]"), (23, "4")]
    assert [key.name for key, _ in call.keywords] == ["bias"]
    assert names_in(call) == ["x_j"]


def test_a_declaration():
    declared = parse_declaration(text_of("scalar(4) per edge"))
    assert (declared.subject.span.text, declared.per.name) == ("scalar(4)", "edge")


@pytest.mark.parametrize("formula", ["a +", "f(a", "a b", "a ? b"])
def test_what_is_no_formula_is_refused(formula):
    with pytest.raises(Refusal) as caught:
        parse_formula(text_of(formula))
    assert caught.value.kind == "syntax"
