"""A counterexample as a picture. matplotlib is imported only when one is drawn."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module

from blueprint.testing.scenes import Scene


def require_matplotlib() -> None:
    try:
        import_module("matplotlib.figure")
    except ImportError as error:
        advice = "a picture needs matplotlib: pip install 'gdl-blueprint[pictures]'"
        raise ImportError(advice) from error


def as_svg(scene: Scene, title: str, remarks: Sequence[str]) -> str:
    require_matplotlib()
    from blueprint.testing.pictures.page import page_as_svg

    return page_as_svg(scene, title, remarks)
