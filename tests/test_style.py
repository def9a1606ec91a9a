"""Rules of style that ruff doesn't have."""

import ast
from pathlib import Path

import pytest

import blueprint

PACKAGE = Path(blueprint.__file__).parent

_SEQUENCES = (ast.List, ast.Tuple, ast.JoinedStr, ast.ListComp)
_PREDICATES = {"bool", "all", "any", "isinstance", "hasattr", "callable", "startswith", "endswith"}
_FLAG_PREFIXES = ("is_", "has_", "can_", "with_", "needs_", "takes_", "uses_")


def _name(node):
    node = node.func if isinstance(node, ast.Call) else node
    return getattr(node, "id", None) or getattr(node, "attr", "")


def _is_sequence(node):
    is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
    return is_text or isinstance(node, _SEQUENCES)


def _is_python_condition(node):
    """Whether this gives a Python bool, whatever its operands are."""
    if isinstance(node, ast.Compare):
        return isinstance(node.ops[0], ast.Is | ast.IsNot | ast.In | ast.NotIn)
    if isinstance(node, ast.UnaryOp):
        return isinstance(node.op, ast.Not)
    if isinstance(node, ast.BoolOp):
        return any(isinstance(x, ast.Compare) or _is_python_condition(x) for x in node.values)
    return isinstance(node, ast.Call) and _name(node) in _PREDICATES


def _flags(tree):
    """The names that the file declares as `bool`, or assigns a condition to."""
    names = set()
    for node in ast.walk(tree):
        if _name(getattr(node, "annotation", None) or getattr(node, "returns", None)) == "bool":
            names.add(getattr(node, "arg", None) or getattr(node, "name", "") or _name(node.target))
        elif isinstance(node, ast.Assign) and _is_python_condition(node.value):
            names.update(map(_name, node.targets))
    return names - {""}


def conditions_as_products(source):
    """The lines on which a value is multiplied by a condition.

    A product with a comparison may be a mask of a tensor or an array, and so may one with a name
    like `is_hub`. Such a product counts only in a file with no arrays, or beside a literal.
    """
    tree = ast.parse(source)
    flags = _flags(tree)
    has_arrays = any(_name(node) in ("torch", "np", "Tensor") for node in ast.walk(tree))

    def is_condition(factor, other):
        if _is_python_condition(factor) or _name(factor) in flags:
            return True
        if isinstance(factor, ast.Compare) or _name(factor).startswith(_FLAG_PREFIXES):
            return _is_sequence(other) or not has_arrays
        # Words are never repeated, so whatever multiplies them is a condition.
        words = isinstance(other, ast.Constant) and _is_sequence(other) and other.value
        return isinstance(other, ast.JoinedStr) or sum(map(str.isalpha, words or "")) > 1

    lines = []
    for node in ast.walk(tree):
        if isinstance(node, ast.BinOp | ast.AugAssign) and isinstance(node.op, ast.Mult):
            a, b = (
                (node.left, node.right)
                if isinstance(node, ast.BinOp)
                else (node.target, node.value)
            )
            if is_condition(a, b) or is_condition(b, a):
                lines.append(node.lineno)
    return lines


@pytest.mark.parametrize(
    ("source", "is_found"),
    [
        ('"text" * flag', True),
        ('f"{x}" * y', True),
        ("[x] * bool(y)", True),
        ("n * (a > b)", True),
        ("steps *= a != b", True),
        ("(not a) * n", True),
        ("[x] * rep.has_components", True),
        ("def f(bias: bool): return [w] * bias", True),
        ("torch.ones(2) * (x is None)", True),
        ("torch.ones(2) * (x > 0)", False),
        ('"    " * depth', False),
        ("[None] * 4", False),
        ("n * (a or 1)", False),
    ],
)
def test_the_search_for_products(source, is_found):
    assert bool(conditions_as_products(source)) == is_found


def test_no_condition_is_written_as_a_product():
    paths = sorted(PACKAGE.rglob("*.py"))
    found = [
        f"{path.relative_to(PACKAGE)}:{line}"
        for path in paths
        for line in conditions_as_products(path.read_text("utf-8"))
    ]
    assert paths
    assert not found, "use `if` in " + ", ".join(found)
