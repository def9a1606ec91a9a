"""One module or package for each domain, which names its class `DOMAIN`."""

from __future__ import annotations

from importlib import import_module

from blueprint.domains.base import Domain

DOMAIN_NAMES = ("set", "graph", "sequence", "grid", "sphere", "mesh")


def domain_class(name: str) -> type[Domain]:
    return import_module(f"{__name__}.{name}").DOMAIN
