"""The body of the emitted `__init__`, and the names of layers."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from blueprint.backends.torch.code import Code, as_code, bound, helper, listed, nn, rt, this
from blueprint.backends.torch.owners import owners
from blueprint.backends.torch.spellings.table import layer_at
from blueprint.ir import loops, ops
from blueprint.ir.declarations import Init, Module, ModulePath, dotted
from blueprint.ir.graph import Value, walk
from blueprint.ir.program import Program
from blueprint.passes.fallbacks import with_functions


def _paths(submodule: Value, counters: Mapping[Value, range]) -> Iterator[ModulePath]:
    return loops.paths_of(submodule, [counters[x] for x in submodule.args])


def modules_used(program: Program) -> dict[ModulePath, Module]:
    """In the spec's order, so that a seed gives the same weights on every back end."""
    used: set[ModulePath] = set()

    def collect(values: Sequence[Value], counters: dict[Value, range]) -> None:
        for x in values:
            if isinstance(x.op, loops.Round):
                counters[x] = x.op.rounds
            elif isinstance(x.op, ops.Submodule):
                used.update(_paths(x, counters))
            for function in x.op.functions:
                # A function's parameters stand for the last arguments of its caller.
                pairs = zip(function.parameters[::-1], x.args[::-1], strict=False)
                collect(walk(function.results), {a: counters[b] for a, b in pairs if b in counters})

    collect(program.values, {})
    return {path: module for path, module in program.modules.items() if path in used}


def _key(layer: Value, counters: Mapping[Value, str]) -> ModulePath:
    """Its path, with `{variable}` for each counter, up to the first that is not at hand."""
    assert isinstance(layer.op, ops.Submodule)
    keys, rounds = [], iter(layer.args)
    for key in layer.op.path:
        if key is None and (variable := counters.get(next(rounds))) is None:
            break
        keys.append(f"{{{variable}}}" if key is None else key)
    return tuple(keys)


def layer_names(
    layers: Iterable[Value], counters: Mapping[Value, str], modules: Mapping[ModulePath, Module]
) -> list[str]:
    """Literals for their names in the `state_dict`. A list stands for all of its layers."""
    keys = {_key(layer, counters) for layer in layers}
    starts = [(path, path[:n]) for path in modules for n in range(1, len(path) + 1)]
    left_out = modules.keys() - {path for path, start in starts if start in keys}
    whole = {start for _, start in starts} - {start for path, start in starts if path in left_out}
    shortest = {next((x[:n] for n in range(1, len(x)) if x[:n] in whole), x) for x in keys}
    places = {name: place for place, name in enumerate(dict.fromkeys(x[0] for x in modules))}
    names = map(dotted, sorted(shortest, key=lambda x: (places[x[0]], str(x))))
    return [f'f"{name}"' if "{" in name else f'"{name}"' for name in names]


def _made(module: Module) -> Code:
    return helper(module.kind)(*module.arguments, **dict((*module.keywords, *module.settings)))


def _draw(path: Sequence[Any], init: Init) -> Code:
    layer = layer_at(path)
    if len(path) > 2 and any(isinstance(key, str) for key in path[1:]):
        # A type checker knows nothing of the parts of a part, so these go by name.
        keys = ("{layer}" if isinstance(key, Code) else str(key) for key in path)
        prefix = "f" if any(isinstance(key, Code) for key in path) else ""
        layer = this.get_submodule(Code(f'{prefix}"{".".join(keys)}"'))
    if init.distribution == "normal":
        return rt.start_with(layer, nn.init.normal_, std=init.scale)
    if init.distribution == "uniform":
        return rt.start_with(layer, nn.init.uniform_, a=-init.scale, b=init.scale)
    draw = nn.init.zeros_ if init.distribution == "zeros" else nn.init.xavier_uniform_
    return rt.start_with(layer, draw)


def _first_number(path: ModulePath) -> int | None:
    return next((n for n, key in enumerate(path) if n and isinstance(key, int)), None)


