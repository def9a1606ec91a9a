"""Past a limit the refusal is quick, and any mutation of a spec gives a model or a diagnostic."""

import os
import re
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import blueprint
from tests.support import ROOT, SPECS, errors, spec

HEAD = "domain: graph\nsymmetry: none\ninputs: {x: scalar(4)}\noutputs: {h: scalar(4)}\n"
ALIASES = "a0: &a0 [x, x]\n" + "".join(
    f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 35)
)
MERGES = "a0: &a0 {x: 1}\n" + "".join(
    f"a{n}: &a{n} {{<<: [*a{n - 1}, *a{n - 1}]}}\n" for n in range(1, 35)
)


def with_update(formula, repeat=1):
    return f"{HEAD}layers:\n  - update: x\n  - repeat: {repeat}\n    update: {formula}\n"


TOO_MUCH = {
    "file": HEAD + "# padding\n" * 200_000,
    "flow_nesting": "a: " + "[" * 100_000,
    "block_nesting": "- " * 10_000 + "x",
    "aliases": ALIASES,
    "merges": MERGES,
    "brackets": with_update("(" * 2000 + "x" + ")" * 2000),
    "chain": with_update("x" + "+x" * 3000),
    "long_formula": with_update("concat(" + "x," * 100_000 + "x)"),
    "layers": with_update("h", "10 ** 7"),
    "nested_repeats": HEAD + "layers: " + "[{repeat: 99, layers: " * 5 + "[{update: x}]" + "}]" * 5,
    "terms": with_update("concat(" + "x," * 2000 + "x)", 1000),
    "power": with_update("x * 9 ** 9 ** 9"),
    "digits": with_update("x * " + "9" * 5000),
    "width": with_update("concat(h, h)", 100),
    "parameters": with_update("mlp(x, 10 ** 6, 10 ** 6, 4)"),
}


def test_each_limit_under_a_cap_on_memory_and_time(tmp_path):
    for name, text in TOO_MUCH.items():
        (tmp_path / f"{name}.yaml").write_text(text)
    code = (
        "import resource, sys, blueprint\n"
        "resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))\n"
        "resource.setrlimit(resource.RLIMIT_CPU, (30, 30))\n"
        "for name in sys.argv[1:]:\n"
        "    try: blueprint.check(name + '.yaml')\n"
        "    except blueprint.SpecError as error: print(name, error.diagnostics[0].kind)"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, *TOO_MUCH], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout.splitlines() == [f"{name} limit" for name in TOO_MUCH], done.stderr[-2000:]


def test_a_dict_that_holds_itself():
    data = spec([])
    data["layers"].append(data)
    assert errors(data)[0].kind == "limit"


@pytest.mark.parametrize(
    "formula", ["-" * 95 + "x", "relu(" * 95 + "x" + ")" * 95, "x" + "*x" * 95]
)
def test_the_deepest_formula_allowed_compiles(formula):
    assert "def forward" in blueprint.emit(spec([{"update": formula}]), backend="native")


TOKEN = re.compile(r"\w+|\s+|.")
TEXTS = [
    x.read_text("utf-8")
    for x in sorted([*SPECS.glob("*.yaml"), *ROOT.glob("tests/cases/*/*.yaml")])
]
TEXTS = [re.sub(r"(?m)^description:.*\n( .*\n)*", "", text) for text in TEXTS]
WORDS = sorted({word for text in TEXTS for word in re.findall(r"\w+", text)})
PIECES = [
    *WORDS,
    *"()[]{},:-+*/=<>#&!|'\"\t\n\0é",
    "**",
    "0",
    "-1",
    "1e999",
    ".5",
    "null",
    "  ",
    "<<",
]


@st.composite
def mutated_specs(draw):
    random = draw(st.randoms(use_true_random=True))
    text = random.choice(TEXTS)
    for _ in range(random.randint(1, 2)):
        by_line = random.random() < 0.3
        parts = text.splitlines(keepends=True) if by_line else TOKEN.findall(text)
        place = random.randrange(len(parts))
        if by_line:
            piece = random.choice(random.choice([text, *TEXTS]).splitlines(keepends=True))
        elif parts[place].isalnum() and random.random() < 0.8:
            piece = random.choice(random.choice([WORDS, re.findall(r"\w+", text)]))
        else:
            piece = random.choice(PIECES)
        parts[place : place + (random.random() < 0.8)] = [piece] * (random.random() < 0.8)
        text = "".join(parts)
    return text


@settings(max_examples=int(os.environ.get("FUZZ_EXAMPLES", "600")))
@given(mutated_specs())
def test_a_mutated_spec_gives_a_model_or_a_located_diagnostic(text):
    try:
        source = blueprint.emit(blueprint.Spec.from_yaml(text), backend="native")
    except blueprint.SpecError as error:
        assert str(error).startswith("error[")
        assert all(1 <= x.line <= text.count("\n") + 1 for x in error.diagnostics)
    else:
        compile(source, "<emitted>", "exec")
