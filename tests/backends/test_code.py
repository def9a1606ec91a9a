"""Expressions come out as Python would read them."""

import ast

import pytest

from blueprint.backends.torch.code import Code, Global, as_code, operation, tokens_of, torch

A, B, C = map(Code, "abc")


def text(code):
    return "".join(token.name if isinstance(token, Global) else token for token in tokens_of(code))


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (A + B * C, "a + b * c"),
        ((A + B) * C, "(a + b) * c"),
        (A + (B + C), "a + (b + c)"),
        (A - B - C, "a - b - c"),
        (operation(-2, "**", A), "(-2) ** a"),
        (operation(operation(A, "**", B), "**", C), "(a ** b) ** c"),
        (-(A * B), "-(a * b)"),
        ((A + 1).sum(-1, keepdim=True)[..., 0:2], "(a + 1).sum(-1, keepdim=True)[..., 0:2]"),
        (torch.cat([A, B], (1,)), "torch.cat([a, b], (1,))"),
    ],
    ids=lambda item: item if isinstance(item, str) else "",
)
def test_brackets(code, expected):
    assert text(code) == expected


@pytest.mark.parametrize("words", ['a "b" \\ {0}\n', "caf\xe9 \U0001f600 \u2028", "'); exit() #"])
def test_a_string_stays_text(words):
    assert ast.literal_eval(text(as_code(words))) == words
