"""The model under test: one that Blueprint builds, or a private copy of the user's."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property
from typing import Any, cast

import torch
from torch import Tensor, nn

from blueprint.api import build_report
from blueprint.checker.signature import Signature
from blueprint.compiler import Backend
from blueprint.ir.declarations import OWN, Field
from blueprint.report import Report
from blueprint.testing.calling import as_declared, parameters_of, plan_call
from blueprint.testing.precision import (
    NARROW,
    InFloat64,
    has_rounded_constants,
    in_float64,
    loose_tensors,
)
from blueprint.testing.weights import Weights


class Subject:
    module: nn.Module | None
    weights: Weights
    report: Report | None = None  # if Blueprint built it
    single_precision = False  # some of its numbers are only as good as float32

    def takes(self, name: str) -> bool:
        raise NotImplementedError

    def __call__(self, given: Mapping[str, Any]) -> list[Tensor]:
        """The outputs, as declared. It picks the arguments that it takes."""
        raise NotImplementedError

    def how_called(self) -> str:
        """For an error, a line on which argument went where, if we had to guess."""
        return ""

    def state_dict(self) -> dict[str, Any]:
        return dict(self.module.state_dict()) if self.module is not None else {}

    def _narrowed(self) -> Subject:
        """The same model, with a copy of its module in float32."""
        raise NotImplementedError

    @cached_property
    def _in_float32(self) -> Subject:
        return self._narrowed()

    def in_float32(self) -> Subject:
        """The same model, with the weights that it has now."""
        narrow = self._in_float32
        if self.module is not None and narrow.module is not None:
            narrow.module.load_state_dict(self.module.state_dict())
        return narrow


class Built(Subject):
    """Supplied modules stay outside `module`, so they keep their weights and their float64."""

    module: nn.Module
    report: Report

    def __init__(
        self, report: Report, backend: Backend, supplied: Mapping[str, Callable[..., Any]]
    ) -> None:
        functions = {name: _always_in_float64(x) for name, x in supplied.items()}
        self.report, self.supplied = report, supplied
        self.module = build_report(report, backend, functions).double().eval()
        self.names = [x.name for x in report.program.arguments]

    @property
    def steps(self) -> bool:
        """Weights may have taken the name of the method."""
        return inspect.ismethod(getattr(self.module, "step", None))

    def takes(self, name: str) -> bool:
        return name in self.names

    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict()
        for name, part in self.supplied.items():
            if isinstance(part, nn.Module):
                state |= part.state_dict(prefix=f"{name}.")
        return state

    def _narrowed(self) -> Subject:
        narrow = copy.copy(self)
        narrow.module = copy.deepcopy(self.module).float()
        return narrow

    def __call__(self, given: Mapping[str, Any]) -> list[Tensor]:
        with torch.no_grad():
            outputs = self.module(**{name: given[name] for name in self.names if name in given})
        return _listed(outputs)

    def stepped(self, given: Mapping[str, Any], pieces: Sequence[int]) -> dict[Field, Tensor]:
        """The outputs per step, from a call of `step` on each piece of the sequence."""
        signature, step = self.report.signature, cast(Any, self.module).step
        *names, state_name = inspect.signature(step).parameters
        along = {"mask", *(x.name for x in signature.inputs if x.per == OWN and x.kind != "edges")}
        taken = {name: given[name] for name in names if name in given}
        split = {name: x.split(pieces, 1) for name, x in taken.items() if name in along}
        state, results = None, []
        for number in range(len(pieces)):
            piece = {name: parts[number] for name, parts in split.items()}
            with torch.no_grad():
                outputs, state = step(**taken | piece | {state_name: state})
            results.append(_listed(outputs))
        fields = [x for x in signature.outputs if x.per == OWN]
        return {f: torch.cat(parts, 1) for f, *parts in zip(fields, *results, strict=True)}


def _listed(outputs: Tensor | Sequence[Tensor]) -> list[Tensor]:
    return [outputs] if isinstance(outputs, Tensor) else list(outputs)


@contextmanager
def _in_eval_mode() -> Iterator[None]:
    """For the modules that a plain function calls, which can't be copied."""
    training: list[nn.Module] = []

    def switch(module: nn.Module, args: Any) -> None:
        if module.training:
            training.append(module)
            module.training = False

    try:
        with nn.modules.module.register_module_forward_pre_hook(switch):
            yield
    finally:
        for module in training:
            module.training = True


