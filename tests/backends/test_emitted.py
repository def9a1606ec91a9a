import ast
import inspect
import re
import shutil
import subprocess
import sys
import traceback

import pytest
import torch

import blueprint
from tests.support import BACKENDS, ROOT, SPECS, built, spec
from tests.versions import needs_onnx_operators

HOSTILE = 'a """ b \\ \' \\N{ {0} \r \x0c \u2028 """; raise SystemExit("ran") #\n"'
EMIT_EVERY_SPEC = """
import pathlib, sys
import blueprint
specs, folder, *backends = sys.argv[1:]
for path in pathlib.Path(specs).glob("*.yaml"):
    for backend in backends:
        source = blueprint.emit(path, backend=backend)
        pathlib.Path(folder, f"{path.stem}_{backend}.py").write_text(source, "utf-8")
assert not {"torch", "hypothesis"} & set(sys.modules)
"""


def run(*arguments):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def emitted(tmp_path_factory):
    """A folder with every shipped spec on every back end, emitted without importing torch."""
    folder = tmp_path_factory.mktemp("emitted")
    run("-c", EMIT_EVERY_SPEC, SPECS, folder, *BACKENDS)
    assert len(list(folder.iterdir())) == len(list(SPECS.glob("*.yaml"))) * len(BACKENDS)
    return folder


def is_model(node):
    return isinstance(node, ast.ClassDef) and "On a " in (ast.get_docstring(node) or "")


def test_every_emitted_file_imports_only_torch(emitted):
    for file in emitted.iterdir():
        text = file.read_text("utf-8")
        packages = set(re.findall(r"(?m)^ *(?:import|from(?= \S+ import)) (\w+)", text))
        assert packages - sys.stdlib_module_names == {"torch"}, file


def test_every_emitted_file_is_clean_under_ruff(emitted):
    rules = ["--select", "E,F,W,I,B,UP", "--ignore", "E501", "--target-version", "py311"]
    run("-m", "ruff", "check", "--isolated", "--no-cache", *rules, emitted)
    run("-m", "ruff", "format", "--check", "--isolated", "--no-cache", "--line-length=100", emitted)


@needs_onnx_operators
def test_every_emitted_file_is_clean_under_mypy(emitted, tmp_path):
    """Under the project's own settings, so that what `make lint` learned of torch still serves."""
    if (ROOT / ".mypy_cache").is_dir():
        shutil.copytree(ROOT / ".mypy_cache", tmp_path, dirs_exist_ok=True)
    files = (*emitted.glob("*_torch.py"), *emitted.glob("*_native.py"))
    for name, backend in (("gat", "auto"), ("typed_rgcn", "triton")):
        files += (tmp_path / f"{name}.py",)
        files[-1].write_text(blueprint.emit(SPECS / f"{name}.yaml", backend=backend), "utf-8")
    run("-m", "mypy", "--cache-dir", tmp_path, *{x.read_bytes(): x for x in files}.values())


@pytest.mark.parametrize("backend", BACKENDS)
def test_every_variable_has_a_name_that_says_something(emitted, backend):
    libraries = " ".join(x.read_text("utf-8") for x in SPECS.parent.glob("libraries/*.yaml"))
    for path in SPECS.glob("*.yaml"):
        text = path.read_text("utf-8")
        words = set(re.findall(r"\w+", text + libraries * ("\nuse:" in text)))
        tree = ast.parse((emitted / f"{path.stem}_{backend}.py").read_text("utf-8"))
        model = next(x for x in tree.body if is_model(x))
        names = {x.id for x in ast.walk(model) if isinstance(x, ast.Name)}
        stems = {re.sub(r"(_\d+|_[ij])+$", "", name) for name in names} - words - {"F", "nn", "_"}
        assert {stem for stem in stems if len(stem) < 3} <= {"h", "m", "x"}, path


