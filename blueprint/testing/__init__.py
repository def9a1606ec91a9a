"""Tests any model against a spec's claims. It shares no rule with the checker."""

from blueprint.testing.results import Counterexample, Outcome, Result
from blueprint.testing.setting import example_inputs
from blueprint.testing.strategies import (
    GroupElement,
    graphs,
    group_elements,
    images,
    inputs,
    meshes,
    rotations,
    sequences,
    sets,
    spherical_signals,
)
from blueprint.testing.verification import assert_symmetric, verify

__all__ = [
    "Counterexample",
    "GroupElement",
    "Outcome",
    "Result",
    "assert_symmetric",
    "example_inputs",
    "graphs",
    "group_elements",
    "images",
    "inputs",
    "meshes",
    "rotations",
    "sequences",
    "sets",
    "spherical_signals",
    "verify",
]
