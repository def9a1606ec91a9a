"""A hypothesis back end that draws every integer afresh and uniformly.

The usual one suits thousands of cheap examples: most are small edits of the one before. It also
mixes in constants from every loaded source file, so it would write a cache folder, and a seed
would not replay in another program. Shrinking is hypothesis's own with any back end.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from random import Random
from typing import Any, NoReturn

from hypothesis.internal.conjecture.providers import AVAILABLE_PROVIDERS, PrimitiveProvider

_random: ContextVar[Random] = ContextVar("random")


class Uniform(PrimitiveProvider):
    def draw_integer(self, min_value: Any = None, max_value: Any = None, **_: Any) -> int:
        return _random.get().randint(min_value, max_value)

    def _unused(self, *args: Any, **constraints: Any) -> NoReturn:
        raise NotImplementedError("examples are made from bounded integers alone")

    draw_boolean = draw_float = draw_string = draw_bytes = _unused


@contextmanager
def uniform_backend(seed: str) -> Iterator[str]:
    """Gives the name by which `hypothesis.settings` knows it."""
    AVAILABLE_PROVIDERS["blueprint"] = f"{__name__}.Uniform"
    token = _random.set(Random(seed))
    try:
        yield "blueprint"
    finally:
        _random.reset(token)