def test_kernels_come_last_under_names_that_say_what_they_compute():
    body = ast.parse(blueprint.emit(SPECS / "gat.yaml", backend="native")).body
    last = max(n for n, x in enumerate(body) if isinstance(x, ast.FunctionDef | ast.ClassDef))
    names = [x.targets[0].id for x in body[last + 1 :]]
    assert {"_C_PRELUDE", "_M_SOURCE", "_m_kernel"} <= set(names)


def test_only_the_helpers_in_use_are_copied():
    source = blueprint.emit(SPECS / "mlp.yaml")
    assert "class Edges" not in source
    assert "def softmax" not in source


def test_a_description_stays_text():
    model = blueprint.build(spec([{"update": "x"}], description=HOSTILE, name=HOSTILE))
    assert 'raise SystemExit("ran")' in type(model).__doc__
    assert type(model).__name__ == "ABN0RaiseSystemExitRan"


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "name", ["forward", "torch", "F", "like", "floats", "nodes", "mask", "len", "t"]
)
def test_awkward_names_work(name, backend):
    layer = {
        "let": {"lambda": f"relu({name})"},
        "message": "lambda_j",
        "aggregate": "sum",
        "update": {name: "m"},
    }
    fields = {name: "scalar"}
    model = built(spec([layer], fields, {**fields}), backend)
    given = {name: torch.tensor([2.0, 3]).double(), "edge_index": torch.tensor([[0], [1]])}
    assert model(**given).tolist() == [0, 2]


@pytest.mark.parametrize("name", ["Edges", "Tensor", "nn", "torch", "floats", "Bias", "test"])
def test_the_class_may_share_a_name_with_a_helper(name):
    model = blueprint.build(spec([{"update": "bias(sum(x_j))"}], name=name))
    assert type(model).__name__ == name
    assert model(torch.ones(2, 4), torch.tensor([[0], [1]])).sum() == 4


def test_argument_order():
    inputs = {"g": "scalar per sample", "e": "scalar per edge", "x": "scalar(4)", "y": "scalar"}
    with_edges = blueprint.build(spec([{"update": "x + y + g + sum(e)"}], inputs))
    names = "x y edge_index g e batch num_samples"
    assert " ".join(inspect.signature(with_edges.forward).parameters) == names
    assert (
        "edge_index"
        not in inspect.signature(blueprint.build(SPECS / "mlp.yaml").forward).parameters
    )


def test_a_seed_gives_the_same_weights_on_every_back_end():
    states = []
    for backend in BACKENDS:
        torch.manual_seed(1)
        states.append(blueprint.build(SPECS / "gatv2.yaml", backend=backend).state_dict())
    torch.testing.assert_close(states[1:], states[:-1])


def test_a_traceback_shows_the_emitted_line():
    with pytest.raises(ValueError, match="edge_index") as caught:
        blueprint.build(SPECS / "gcn.yaml")(torch.ones(2, 16))
    assert "edges = checked_edges(" in "".join(traceback.format_exception(caught.value))


def test_a_deep_model_needs_no_deep_recursion():
    layer = {"repeat": 1000, "shared": True, "update": "h + param(1, init=1)"}
    model = blueprint.build(spec([{"update": "x"}, layer]))
    assert model(torch.zeros(1, 4)).tolist() == [[1000] * 4]


def test_a_layer_frees_its_values_on_the_edges():
    def layer(name):
        return {"let": {name: "h_i * h_j"}, "update": f"linear(sum({name} * sin({name})), 4)"}

    model = blueprint.build(
        spec([{"update": "x"}, layer("first"), layer("second")]), backend="torch"
    )
    held = []

    def look(layer, args):
        frame = next(x.frame for x in inspect.stack() if x.function == "forward")
        held.append({name for name in ("first", "second") if name in frame.f_locals})

    model.linear2.register_forward_pre_hook(look)
    model(torch.randn(5, 4), torch.randint(5, (2, 12)))
    assert held == [{"second"}]
