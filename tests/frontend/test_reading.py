"""Specs as people save and type them."""

import copy
import pickle

import jsonschema
import pytest
import yaml

import blueprint
from blueprint import Layer, Spec
from blueprint.frontend.spec.schema import json_schema
from tests.support import SPECS, errors, from_text, spec

CLEAN = """\
name: Net
domain: graph
symmetry: permutation
params: {scale: 1e-6}
inputs:
  no: scalar(4)
layers:
  - message: scale * linear(no_j, 4)
    aggregate: sum
  - message: scale * linear(h_j, 4)
    aggregate: sum
outputs:
  h: scalar(4)
"""
FORMULA = "scale * linear(no_j, 4)"
MERGED = CLEAN.replace("  - message", "  - &first\n    message", 1).replace(
    "(h_j, 4)\n    aggregate: sum", "(h_j, 4)\n    <<: *first"
)
SAVED = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "bom": "\ufeff" + CLEAN,
    "comment": "# Schütt, 图 \N{GRINNING FACE}\n" + CLEAN,
    "markers": f"---\n{CLEAN}...\n",
    "no last newline": CLEAN.rstrip(),
    "quoted": CLEAN.replace(FORMULA, f'"{FORMULA}"'),
    "folded": CLEAN.replace(FORMULA, ">-\n      scale *\n      linear(no_j, 4)"),
    "continued": CLEAN.replace(FORMULA, "scale *\n      linear(no_j, 4)"),
    "merged": MERGED,
}


def code(source):
    return [line for line in blueprint.emit(source).splitlines() if "#" not in line]


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_the_same_model_and_true_positions(text, tmp_path):
    path = tmp_path / "net.yaml"
    path.write_bytes(text.encode())
    assert code(path) == code(Spec.from_yaml(CLEAN))
    broken = text.replace("linear(no_j", "lineer(no_j")
    path.write_bytes(broken.encode())
    error = errors(path)[0]
    assert broken.lstrip("\ufeff").splitlines()[error.line - 1][error.column - 1 :][:6] == "lineer"


def test_a_dict_from_safe_load_reads_its_numbers():
    text = CLEAN.replace("no", "x")
    assert yaml.safe_load(text)["params"]["scale"] == "1e-6"
    assert code(yaml.safe_load(text)) == code(Spec.from_yaml(text))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (CLEAN.encode("utf-16"), "UTF-8"),
        (("# caf\xe9\n" + CLEAN).encode("latin-1"), "UTF-8"),
        (CLEAN.replace("  no:", "\tno:").encode(), "tabs"),
        (b"", "empty"),
        (b"- a\n- b\n", "mapping"),
        (b"a: !!python/object/apply:os.getcwd []", "tags"),
        (b"a: &a [*a]", "itself"),
        (CLEAN.replace("aggregate: sum", "update:\n      h: m\n      h: h").encode(), "list form"),
        (f"{CLEAN}---\n{CLEAN}".encode(), "single document"),
    ],
)
def test_an_unreadable_file_gets_its_cause(content, words, tmp_path):
    (tmp_path / "a.yaml").write_bytes(content)
    assert words in str(errors(tmp_path / "a.yaml")[0])


def test_a_formula_split_at_its_comma_is_shown_whole():
    with pytest.raises(blueprint.SpecError, match=r"block form[\s\S]*h: linear\(x, 64\)\Z"):
        from_text("layers:\n  - update: {h: linear(x, 64)}\n")


def test_a_spec_is_written_back_in_its_own_order():
    data = {"outputs": {"h": "scalar(4)"}} | spec([{"aggregate": "sum", "message": "x_j"}])
    text = Spec.from_dict(data).to_yaml()
    assert text.startswith("outputs:")
    assert text.index("aggregate") < text.index("message")
    assert Spec.from_yaml(text) == Spec(**data)


def test_typed_objects_can_be_built_and_varied():
    model = Spec(**spec([Layer(update="linear(x, 4)")]))
    assert blueprint.check(model).parameters == 20
    read = Spec.from_yaml(model.to_yaml())
    read.layers.append(Layer(update="bias(h)"))
    assert blueprint.check(read).parameters == 24
    assert blueprint.check(read.model_copy(update={"symmetry": "none"})).guarantees == []
    assert pickle.loads(pickle.dumps(read)) == copy.deepcopy(read) == read


def test_an_error_survives_pickle():
    error = blueprint.SpecError(errors(spec([{"update": "y"}])))
    assert str(pickle.loads(pickle.dumps(error))) == str(error)


def test_every_shipped_spec_fits_the_schema_and_a_misspelt_key_does_not():
    validator = jsonschema.Draft202012Validator(json_schema())
    for path in SPECS.glob("*.yaml"):
        validator.validate(yaml.safe_load(path.read_text("utf-8")))
    assert not validator.is_valid(spec([{"neighbours": "all"}]))
    assert all(x["description"] for x in json_schema()["$defs"]["Layer"]["properties"].values())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("domain:\xa0graph\nsymmetry: none\n", "no-break space"),
        ("```yaml\ndomain: graph\n```\n", "Markdown"),
    ],
)
def test_what_comes_along_with_pasted_text_is_named(text, cause):
    with pytest.raises(blueprint.SpecError, match=cause):
        blueprint.check(blueprint.Spec.from_yaml(text))
