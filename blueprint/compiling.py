"""What holds while a spec is checked or compiled."""

from __future__ import annotations

import gc
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# The stages load lazily and share tables, operators are registered with torch once, and Python
# 3.11's own `ast` is not thread-safe. As all of it holds the GIL, taking turns costs nothing.
_TURN = threading.RLock()
_FRAMES = 10_000  # enough for the deepest calls of definitions that the limits allow


@contextmanager
def compiling() -> Iterator[None]:
    """One thread compiles at a time, and the cycle collector waits until it is done.

    A deep model's graph is many objects and no garbage, and scanning it again and again would take
    a third of the time.
    """
    with _TURN:
        was_enabled, frames = gc.isenabled(), sys.getrecursionlimit()
        gc.disable()
        sys.setrecursionlimit(max(frames, _FRAMES))
        try:
            yield
        finally:
            sys.setrecursionlimit(frames)
            if was_enabled:
                gc.enable()
