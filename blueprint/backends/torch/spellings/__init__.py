"""How each operation is written in PyTorch. Importing a module here enters its spellings."""

from blueprint.backends.torch.spellings import (
    core,
    crystals,
    domains,
    native,
    rewritten,
    sets,
    stepping,
    tensors,
)
from blueprint.backends.torch.spellings.table import spell

__all__ = [
    "core",
    "crystals",
    "domains",
    "native",
    "rewritten",
    "sets",
    "spell",
    "stepping",
    "tensors",
]
