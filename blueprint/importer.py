"""Emitted source as a live Python module."""

from __future__ import annotations

import hashlib
import linecache
import sys
import threading
from types import ModuleType
from typing import Any

from torch import nn

from blueprint.explainers import Masking, show_to_explainers

# A module is in `sys.modules` before it has run, and registers its operators with torch as it runs.
_LOADING = threading.RLock()


def _restore(source: str, name: str, saved: tuple[Any, Any, str] | None = None) -> Any:
    """An empty instance for pickle to fill, in a process that may never have seen the spec."""
    masking = None
    if saved:
        relations, supplied, masked_source = saved
        masking = Masking(relations, supplied, lambda: masked_source)
    cls = model_class(source, name, masking)
    return cls.__new__(cls)


def model_class(source: str, name: str, masking: Masking | None) -> Any:
    cls = getattr(load(source), name)
    if masking and "_masking" not in vars(cls):
        show_to_explainers(cls, masking, load)
    return cls


def load(source: str) -> ModuleType:
    name = f"blueprint_model_{hashlib.sha256(source.encode()).hexdigest()[:16]}"
    with _LOADING:
        return sys.modules.get(name) or _execute(source, name)


def _execute(source: str, name: str) -> ModuleType:
    module, file_name = ModuleType(name), f"<{name}>"
    # Tracebacks and `inspect` show the emitted lines.
    linecache.cache[file_name] = (len(source), None, source.splitlines(keepends=True), file_name)
    module.__file__ = file_name
    sys.modules[name] = module
    try:
        exec(compile(source, file_name, "exec", dont_inherit=True), module.__dict__)
    except BaseException:
        del sys.modules[name]
        raise
    for cls in list(vars(module).values()):
        if isinstance(cls, type) and issubclass(cls, nn.Module) and cls.__module__ == name:
            _make_picklable(cls, source)
    return module


def _make_picklable(cls: Any, source: str) -> None:
    def reduce(self: nn.Module, protocol: int) -> Any:
        if type(self) is not cls:
            return object.__reduce_ex__(self, protocol)
        masking = vars(cls).get("_masking")
        saved = (masking.relations, masking.supplied, masking.source) if masking else None
        return _restore, (source, cls.__name__, saved), self.__getstate__()

    cls.__reduce_ex__ = reduce
