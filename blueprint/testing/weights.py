"""A model's weights: loaded from a checkpoint, or drawn afresh so that no zero hides a fault."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from blueprint.testing.choices import jittered

Checkpoint = str | os.PathLike[str] | Mapping[str, Any]


@dataclass(frozen=True)
class Draw:
    """At a gain of 1 a matrix keeps the size of its input. None keeps the given weights."""

    seed: int = 0
    gain: float | None = None
    positive: bool = False
    jitter: float = 0.0


def read_checkpoint(checkpoint: Checkpoint) -> Any:
    state: Any = checkpoint
    if not isinstance(checkpoint, Mapping):
        try:
            state = torch.load(os.fspath(checkpoint), map_location="cpu", weights_only=True)
        except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
            raise ValueError(f"{checkpoint} can't be read: {error.strerror}") from error
        except Exception as error:  # each format's reader has errors of its own
            advice = "save it with torch.save(model.state_dict(), path)"
            raise ValueError(f"{checkpoint} does not hold a state_dict; {advice}") from error
    # Training scripts often keep the weights beside the optimiser's state.
    for key in ("state_dict", "model_state_dict", "model"):
        if isinstance(state, Mapping) and isinstance(state.get(key), Mapping):
            state = state[key]
    return state


def take_part(state: Any, name: str) -> tuple[Any, dict[str, Any]]:
    """The state without the weights of one submodule, and those as its own `state_dict`."""
    if not isinstance(state, Mapping):
        return state, {}
    prefix = f"{name}."
    part = {key.removeprefix(prefix): x for key, x in state.items() if key.startswith(prefix)}
    return {key: x for key, x in state.items() if not key.startswith(prefix)}, part


def load_state(module: nn.Module, state: Any) -> None:
    try:
        module.load_state_dict(state)
    except (RuntimeError, TypeError) as error:
        raise ValueError(f"the weights do not fit the model. {error}") from error


def _drawn(name: str, given: Tensor, draw: Draw, generator: torch.Generator) -> Tensor:
    assert draw.gain is not None
    x = torch.randn(given.shape, generator=generator, dtype=given.dtype)
    if name.endswith("running_var"):
        return 0.5 + x.abs()
    if given.dim() > 1:
        fan_in = max(1, given.numel() // max(1, len(given)))
        return x.abs() * draw.gain / fan_in if draw.positive else x * draw.gain / fan_in**0.5
    if name.endswith("running_mean"):
        return torch.zeros_like(x) if draw.positive else 0.3 * draw.gain * x
    # A norm's scale stays near 1, or a deep model would forget its input.
    is_scale = bool((given == 1).all())
    centre = 1 if is_scale else 0
    return centre + 0.3 * draw.gain * (x.abs() if draw.positive else x)


class Weights:
    """The tensors of a module that may be redrawn."""

    def __init__(self, module: nn.Module | None, every_buffer: bool) -> None:
        state = module.state_dict(keep_vars=True) if module is not None else {}
        parameters = {n: x for n, x in state.items() if isinstance(x, nn.Parameter)}
        # In someone else's model, other buffers and frozen parameters may be constant bases.
        learned = {n for n, x in parameters.items() if x.requires_grad} or set(parameters)
        self._live: dict[str, Tensor] = {
            name: x
            for name, x in state.items()
            if isinstance(x, Tensor) and not nn.parameter.is_lazy(x)
            if x.is_floating_point() or x.is_complex()
            if every_buffer or name in learned or name.endswith(("running_mean", "running_var"))
        }
        self._given = {name: x.detach().clone() for name, x in self._live.items()}
        self._current = Draw()

    def __len__(self) -> int:
        return len(self._live)

    def set(self, draw: Draw) -> None:
        if draw == self._current and not draw.jitter:
            return
        self._current, generator = draw, torch.Generator().manual_seed(draw.seed)
        with torch.no_grad():
            for name, given in self._given.items():
                x = given if draw.gain is None else _drawn(name, given, draw, generator)
                self._live[name].copy_(jittered(x, draw.jitter))
