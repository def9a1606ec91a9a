"""The trial of definitions: a formula or a layer means the same once it is wrapped in one."""

import re

import torch

import blueprint
from blueprint.frontend.spec.writer import write_yaml
from tests.hunt.agreement import outputs_of
from tests.hunt.fault import Fault
from tests.hunt.inputs import drawn
from tests.hunt.specs import lowered
from tests.support import built


def _read_by(text, names):
    words = re.findall(r"[A-Za-z]\w*", str(text))
    return [x for x in names if {x, f"{x}_i", f"{x}_j"} & set(words)]


def _as_formula(random, layer, names):
    """The layer with one of its formulas as a call, and the definition."""
    keys = [key for key in ("message", "attention", "update", "pool") if key in layer]
    key = random.choice(keys)
    name, formula = None, layer[key]
    if isinstance(formula, dict):
        name, formula = random.choice(list(formula.items()))
    if not isinstance(formula, str) or formula.isidentifier():
        return None
    call = f"wrapped({', '.join(_read_by(formula, [*names, 'm', 'alpha']))})"
    return layer | {key: layer[key] | {name: call} if name else call}, {call: formula}


def _changes_nodes(layer):
    return "over" in layer or any(map(_changes_nodes, layer.get("layers", ())))


def _as_block(layer, names, results):
    """Its layers start on the set of its first argument, which must be the domain's own."""
    if "x" not in names or _changes_nodes(layer) or len(results) != 1:
        return None
    call = f"wrapped({', '.join(dict.fromkeys(['x', *_read_by(layer, names)]))})"
    (name,) = results
    return {"update": {name: call}}, {call: {"layers": [layer], "result": name}}


def wrapped(random, spec):
    """The spec with one layer or formula moved into a definition, or None."""
    number = random.randrange(len(spec["layers"]))
    layer, earlier = spec["layers"][number], spec["layers"][:number]
    before, after = (lowered({**spec, "layers": x}) for x in (earlier, [*earlier, layer]))
    if not (before and after) or "unpool" in layer:
        return None
    listed = [name for name in before.domain.layout.edge_sets if name != "edges"]
    names = [*before.level.fields, *listed, *spec.get("nodes", ())]
    if "layers" in layer or "state" in layer or random.random() < 0.5:
        made = [x for x in after.level.fields if x not in before.level.fields]
        later = [spec["layers"][number + 1 :], spec["outputs"]]
        found = _as_block(layer, names, _read_by(later, made) or made[-1:])
    else:
        found = _as_formula(random, layer, [*names, *layer.get("let", ())])
    if found is None:
        return None
    layers = [*earlier, found[0], *spec["layers"][number + 1 :]]
    return {**spec, "define": found[1], "layers": layers}


def _verdict(spec):
    try:
        return [(x.symmetry, x.status) for x in blueprint.check(spec).guarantees]
    except blueprint.SpecError as error:
        errors = (x for x in error.diagnostics if x.severity == "error")
        return sorted({x.symmetry or x.message for x in errors})


def try_definitions(spec, backends, random):
    tries = (wrapped(random, spec) for _ in range(4 if spec["layers"] else 0))
    if (other := next(filter(None, tries), None)) is None:
        return False
    if (found := _verdict(other)) != (expected := _verdict(spec)):
        raise Fault(f"a definition gives {found}, and not {expected}\n{write_yaml(other)}")
    arguments, results = drawn(spec, random), []
    for written in (spec, other):
        try:
            results.append(outputs_of(built(written, unchecked=True), arguments))
        except ValueError as error:
            if not results:
                return False
            raise Fault(f"a definition raises {error}\n{write_yaml(other)}") from error
    for one, another in zip(*results, strict=True):
        if not torch.allclose(one, another, rtol=1e-8, atol=1e-10, equal_nan=True):
            raise Fault(f"a definition changes the numbers\n{write_yaml(other)}")
    return True