def _always_in_float64(function: Callable[..., Any]) -> Callable[[Tensor], Any]:
    """A closure, which a copy of the model that holds it shares."""

    def call(x: Tensor) -> Any:
        with _in_eval_mode(), in_float64():
            result = function(x.double())
        return result.to(x.dtype) if isinstance(result, Tensor) else result

    return call


def private_copy(module: nn.Module) -> nn.Module:
    # `deepcopy` refuses a tensor that was computed from weights, such as `weight_norm` keeps.
    memo = {id(x): x.detach().clone() for x in loose_tensors(module) if not x.is_leaf}
    try:
        return copy.deepcopy(module, memo)
    except Exception as error:
        advice = "to test it in place, pass a function that calls it"
        raise ValueError(f"verify works on a copy of the model, but: {error}; {advice}") from error


class Foreign(Subject):
    _widens = True

    def __init__(self, signature: Signature, model: Callable[..., Any]) -> None:
        if isinstance(model, type) or not callable(model):
            raise ValueError(f"model must be a torch.nn.Module or a function, but is {model!r}")
        self.outputs, self.module, self.function = signature.outputs, None, model
        owner = getattr(model, "__self__", model)
        if isinstance(owner, nn.Module):
            self.single_precision = has_rounded_constants(owner)
            self.module = private_copy(owner).cpu().double().eval()
            self.function = self.module if owner is model else getattr(self.module, model.__name__)
        # A module from `torch.compile` takes what the one inside it takes.
        self.function = getattr(self.function, "_orig_mod", self.function)
        self.positional, self.by_name = plan_call(parameters_of(self.function), signature)
        # In torch's own Transformers `mask` is for attention, and padding has the opposite sign.
        self.padding_name = ""
        if isinstance(self.function, nn.TransformerEncoder | nn.TransformerEncoderLayer):
            self.padding_name, self.by_name = "src_key_padding_mask", ["mask"]

    def takes(self, name: str) -> bool:
        return name in self.positional or name in self.by_name

    def how_called(self) -> str:
        slots = [x.name for x in parameters_of(self.function) or () if x.kind < x.VAR_POSITIONAL]
        passed = [
            f"{name} as `{slots[n]}`" if n < len(slots) else f"{name} as argument {n + 1}"
            for n, name in enumerate(self.positional)
        ]
        passed += [f"{name} by name" for name in self.by_name]
        return (
            f"\nverify passes it {', '.join(passed) or 'nothing'}. "
            "If that is wrong, wrap it in a function that takes the spec's names"
        )

    def _narrowed(self) -> Subject:
        narrow = copy.copy(self)
        narrow._widens = False
        if self.module is not None:
            narrow.module = private_copy(self.module).float()
            is_method = inspect.ismethod(self.function)
            narrow.function = (
                getattr(narrow.module, self.function.__name__) if is_method else narrow.module
            )
            narrow.function = getattr(narrow.function, "_orig_mod", narrow.function)
        return narrow

    def __call__(self, given: Mapping[str, Any]) -> list[Tensor]:
        # The model may write into its inputs, or differentiate by them.
        own = {name: x.clone() if isinstance(x, Tensor) else x for name, x in given.items()}
        keywords = {name: own[name] for name in self.by_name if name in own}
        if self.padding_name and "mask" in keywords:
            keywords[self.padding_name] = ~keywords.pop("mask")
        widening = in_float64() if self._widens else nullcontext(InFloat64())
        with torch.enable_grad(), _in_eval_mode(), widening as mode:
            returned = self.function(*(own.get(name) for name in self.positional), **keywords)
        outputs = as_declared(returned, self.outputs)
        self.single_precision |= mode.met_rounded or any(x.dtype in NARROW for x in outputs)
        return outputs
