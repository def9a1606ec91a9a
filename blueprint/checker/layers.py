"""The list of layers: which keys go together, and the unrolling of `repeat`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from blueprint import limits
from blueprint.checker.evaluator import Evaluator
from blueprint.checker.frames import Frame
from blueprint.checker.messages import run_messages
from blueprint.checker.pooling import PoolScope, run_pool, run_unpool
from blueprint.checker.recurrence import StepScope, run_recurrence
from blueprint.checker.scope import Scope
from blueprint.checker.state import State
from blueprint.frontend.diagnostics import Refusal
from blueprint.frontend.spec import Layer
from blueprint.frontend.spec.reader import Document, KeyPath
from blueprint.ir.origins import Call
from blueprint.ir.program import Stage

Rounds = tuple[tuple[Call, int], ...]

_NEEDS = {
    "aggregate": "message",
    "attention_dropout": "attention",
    "over": "pool",
    "shared": "repeat",
}
_GOES_WITH = {
    "layers": (),
    "unpool": (),
    "pool": ("over", "let", "neighbors", "attention", "attention_dropout"),
}


@dataclass(frozen=True)
class _Block:
    """A written layer, or a group of them."""

    layer: Layer
    path: KeyPath
    repeat: int | None
    shared: bool
    blocks: Sequence[_Block]
    size: int  # unrolled
    formulas: tuple[tuple[str, str], ...]

    @property
    def name(self) -> str:
        return "Layer " + ".".join(str(n + 1) for n in self.path if isinstance(n, int))


def _is_recurrent(layer: Layer) -> bool:
    return (layer.neighbors or "").strip() == "previous"


def _check_keys(state: State, document: Document, layer: Layer, path: KeyPath) -> None:
    keys = [key for key in Layer.model_fields if getattr(layer, key) is not None]
    leader = next((key for key in _GOES_WITH if key in keys), None)
    for key in document.data_at(path):
        with state.faults.caught(document.key_span((*path, key))):
            if getattr(layer, key) in (None, [], {}):
                raise Refusal(f"`{key}` is empty", "indent what belongs to it further", "schema")
            if key in _NEEDS and _NEEDS[key] not in keys:
                advice = f"add `{_NEEDS[key]}` to this layer"
                raise Refusal(f"`{key}` needs `{_NEEDS[key]}`", advice, "schema")
            if key == "state" and not _is_recurrent(layer):
                raise Refusal("`state` needs `neighbors: previous`", kind="schema")
            if leader and key not in (leader, "repeat", "shared", *_GOES_WITH[leader]):
                advice = f"start another layer, with `- {key}:`"
                raise Refusal(f"`{key}` can't share a layer with `{leader}`", advice, "schema")


def _plan(state: State, frame: Frame, layers: Sequence[Layer], path: KeyPath) -> list[_Block]:
    blocks, total = [], state.layers
    constants, file, document = Evaluator(frame.params), frame.file, frame.file.document
    for number, layer in enumerate(layers):
        here = (*path, "layers", number)
        _check_keys(state, document, layer, here)
        inner = _plan(state, frame, layer.layers or (), here)
        repeat, shared = None, False
        with state.faults.caught(document.span((*here, "repeat"))):
            if layer.repeat is not None:
                repeat = constants.rounds_of(file.parsed((*here, "repeat")))
            if layer.shared is not None:
                shared = constants.flag(file.parsed((*here, "shared")))
            size = max(1, sum(block.size for block in inner)) * (1 if repeat is None else repeat)
            total += size
            if total > limits.UNROLLED_LAYERS:
                message = f"a model may have {limits.UNROLLED_LAYERS:,} layers, once unrolled"
                raise Refusal(f"{message}, and this makes {total:,}", kind="limit")
            formulas = () if inner else tuple(_formulas(document, here, document.data_at(here)))
            blocks.append(_Block(layer, here, repeat, shared, inner, size, formulas))
    return blocks


def _are_texts(items: list[object]) -> bool:
    return all(isinstance(item, str) for item in items)


def _formulas(
    document: Document, path: KeyPath, data: object, prefix: str = ""
) -> Iterator[tuple[str, str]]:
    if isinstance(data, dict):
        for key, item in data.items():
            if prefix or key not in ("repeat", "shared"):
                label = f"{prefix} {key}".lstrip()
                yield from _formulas(document, (*path, key), item, label)
    elif isinstance(data, list) and path[-1] in ("aggregate", "unpool") and _are_texts(data):
        yield prefix, f"[{', '.join(map(str, data))}]"
    elif isinstance(data, list):
        for number, item in enumerate(data):
            yield from _formulas(document, (*path, number), item, prefix)
    elif path in document.values:
        yield prefix, " ".join(document.values[path].value.split())


def _run_layer(
    state: State, frame: Frame, block: _Block, rounds: Rounds, numbers: tuple[int, ...]
) -> None:
    """`numbers` are the rounds that have weights of their own."""
    layer = block.layer
    scope: Scope | None = None
    calls = (*frame.calls, *(call for call, _ in rounds))
    place = (state, frame, layer, block.path, numbers, calls)
    span = frame.file.document.span(block.path)
    with state.faults.caught(span):
        if layer.pool is not None:
            run_pool(scope := PoolScope(*place))
        elif layer.unpool is not None:
            run_unpool(scope := Scope(*place))
        elif _is_recurrent(layer):
            run_recurrence(scope := StepScope(*place))
        else:
            run_messages(scope := Scope(*place))
    # A definition's layers are part of the layer that calls it.
    if not frame.definitions:
        assigned = scope.assigned if scope else {}
        state.stages.append(Stage(block.name, rounds, span, block.formulas, assigned))


def _run(
    state: State, frame: Frame, blocks: Sequence[_Block], rounds: Rounds, numbers: tuple[int, ...]
) -> None:
    for block in blocks:
        for number in range(1 if block.repeat is None else block.repeat):
            inner_rounds, inner_numbers = rounds, numbers
            if block.repeat is not None:
                call = Call(frame.file.document.span(block.path), number)
                inner_rounds = (*rounds, (call, block.repeat))
                inner_numbers = numbers if block.shared else (*numbers, number)
            if block.layer.layers is not None:
                _run(state, frame, block.blocks, inner_rounds, inner_numbers)
            else:
                _run_layer(state, frame, block, inner_rounds, inner_numbers)


def run_layers(state: State, frame: Frame, layers: Sequence[Layer], path: KeyPath = ()) -> None:
    known = state.faults.refusals
    blocks = _plan(state, frame, layers, path)
    if state.faults.refusals > known:
        state.faults.stop_on_errors()
    state.layers += sum(block.size for block in blocks)
    _run(state, frame, blocks, (), ())
