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
from torch.overrides import TorchFunctionMode

from blueprint.api import build_report
from blueprint.checker.boundary import arguments
from blueprint.checker.signature import Signature
from blueprint.compiler import Backend
from blueprint.domains.layout import argument_for
from blueprint.ir.declarations import OWN, Field
from blueprint.report import Report
from blueprint.testing.weights import Weights
from blueprint.testing.worlds.batches import BadOutput

_NARROW = (torch.float32, torch.float16, torch.bfloat16)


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


def _is_rounded(x: Tensor) -> bool:
    return not nn.parameter.is_lazy(x) and x.dtype in _NARROW and not (x.half() == x).all()


class _InFloat64(TorchFunctionMode):
    """Reaches what `.double()` can't: a closure's weights, and casts written into `forward`."""

    met_rounded = False  # a constant that had passed through float32

    def widened(self, x: Any) -> Any:
        if isinstance(x, Tensor) and not nn.parameter.is_lazy(x) and x.dtype in _NARROW:
            is_weight = isinstance(x, nn.Parameter) and x.requires_grad
            self.met_rounded = self.met_rounded or (not is_weight and _is_rounded(x))
            return x.double()
        if type(x) in (list, tuple):
            return type(x)(map(self.widened, x))
        return torch.float64 if isinstance(x, torch.dtype) and x in _NARROW else x

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.float:
            func = Tensor.double
        if getattr(func, "__name__", "") == "__setitem__":
            return func(*args)
        return func(*self.widened(args), **{k: self.widened(x) for k, x in (kwargs or {}).items()})


@contextmanager
def _in_float64() -> Iterator[_InFloat64]:
    usual = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        with _InFloat64() as mode:
            yield mode
    finally:
        torch.set_default_dtype(usual)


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
        with _in_eval_mode(), _in_float64():
            result = function(x.double())
        return result.to(x.dtype) if isinstance(result, Tensor) else result

    return call


def _loose_tensors(module: nn.Module) -> Iterator[Tensor]:
    """The tensors that a module keeps as plain attributes."""
    return (x for part in module.modules() for x in vars(part).values() if isinstance(x, Tensor))


def private_copy(module: nn.Module) -> nn.Module:
    # `deepcopy` refuses a tensor that was computed from weights, such as `weight_norm` keeps.
    memo = {id(x): x.detach().clone() for x in _loose_tensors(module) if not x.is_leaf}
    try:
        return copy.deepcopy(module, memo)
    except Exception as error:
        advice = "to test it in place, pass a function that calls it"
        raise ValueError(f"verify works on a copy of the model, but: {error}; {advice}") from error


def _has_rounded_constants(module: nn.Module) -> bool:
    constants = [x for name, x in module.named_buffers() if "running_" not in name]
    constants += [x for x in module.parameters() if not x.requires_grad]
    return any(map(_is_rounded, (*constants, *_loose_tensors(module))))


def _parameters(function: Any) -> list[inspect.Parameter] | None:
    try:
        return list(inspect.signature(getattr(function, "forward", function)).parameters.values())
    except ValueError:
        return None


def _is_not_for_edges(slot: inspect.Parameter) -> bool:
    """As the optional `weight` of an e3nn layer is. Any other name might mean the edges."""
    return slot.default is not slot.empty and slot.name.endswith(("weight", "bias", "mask"))


def _plan(
    parameters: list[inspect.Parameter] | None, signature: Signature
) -> tuple[list[str], list[str]]:
    """Which of the spec's arguments to pass by position, and which by name."""
    wanted = arguments(signature)
    required = [x.name for x in wanted if not x.optional]
    optional = [x.name for x in wanted if x.optional]
    if parameters is None:
        return required, []
    kinds = {x.kind for x in parameters}
    named = [x.name for x in parameters if x.kind in (x.POSITIONAL_OR_KEYWORD, x.KEYWORD_ONLY)]
    slots = [x for x in parameters if x.kind <= x.POSITIONAL_OR_KEYWORD and x.name not in optional]
    counts = [argument_for(nodes, "num_nodes") for nodes in (OWN, *signature.domain.sets)]
    by_name = [name for name in (*optional, *counts) if name in named]
    if inspect.Parameter.VAR_KEYWORD in kinds:
        by_name += [name for name in optional if name not in (*by_name, "num_samples")]
        if not slots:
            return (required, by_name) if len(kinds) > 1 else ([], required + by_name)
    needed = [x.name for x in slots if x.default is x.empty]
    if "edge_index" not in named and inspect.Parameter.VAR_POSITIONAL not in kinds:
        without = [name for name in required if name != "edge_index"]
        slot = dict(zip(required, slots, strict=False)).get("edge_index")
        has_no_place = len(slots) < len(required) or (slot and _is_not_for_edges(slot))
        if has_no_place or set(needed) <= set(without) <= set(named):
            required = without
    if set(needed) <= set(required) <= set(named):
        return [], required + by_name
    spare = [name for name in optional if name not in by_name]
    positional = required + spare[: max(0, len(needed) - len(required))]
    return positional, [name for name in by_name if name not in positional]


def as_declared(returned: Any, outputs: Sequence[Field]) -> list[Tensor]:
    names = [field.name for field in outputs]
    if hasattr(returned, "_asdict") and set(names) <= set(returned._fields):
        returned = returned._asdict()
    if isinstance(returned, Mapping) and set(names) <= set(returned):
        returned = [returned[name] for name in names]
    found = list(returned) if isinstance(returned, tuple | list) else [returned]
    if len(found) != len(names) or not all(isinstance(x, Tensor) for x in found):
        kinds = ", ".join(type(x).__name__ for x in found)
        raise BadOutput(
            f"the spec declares the outputs {', '.join(names)}, but it returned {kinds}"
        )
    return [x.detach().cpu().clone() for x in found]


class Foreign(Subject):
    _widens = True

    def __init__(self, signature: Signature, model: Callable[..., Any]) -> None:
        if isinstance(model, type) or not callable(model):
            raise ValueError(f"model must be a torch.nn.Module or a function, but is {model!r}")
        self.outputs, self.module, self.function = signature.outputs, None, model
        owner = getattr(model, "__self__", model)
        if isinstance(owner, nn.Module):
            self.single_precision = _has_rounded_constants(owner)
            self.module = private_copy(owner).cpu().double().eval()
            self.function = self.module if owner is model else getattr(self.module, model.__name__)
        # A module from `torch.compile` takes what the one inside it takes.
        inner = getattr(self.function, "_orig_mod", self.function)
        self.function = inner
        self.positional, self.by_name = _plan(_parameters(inner), signature)
        # In torch's own Transformers `mask` is for attention, and padding has the opposite sign.
        is_torchs = isinstance(inner, nn.TransformerEncoder | nn.TransformerEncoderLayer)
        self.padding_name = "src_key_padding_mask" if is_torchs else ""
        self.by_name = ["mask"] if is_torchs else self.by_name

    def takes(self, name: str) -> bool:
        return name in self.positional or name in self.by_name

    def how_called(self) -> str:
        slots = [x.name for x in _parameters(self.function) or () if x.kind < x.VAR_POSITIONAL]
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
        widening = _in_float64() if self._widens else nullcontext(_InFloat64())
        with torch.enable_grad(), _in_eval_mode(), widening as mode:
            returned = self.function(*(own.get(name) for name in self.positional), **keywords)
        outputs = as_declared(returned, self.outputs)
        self.single_precision |= mode.met_rounded or any(x.dtype in _NARROW for x in outputs)
        return outputs