def _draws(modules: Mapping[ModulePath, Module]) -> Iterator[Code]:
    """In the spec's order, with a loop for the rounds that draw alike."""

    def round_of(entry: tuple[ModulePath, Init]) -> tuple[str | int, ...]:
        place = _first_number(entry[0])
        return () if place is None else entry[0][place : place + 1]

    def in_any_round(path: ModulePath, counter: object) -> tuple[Any, ...]:
        place = _first_number(path)
        return path if place is None else (*path[:place], counter, *path[place + 1 :])

    drawn = [(path, module.init) for path, module in modules.items() if module.init]
    rounds = [(number, list(own)) for number, own in groupby(drawn, key=round_of)]

    def pattern(entry: tuple[int, Any]) -> object:
        place, (number, own) = entry
        return number and int(number[0]) - place, [(in_any_round(x, None), init) for x, init in own]

    for _, group in groupby(enumerate(rounds), key=pattern):
        alike = [entry for _, entry in group]
        (first,), own = alike[0][0] or (0,), alike[0][1]
        if len(alike) == 1:
            yield from (_draw(path, init) for path, init in own)
            continue
        counted = (
            Code("range")(first, int(first) + len(alike)) if first else Code("range")(len(alike))
        )
        yield Code("for layer in ", *bound(counted), ":")
        for path, init in own:
            yield Code("    ", *bound(_draw(in_any_round(path, Code("layer")), init)))


def _is_list(entry: Any) -> bool:
    return isinstance(entry, dict) and all(isinstance(key, int) for key in entry)


def _constructor(entry: Any) -> Code:
    """An entry is a module, or a dict of entries. In a list, unused numbers hold None."""
    if not isinstance(entry, dict):
        return as_code(None) if entry is None else _made(entry)
    if not _is_list(entry):
        named = [
            Code(f"{key}=", *bound(_constructor(x)))
            if isinstance(key, str)
            else Code(f'**{{"{key}": ', *bound(_constructor(x)), "}")
            for key, x in entry.items()
        ]
        return rt.Layers(*named)
    items = [entry.get(n) for n in range(max(entry) + 1)]
    entries: list[Code] = []
    for item, equal in groupby(items):
        count = len(list(equal))
        alike = Code(*bound(_constructor(item)), f" for _ in range({count})")
        if count == len(items) > 1:
            return nn.ModuleList(alike)
        entries += [Code("*(", *bound(alike), ")")] if count > 2 else [_constructor(item)] * count
    return nn.ModuleList(entries)


def init_lines(modules: Mapping[ModulePath, Module], opened: set[str]) -> list[Code]:
    """`opened` names the lists whose layers `forward` looks into, against torch's types."""
    tree: dict[Any, Any] = {}
    for path, module in modules.items():
        branch = tree
        for key in path[:-1]:
            branch = branch.setdefault(key, {})
        branch[path[-1]] = module
    lines = []
    for name, entry in tree.items():
        if isinstance(name, int):
            lines.append(this.add_module(str(name), _constructor(entry)))
            continue
        is_open = isinstance(entry, dict) and (
            name in opened or not _is_list(entry) or len(entry) <= max(entry)
        )
        annotation = (": ", *bound(rt.Any)) if is_open else ()
        lines.append(Code(f"self.{name}", *annotation, " = ", *bound(_constructor(entry))))
    return [*lines, *_draws(modules)]


def opened_lists(program: Program) -> set[str]:
    found = set()
    for x in with_functions(program.values):
        layers = [arg.op for arg in x.args if isinstance(arg.op, ops.Submodule)]
        found |= {str(op.path[0]) for op in layers if len(op.path) > 2 or not x.op.calls}
    return found


def checkpoint_lines(program: Program) -> list[Code]:
    """`program` is as it was checked."""
    lines = []
    if calls := owners(program):
        entries = (Code(*bound(name), ": ", *bound(list(marks))) for name, marks in calls.items())
        lines.append(rt.keep_owners(this, Code("{", *listed(entries), ",}")))
    if program.switched_off:
        lines.append(rt.skip_on_loading(this, *program.switched_off))
    return lines
