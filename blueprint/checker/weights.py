"""Where each learned call's weights live in the `state_dict`."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from blueprint import limits
from blueprint.frontend.diagnostics import Refusal, Span
from blueprint.ir import ops
from blueprint.ir.declarations import Module, ModulePath
from blueprint.ir.graph import Value
from blueprint.ir.ops.constants import module_of

_LONGEST_FORMULA = 200


class Weights:
    def __init__(self, formulas: str) -> None:
        self._chosen = set(re.findall(r"name\s*=\W*(\w+)", formulas))
        self._automatic: dict[Hashable, str] = {}
        self._numbers: Counter[str] = Counter()
        self._modules: dict[ModulePath, Value] = {}
        self.modules: dict[ModulePath, Module] = {}
        self._first_use: dict[ModulePath, Span] = {}
        self.unnamed: dict[str, str] = {}
        self._containers: set[ModulePath] = set()
        self._size = 0
        self._is_discarding = False
        self._discarded: set[ModulePath] = set()

    @contextmanager
    def discarding(self) -> Iterator[None]:
        """Calls in this block own no weights. They keep their numbers, so a flag renames none."""
        outer, self._is_discarding = self._is_discarding, True
        try:
            yield
        finally:
            self._is_discarding = outer

    def automatic_name(self, function: str, place: Hashable, formula: Span | None) -> str:
        """`linear3`, for the third place at which an unnamed `linear` is evaluated."""
        while place not in self._automatic:
            self._numbers[function] += 1
            if (name := f"{function}{self._numbers[function]}") not in self._chosen:
                self._automatic[place] = name
                self.unnamed[name] = formula.text[:_LONGEST_FORMULA] if formula else ""
        return self._automatic[place]

    def other_use(self, path: ModulePath, span: Span) -> Span | None:
        """Where these weights were first used, unless that is here."""
        if self._is_discarding or self._first_use.setdefault(path, span) == span:
            return None
        return self._first_use[path]

    def switched_off(self) -> tuple[str, ...]:
        """The layers that only discarded branches call."""
        return tuple(
            sorted(
                ".".join(map(str, x))
                for x in self._discarded - self._modules.keys() - self._containers
            )
        )

    def module(self, path: ModulePath, module: Module) -> Value:
        name, enclosing = ".".join(map(str, path)), {path[:n] for n in range(1, len(path))}
        if self._is_discarding:
            self._discarded.add(path)
            return ops.Submodule(module, path)()
        if known := self._modules.get(path):
            if not module_of(known).can_share(module):
                first, here = (replace(x, settings=()) for x in (module_of(known), module))
                raise Refusal(
                    f"the weights `{name}` are shared, but are {first} at first and {here} here",
                    "give each use the same widths, or weights of its own",
                )
            return known
        if path in self._containers or not self._modules.keys().isdisjoint(enclosing):
            raise Refusal(
                f"the name `{path[0]}` is used for weights of two different layouts",
                "calls can share a name only inside the same depth of `repeat`",
                "name",
            )
        self._size += module.size
        if self._size > limits.PARAMETERS:
            raise Refusal(f"a model may have {limits.PARAMETERS:,} parameters", kind="limit")
        self._containers |= enclosing
        self.modules[path] = module
        self._modules[path] = ops.Submodule(module, path)()
        return self._modules[path]
