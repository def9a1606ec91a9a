"""YAML to validated models, each value with its place in the source."""

from blueprint.frontend.spec.model import Body, Layer, Library, Spec, SpecLike, as_spec

__all__ = ["Body", "Layer", "Library", "Spec", "SpecLike", "as_spec"]
