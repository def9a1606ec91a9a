"""The keys of a spec, as pydantic models."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    PrivateAttr,
    Tag,
    ValidationError,
    WrapValidator,
    field_validator,
    model_validator,
)

from blueprint import limits
from blueprint.frontend.diagnostics import Refusal, Source, Span, SpecError
from blueprint.frontend.spec.faults import BODY_TAGS, schema_faults
from blueprint.frontend.spec.reader import Document, read_yaml
from blueprint.frontend.spec.writer import is_list, write_yaml
from blueprint.frontend.syntax.text import Text


def _expecting(what: str) -> WrapValidator:
    """One plain message in place of pydantic's error for each member of a union."""

    def validate(value: Any, handler: Any) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise ValueError(f"must be {what}") from None

    return WrapValidator(validate)


Formula = Annotated[str | int | float, _expecting("a formula")]
Constant = Annotated[bool | int | float | str, _expecting("a number, a flag or a formula")]
Param = Annotated[
    bool | int | float | str | list[int | float | str],
    _expecting("a number, a flag, a formula or a list of numbers"),
]
Words = Annotated[str | list[str], _expecting("a name, or a list of names")]
Assignments = Annotated[
    Formula | dict[str, Formula] | list[Formula | dict[str, Formula]],
    _expecting("a formula, a mapping of names to formulas, or a list of these"),
]
Generators = Annotated[
    list[list[Formula | list[Formula]]],
    _expecting("a list of generators, each in brackets of its own, as in [[2, -1]]"),
]
Locals = Annotated[
    dict[str, Formula] | list[dict[str, Formula]], _expecting("a mapping of names to formulas")
]


def _key(description: str) -> Any:
    return Field(None, description=description)


def _builtin(value: Any, depth: int) -> Any:
    """With any mapping as a dict and any sequence as a list, down to this depth."""
    if depth and isinstance(value, Mapping):
        return {key: _builtin(item, depth - 1) for key, item in value.items()}
    if depth and is_list(value):
        return [_builtin(item, depth - 1) for item in value]
    return value


class _Ordered(BaseModel):
    """Remembers the order in which its keys were given."""

    model_config = ConfigDict(extra="forbid", strict=True, validate_assignment=True)
    _order: tuple[str, ...] = PrivateAttr(())

    @field_validator("*", mode="before")
    @classmethod
    def _accept_any_container(cls, value: Any) -> Any:
        return _builtin(value, depth=2)  # a list of mappings; a layer sees to its own keys

    @model_validator(mode="wrap")
    @classmethod
    def _keep_order(cls, data: Any, handler: Any) -> Any:
        data = _builtin(data, depth=1)
        model = handler(data)
        if isinstance(data, dict):
            model._order = tuple(data)
        return model

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self.to_dict() == other.to_dict()

    def to_dict(self) -> dict[str, Any]:
        """The keys that are set, in their own order."""
        keys = dict.fromkeys((*self._order, *type(self).model_fields))
        return {key: _copied(value) for key in keys if (value := getattr(self, key)) is not None}


def _copied(value: Any) -> Any:
    if isinstance(value, _Ordered):
        return value.to_dict()
    if isinstance(value, dict):
        return {key: _copied(item) for key, item in value.items()}
    return [_copied(item) for item in value] if isinstance(value, list) else value


class Layer(_Ordered):
    """One step of a model: message passing, pooling, unpooling, or a group of layers."""

    neighbors: str | None = _key(
        "Who sends to node i: edges, edges + self, all, others, past, previous, radius(f, r), "
        "knn(f, k), sample(X, k), window(k), reverse(X), where(X, condition), "
        "all(senders, receivers), or the name of an edges input."
    )
    state: dict[str, str] | None = _key("Under `neighbors: previous`, the carried names' types.")
    let: Locals | None = _key("Named values, local to the layer, computed first and in order.")
    attention: Formula | None = _key("A score for each edge and head. Its softmax is `alpha`.")
    attention_dropout: Formula | None = _key("The probability of dropping a weight of `alpha`.")
    message: Formula | None = _key("What j sends to i. Node values are read as f_i and f_j.")
    aggregate: Words | None = _key(
        "sum, mean, max, min, std or median, or a list. The result is `m`."
    )
    update: Assignments | None = _key("New fields, in order. A bare formula assigns `h`.")
    pool: Assignments | None = _key("An aggregator for `h`, or new fields such as `g: max(h)`.")
    over: str | None = _key(
        "Pools to a coarser domain: blocks(k), clusters(c), top(score, ratio) or bandwidth(L)."
    )
    unpool: Assignments | None = _key(
        "The fields to copy back to the finer domain. On a grid, kernel(h, n) or interpolate(h)."
    )
    repeat: Constant | None = _key("How many times the layer runs, with fresh weights, or a flag.")
    shared: Constant | None = _key("Whether every round of `repeat` uses the same weights.")
    layers: list[Layer] | None = _key("A group of layers, to repeat together.")


class Body(_Ordered):
    """A definition that is made of layers."""

    description: str | None = _key("What it computes.")
    layers: list[Layer] = Field(description="They start on the nodes of the first argument.")
    result: Formula | None = _key("What a call gives. By default `h`.")


def _form_of(definition: Any) -> str:
    formula, layers = BODY_TAGS
    return layers if isinstance(definition, Mapping | Body) else formula


