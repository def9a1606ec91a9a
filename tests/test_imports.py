"""Imports run one way, and have no cycle. Those in functions and those for types count too."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import blueprint

PACKAGE = Path(blueprint.__file__).parent
# Each imports only from those before it.
ORDER = """limits resources compiling frontend groups runtime ir library proofs domains checker
explain report passes inference kernels backends compiler explainers importer api meshes
minibatch testing population atoms lsp cli""".split()  # noqa: SIM905
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def imports_of(name):
    for node in ast.walk(ast.parse(MODULES[name].read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (x.name for x in node.names if x.name in MODULES)
        elif isinstance(node, ast.ImportFrom) and node.module in MODULES:
            inner = (f"{node.module}.{x.name}" for x in node.names)
            yield from (x if x in MODULES else node.module for x in inner)


IMPORTS = {name: set(imports_of(name)) for name in MODULES}
INNER = {
    name: own for name, own in IMPORTS.items() if name not in ("blueprint", "blueprint.__main__")
}


def part_of(name):
    return name.split(".")[1] if "." in name else "the package itself"


def test_imports_run_one_way():
    assert set(map(part_of, INNER)) == set(ORDER)
    upward = [
        (name, other)
        for name, own in INNER.items()
        for other in own
        if other == "blueprint" or ORDER.index(part_of(other)) > ORDER.index(part_of(name))
    ]
    assert upward == []


def test_no_module_imports_itself_by_any_route():
    assert len(list(TopologicalSorter(IMPORTS).static_order())) == len(MODULES)


def test_only_the_runtime_is_copied_into_emitted_files():
    copied = {name for name in INNER if part_of(name) == "runtime"} | {
        "blueprint.groups.actions",
        "blueprint.groups.windows",
    }
    assert {other for name in copied for other in IMPORTS[name]} <= copied


def test_kernels_know_no_target_and_the_ir_no_back_end():
    spelled = [name for name, own in INNER.items() if any("backends.torch.code" in x for x in own)]
    assert spelled
    assert all(name.startswith("blueprint.backends.torch") for name in spelled)
