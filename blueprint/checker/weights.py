"""Where each learned call's weights live in the `state_dict`."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from blueprint import limits
from blueprint.frontend.diagnostics import Refusal, Span
from blueprint.ir import ops
from blueprint.ir.declarations import Init, Module, ModulePath, Supplied, dotted
from blueprint.ir.graph import Value
from blueprint.ir.ops.constants import module_of


class Numbering:
    """The names of the calls that have none, in a spec's layers or in one call of a definition."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = set(taken)
        self._names: dict[Hashable, str] = {}
        self._numbers: Counter[str] = Counter()

    def name(self, function: str, place: Hashable) -> str:
        """`linear3`, for the third place at which an unnamed `linear` is evaluated."""
        while place not in self._names:
            self._numbers[function] += 1
            if (name := f"{function}{self._numbers[function]}") not in self._taken:
                self._names[place] = name
                self._taken.add(name)
        return self._names[place]


def chosen_names(formulas: Iterable[str]) -> list[str]:
    return re.findall(r"name\s*=\W*(\w+)", " ".join(formulas))


def _tied(first: Module, other: Module) -> Module | None:
    """One table for an `embed` and a `linear` with no bias, which starts as the first does."""
    by_kind = {x.kind: x for x in (first, other)}
    table, matrix = by_kind.get("nn.Embedding"), by_kind.get("nn.Linear")
    if not (table and matrix) or matrix.has_bias or table.arguments != matrix.arguments[::-1]:
        return None
    inputs = matrix.arguments[0]
    assert isinstance(inputs, int)
    init = first.init or (Init("uniform", inputs**-0.5) if first is matrix else None)
    return Module("TiedEmbedding", table.arguments, table.size, init=init)


class Weights:
    def __init__(self, supplied: Iterable[Supplied]) -> None:
        self.modules: dict[ModulePath, Module] = {}
        self.unnamed: dict[ModulePath, str] = {}  # the call behind each numbered name
        self.is_discarding = False
        self._uses: dict[ModulePath, list[Value]] = {}  # two, where weights are tied
        self._supplied = {x.name for x in supplied}
        self._first_use: dict[ModulePath, tuple[Span, ...]] = {}
        self._containers: set[ModulePath] = set()
        self._size = 0
        self._discarded: set[ModulePath] = set()

    @contextmanager
    def discarding(self) -> Iterator[None]:
        """Calls in this block own no weights. They keep their numbers, so a flag renames none."""
        outer, self.is_discarding = self.is_discarding, True
        try:
            yield
        finally:
            self.is_discarding = outer

    def other_use(self, path: ModulePath, calls: tuple[Span, ...]) -> tuple[Span, Span] | None:
        """If these weights were first used by other calls, the two calls at which the ways part."""
        if self.is_discarding:
            return None
        ways = zip(self._first_use.setdefault(path, calls), calls, strict=False)
        return next(((first, own) for first, own in ways if first != own), None)

    def switched_off(self) -> tuple[str, ...]:
        """The layers that only discarded branches call."""
        return tuple(sorted(map(dotted, self._discarded - self._uses.keys() - self._containers)))

    def _shared(self, path: ModulePath, module: Module) -> Value:
        uses = self._uses[path]
        for known in uses:
            if module_of(known).can_share(module):
                return known
        if len(uses) == 1 and (tied := _tied(self.modules[path], module)):
            self.modules[path] = tied
            uses.append(ops.Submodule(module, path)())
            return uses[-1]
        first, here = (replace(x, settings=()) for x in (module_of(uses[0]), module))
        advice = "give each use the same widths, or weights of its own"
        if {first.kind, here.kind} == {"nn.Embedding", "nn.Linear"}:
            advice = "to tie them, map the embedding's width to its labels, with bias=false"
        raise Refusal(
            f"the weights `{dotted(path)}` are shared, but are {first} at first and {here} here",
            advice,
        )

    def module(self, path: ModulePath, module: Module) -> Value:
        if self.is_discarding:
            self._discarded.add(path)
            return ops.Submodule(module, path)()
        if path in self._uses:
            return self._shared(path, module)
        if path[0] in self._supplied:
            raise Refusal(f"`{path[0]}` is the name of a module", "rename the weights", "name")
        enclosing = {path[:n] for n in range(1, len(path))}
        if path in self._containers or not self._uses.keys().isdisjoint(enclosing):
            name = dotted(min(self._uses.keys() & enclosing, key=len, default=path))
            raise Refusal(
                f"the name `{name}` is used for weights of two different layouts",
                "calls can share a name only inside the same depth of `repeat`",
                "name",
            )
        self._size += module.size
        if self._size > limits.PARAMETERS:
            raise Refusal(f"a model may have {limits.PARAMETERS:,} parameters", kind="limit")
        self._containers |= enclosing
        self.modules[path] = module
        self._uses[path] = [ops.Submodule(module, path)()]
        return self._uses[path][0]
