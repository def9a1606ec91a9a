"""One module or package for each domain, which names its class `DOMAIN`."""

from __future__ import annotations

from importlib import import_module
from importlib.util import find_spec

from blueprint.domains.base import Domain

DOMAIN_NAMES = tuple(
    n
    for n in ("set", "graph", "sequence", "grid", "sphere", "mesh")
    if find_spec(f"{__name__}.{n}")
)


def domain_class(name: str) -> type[Domain]:
    return import_module(f"{__name__}.{name}").DOMAIN