Definition = Annotated[
    Annotated[Formula, Tag(BODY_TAGS[0])] | Annotated[Body, Tag(BODY_TAGS[1])],
    Discriminator(_form_of),
]
Description = Annotated[str | int | float, _expecting("text")]

_USE = "Files of definitions: graph, attention, or a path from this file's folder."
_DEFINE = "Functions of your own, such as `swish(x): x * sigmoid(x)`. A body may be `layers`."


class _File(_Ordered):
    """A whole YAML file."""

    _document: Document | None = PrivateAttr(None)
    _as_read: str = PrivateAttr("")

    @classmethod
    def from_yaml(cls, text: str, name: str = "<spec>") -> Self:
        """`name` is the file name to show in errors."""
        document = read_yaml(text, name)
        try:
            read = cls.model_validate(document.data)
        except ValidationError as error:
            keys = (list(x.model_fields) for x in (cls, Body, Layer))
            raise SpecError(schema_faults(document, error, *keys)) from None
        read._document, read._as_read = document, repr(read.to_dict())
        return read

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], name: str | None = None) -> Self:
        name = name or os.fspath(path)
        with _refusing(name):
            try:
                with Path(path).open("rb") as file:
                    content = file.read(limits.FILE_BYTES + 1)
                if len(content) > limits.FILE_BYTES:
                    raise Refusal(f"a spec may be at most {limits.FILE_BYTES:,} bytes", "", "limit")
                text = content.decode("utf-8")
            except UnicodeDecodeError as error:
                line = content.count(b"\n", 0, error.start) + 1
                message = f"line {line} of this file is not UTF-8 text"
                raise Refusal(message, "save it with the encoding UTF-8", "yaml") from None
        read = cls.from_yaml(text, name)
        read.document.folder = Path(path).absolute().parent
        return read

    @property
    def document(self) -> Document:
        """The source that it was read from."""
        assert self._document
        return self._document


class Library(_File):
    """A file that a spec names under `use`."""

    description: Description | None = _key("What it holds.")
    use: Words | None = _key(_USE)
    params: dict[str, Param] | None = _key("Constants, which only its own definitions see.")
    define: dict[str, Definition] = Field(description=_DEFINE)


class Spec(_File):
    """A model, and the symmetry that it claims."""

    name: Annotated[str | int, _expecting("text")] | None = _key("The emitted class's name.")
    description: Description | None = _key("Its docstring.")
    domain: str = Field(description="set, graph, sequence, grid(d), sphere(bandwidth=L) or mesh.")
    symmetry: Words = Field(description="One claim, a list of claims, or none.")
    use: Words | None = _key(_USE)
    params: dict[str, Param] | None = _key("Constants, which a caller can override.")
    groups: dict[str, dict[str, Generators]] | None = _key(
        "Groups of your own. For each type, how each generator acts: a signed permutation such as "
        "[3, -1, 2], or the rows of an orthogonal matrix."
    )
    nodes: dict[str, Formula] | None = _key(
        "Further node sets, each graph, set, sequence, a number of nodes, or a union: a + b."
    )
    modules: dict[str, str] | None = _key(
        "Functions that the caller supplies, each with its type: scalar(768) -> scalar(64)."
    )
    define: dict[str, Definition] | None = _key(_DEFINE)
    inputs: dict[str, str] = Field(description="Each input's type, such as scalar(3) per edge.")
    layers: list[Layer] | None = _key("The model. Only `verify` with a model can do without.")
    outputs: dict[str, str] = Field(description="The fields to return, and their types.")

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Errors point into the dict as `to_yaml` would write it."""
        with _refusing("<spec>"):
            return cls.from_yaml(write_yaml(data))

    def to_yaml(self) -> str:
        with _refusing("<spec>"):
            return write_yaml(self.to_dict())

    def located(self) -> tuple[Spec, Document]:
        """This spec with its source, which is written anew if the spec has changed since."""
        if self._document and self._as_read == repr(self.to_dict()):
            return self, self._document
        name = self._document.source.name if self._document else "<spec>"
        fresh = Spec.from_yaml(self.to_yaml(), name)
        if self._document:
            fresh.document.folder = self._document.folder
        return fresh, fresh.document

    def also_claiming(self, claim: str) -> Spec:
        """A copy with one more claim, in which every formula keeps its place in the source."""
        spec, document = self.located()
        own = spec.symmetry if isinstance(spec.symmetry, list) else [spec.symmetry]
        claims = [x for x in (*own, claim) if x.lower() != "none"]
        span = document.span(("symmetry",))
        texts = {("symmetry", n): Text(x, span, implied=True) for n, x in enumerate(claims)}
        copy = spec.model_copy(update={"symmetry": claims})
        copy._document = replace(document, values=document.values | texts)
        copy._as_read = repr(copy.to_dict())
        return copy


@contextmanager
def _refusing(name: str) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise SpecError([refusal.at(Span(Source(name, ""), 0, 0))]) from None


SpecLike = Spec | Mapping[str, Any] | str | os.PathLike[str]


def as_spec(spec: SpecLike) -> Spec:
    if isinstance(spec, Spec):
        return spec
    if isinstance(spec, Mapping):
        return Spec.from_dict(spec)
    if isinstance(spec, str) and "\n" in spec:
        raise ValueError("a string is taken as a path: read YAML text with Spec.from_yaml(text)")
    if isinstance(spec, str | os.PathLike):
        return Spec.from_file(spec)
    raise TypeError(f"a spec is a path, a dict or a Spec, not {type(spec).__name__}")
