"""YAML to validated models, each value with its place in the source."""

from blueprint.frontend.spec.model import Layer, Spec, SpecLike, as_spec

__all__ = ["Layer", "Spec", "SpecLike", "as_spec"]
