"""Which helpers are copied into an emitted file, and how they are written there."""

import ast
import importlib
import re
import subprocess
import sys
from functools import cache

import pytest

import blueprint
from blueprint.backends.torch import helpers, runtime_source
from blueprint.backends.torch.helpers import global_names, helpers_for, joined
from tests.support import SPECS
from tests.versions import needs_onnx_operators

NAMES = sorted(path.stem for path in SPECS.glob("*.yaml"))
# Tensors have these too, so a read counts only on a variable that is named for a runtime object.
TENSOR_METHODS = {"sum", "mean", "max", "min", "std", "softmax", "pad"}
RUNTIME_OBJECT = r"self|\w*(nodes|edges|groups|steps|mesh|cells|blocks|clusters|coarse|Groups)\w*"


@cache
def emitted(name):
    return blueprint.emit(SPECS / f"{name}.yaml", backend="torch")


def run(tool, *arguments, **options):
    command = [sys.executable, "-m", tool, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)


def as_file(names, methods=(), renamed=None):
    imports, sources = helpers_for(set(names), set(methods), renamed or {})
    return f"{imports}\n\n\n{joined(sources)}\n"


def methods_of(source):
    classes = (x for x in ast.parse(source).body if isinstance(x, ast.ClassDef))
    return {f"{x.name}.{y.name}" for x in classes for y in x.body if isinstance(y, ast.FunctionDef)}


def test_a_gcn_is_at_most_385_lines():
    assert len(emitted("gcn").splitlines()) <= 385


def unused_definitions(source):
    """Those that no chain of names leads to from the model. This shares no code with `helpers`."""
    tree = ast.parse(source)
    parts, roots = {}, []
    for top in tree.body:
        target = top.targets[0] if isinstance(top, ast.Assign) else getattr(top, "target", top)
        name = getattr(target, "id", None) or getattr(target, "name", None)
        if name not in global_names():
            roots.append(top)
        elif isinstance(top, ast.ClassDef):
            parts[name] = list(top.bases)
            for x in top.body:
                is_method = isinstance(x, ast.FunctionDef)
                if is_method and not (x.name.startswith("__") or x.name in helpers.CALLED_BY_TORCH):
                    parts.setdefault(f".{x.name}", []).append(x)
                else:
                    parts[name].append(x)
        else:
            parts[name] = [top]
    while roots:
        for node in ast.walk(roots.pop()):
            if isinstance(node, ast.Name):
                roots += parts.pop(node.id, [])
            elif isinstance(node, ast.Attribute):
                receiver = re.sub(r"\(.*\)", lambda x: x[0][:40], ast.unparse(node.value))
                is_ours = re.match(rf"\(?(\w+\.)?({RUNTIME_OBJECT})(\.by_sender|\(|$)", receiver)
                if node.attr not in TENSOR_METHODS or is_ours:
                    roots += parts.pop(f".{node.attr}", [])
    return list(parts)


@pytest.mark.parametrize("name", NAMES)
def test_nothing_unused_is_copied(name):
    assert unused_definitions(emitted(name)) == []


def test_the_search_for_unused_methods_is_not_fooled_by_a_tensor():
    assert ".max" in unused_definitions(as_file({"Groups"}, {"max"}) + "Groups(x.max(), 1)")


@needs_onnx_operators
def test_a_method_of_a_tensor_keeps_no_method_of_ours():
    found = methods_of(as_file({"batched_nodes", "edge_dot", "given_edges"}))
    assert "Groups.spread" in found
    assert not {"Groups.max", "Groups.mean", "Groups.pad", "EqualSamples.max"} & found


def test_a_method_may_be_asked_for_on_one_class():
    names = {"batched_nodes", "given_edges"}
    assert {"Groups.max", "EqualSamples.max"} <= methods_of(as_file(names, {"max"}))
    found = methods_of(as_file(names, {"Edges.max"}))
    assert "Groups.max" in found
    assert "EqualSamples.max" not in found


def test_a_method_that_is_always_overridden_is_left_out():
    assert "class Runs" not in as_file({"grid_cells"}, {"sum"})


def test_a_base_class_with_one_user_is_merged_into_it():
    source = as_file({"checked_edges"}, {"counts"})
    assert methods_of(source) == {"Edges.__init__", "Edges.counts"}
    assert "Groups" not in source


def test_every_method_that_overrides_one_of_torch_is_kept():
    for module in map(importlib.import_module, runtime_source._sources()):
        for name, kind in vars(module).items():
            if isinstance(kind, type) and kind.__module__ == module.__name__:
                foreign = [x for x in kind.__mro__ if x.__module__.startswith("torch")]
                own = runtime_source.runtime().definitions[name].methods
                wanted = {f"{name}.{x}" for x in own if any(hasattr(base, x) for base in foreign)}
                assert wanted <= methods_of(as_file({name}))


def test_every_helper_and_import_can_be_renamed():
    renamed = {name: f"{name}_" for name in global_names()}
    definitions = runtime_source.runtime().definitions.values()
    methods = {method for x in definitions for method in x.methods}
    source = as_file(global_names(), methods, renamed)
    done = run("ruff", "check", "--isolated", "--select", "F821", "-", input=source)
    assert done.returncode == 0, done.stdout
    assert '-> "Edges_":' in source
    assert "must be a tensor" in source
    restored = re.sub(r"\b(\w+)_\b", lambda x: x[1] if x[1] in renamed else x[0], source)
    plain = as_file(global_names(), methods)
    assert restored.partition("\n\n\n")[2] == plain.partition("\n\n\n")[2]


def test_constants_keep_their_comments_and_stand_together():
    source = as_file({"KNN_TIE", "LONG_SUM", "NamedTuple", "unknown"})
    assert source.startswith("from typing import NamedTuple\n\n\n")
    assert "tied with it.\nKNN_TIE = " in source
    assert source.count("\n\n") == 1
