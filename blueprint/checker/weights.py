"""Where each learned call's weights live in the `state_dict`."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from blueprint import limits
from blueprint.frontend.diagnostics import Refusal, Span
from blueprint.ir import primitives as p
from blueprint.ir.graph import Value
from blueprint.ir.program import Module

ModulePath = tuple[str | int, ...]


class Weights:
    def __init__(self, formulas: str) -> None:
        self._chosen = set(re.findall(r"name\s*=\W*(\w+)", formulas))
        self._automatic: dict[Hashable, str] = {}
        self._numbers: Counter[str] = Counter()
        self._modules: dict[ModulePath, Value] = {}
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

    def automatic_name(self, function: str, place: Hashable, formula: str) -> str:
        """`linear3`, for the third place at which an unnamed `linear` is evaluated."""
        while place not in self._automatic:
            self._numbers[function] += 1
            if (name := f"{function}{self._numbers[function]}") not in self._chosen:
                self._automatic[place] = name
                self.unnamed[name] = formula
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
            return Value(p.MODULE, attrs={"module": module, "path": path})
        if known := self._modules.get(path):
            if known["module"].constructor != module.constructor:
                raise Refusal(
                    f"the weights `{name}` are shared, but are {known['module'].constructor} "
                    f"at first and {module.constructor} here",
                    "give each use the same widths, or weights of its own",
                )
            return known
        if path in self._containers or enclosing & self._modules.keys():
            raise Refusal(
                f"the name `{path[0]}` is used for weights of two different layouts",
                "calls can share a name only inside the same depth of `repeat`",
                "name",
            )
        self._size += module.size
        if self._size > limits.PARAMETERS:
            raise Refusal(f"a model may have {limits.PARAMETERS:,} parameters", kind="limit")
        self._containers |= enclosing
        attrs = {"module": module, "path": path, "number": len(self._modules)}
        self._modules[path] = Value(p.MODULE, attrs=attrs)
        return self._modules[path]
