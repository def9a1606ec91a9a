"""Learned maps. Each takes the form that its argument's type allows."""

from __future__ import annotations

from dataclasses import replace
from functools import partial, reduce

from blueprint.frontend.diagnostics import Refusal
from blueprint.frontend.syntax.tree import Apply, Expr, Name
from blueprint.ir import build, ops
from blueprint.ir import pointwise as pw
from blueprint.ir.declarations import Init, Keywords, Module
from blueprint.ir.graph import Tensor, Value
from blueprint.ir.ops.base import numeric, one_column
from blueprint.ir.ops.constants import number_of
from blueprint.library.channels import require_divisible
from blueprint.library.equivariant import equivariant_features, unreachable
from blueprint.library.parts import part_by_part
from blueprint.library.shared_weights import (
    SharedMap,
    between_parts,
    has_finite_group,
    merged_parts,
    on_plain_channels,
)
from blueprint.library.table import FUNCTIONS, Call, Count, Flag, Number, Size


def initialisation(call: Call, init: Expr | None) -> Init | None:
    """How a module's weights are drawn, for an `init=` argument."""
    if init is None:
        return None
    call, init = call.resolved(init)
    if isinstance(init, Apply) and init.function.name == "normal":
        given = [*init.args, *(value for key, value in init.keywords if key.name == "std")]
        std = call.constant(given[0]) if len(init.args + init.keywords) == len(given) == 1 else ""
        if isinstance(std, str | bool) or std < 0:
            raise Refusal("normal takes a standard deviation", "write normal(0.02)", span=init.span)
        return Init("normal", std)
    if isinstance(init, Name) and (word := call.constant(init)) in ("glorot", "zeros"):
        return Init("glorot" if word == "glorot" else "zeros")
    raise Refusal("unknown init", "it is glorot, zeros or normal(std)", "name", init.span)


def constants(call: Call, n: int, start: float = 0, init: Init | None = None) -> Value:
    """n learned numbers."""
    module = Module("Weight", (n, start) if start else (n,), n, init=init, role="constant")
    return ops.Weight("weight", n)(call.module(module))


def layer_keywords(groups: int = 1, bias: bool = True) -> Keywords:
    """The keywords of a layer's constructor that differ from torch's defaults."""
    keywords: dict[str, object] = {}
    if groups > 1:
        keywords["groups"] = groups
    if not bias:
        keywords["bias"] = False
    return tuple(keywords.items())


def warn_of_split_groups(call: Call, x: Value, groups: int) -> None:
    if groups > 1 and type(x.op) is ops.Concat:
        call.warn(
            "groups are contiguous, so a group here sees only one part of the concat",
            "to give each group a share of both, "
            "write linear(a, n, groups=g) + linear(b, n, groups=g)",
        )


def _as_written(x: Value) -> Value:
    """Marks a layer's own step. No rewrite passes the mark on to a value with other inputs."""
    return x.changed(as_written=True)


def require_label(by: Value) -> None:
    if one_column(by).categories < 1:
        raise Refusal(f"`by` takes a category, not {by.tensor}", "declare it as category(n)")


def _check_by(by: Value, groups: int) -> None:
    if groups > 1:
        raise Refusal("linear takes `by` or `groups`, not both", "call it for each group")
    require_label(by)


def _linear_by(call: Call, x: Value, n: int, by: Value, bias: bool, init: Init | None) -> Value:
    size = by.categories * n * (x.width + 1 if bias else x.width)
    if init and init.distribution == "glorot":
        init = Init("uniform", (6 / (x.width + n)) ** 0.5)  # of each matrix, not of their stack
    arguments = (by.categories, x.width, n)
    module = call.module(Module("LinearBy", arguments, size, layer_keywords(bias=bias), init))
    x, by = build.align([x, by], constants=True)
    return ops.LinearBy(n, bias)(x, module, by)


@FUNCTIONS.add("learned")
def linear(
    call: Call,
    x: Value,
    n: Size,
    *,
    bias: Flag | None = None,
    groups: Count = 1,
    by: Value | None = None,
    init: Expr | None = None,
) -> Value:
    """`nn.Linear`. On vectors, tangents and pseudoscalars it mixes channels, with no bias, and
    so on each part of a bundle. With a type for n, it is the general equivariant map to it.
    With `by`, a category, each label has weights of its own."""
    warn_of_split_groups(call, numeric(x), groups)
    if (number := number_of(x)) is not None and number > 1:
        call.warn(
            f"the input of {call.name} is the number {number:g}, and not a field of that width",
            f"name the field, as in {call.name}(x, 16); Blueprint knows its width",
        )

    def mixed(call: Call, x: Value, n: int, bias: bool | None = bias) -> Value:
        return _mixed(call, x, n, bias, groups, by, init)

    if isinstance(n, Tensor) and has_finite_group([x.tensor, n]):
        lower = partial(_between_types, groups=groups, by=by, init=init)
        if result := between_parts(call, x, n, bias is not False, lower):
            return result
        raise unreachable(x, n)
    if isinstance(n, Tensor) and not n.rep.parts:
        if features := equivariant_features(call, x, n, groups):
            return mixed(call, features, n.width)
        raise unreachable(x, n)
    if isinstance(n, Tensor):
        wanted = merged_parts(call, n)
        targets = [(equivariant_features(call, x, part, groups), part.width) for part in wanted]
    elif x.op.bundles:
        targets = [(part, n) for part in x.args]
    else:
        return mixed(call, x, n)
    # Even where a bias is asked for, only the invariant parts get one.
    results = [
        mixed(call.part(own.rep.name), own, width, None if bias else bias)
        for own, width in targets
        if own
    ]
    if isinstance(n, Tensor) and not results:
        raise unreachable(x, n)
    return call.domain.bundle.of(results)


def _between_types(
    call: Call,
    x: Value,
    wanted: Tensor,
    bias: bool,
    groups: int,
    by: Value | None,
    init: Expr | None,
) -> Value | None:
    """One pair of parts of a `linear` that meets a finite group's types."""
    acting, group = call.generators([x.rep, wanted.rep]), call.domain.finite_group
    if not acting:
        return on_plain_channels(x, wanted, lambda y, n: _mixed(call, y, n, bias, groups, by, init))
    if group is None or not acting.issubset(group.generators):
        features = equivariant_features(call, x, wanted, groups)
        own_bias = None if bias else False
        return features and _mixed(call, features, wanted.width, own_bias, groups, by, init)
    shared = SharedMap(group, x, wanted)
    if not shared.count():
        return None
    if by is not None:
        _check_by(by, groups)
    start, labels = initialisation(call, init), by.categories if by else 0
    module = shared.module(call, "GroupLinear", bias=bias, init=start, groups=groups, labels=labels)
    is_regular = x.rep == wanted.rep == group.regular and groups == 1 and by is None
    if is_regular and _pays_to_transform(group.order, x.width, wanted.width):
        keywords = tuple(entry for entry in module.keywords if entry[0] in ("identity", "bias"))
        module = replace(module, kind="RegularLinear", keywords=keywords)
    x, *label = build.align([x, by], constants=True) if by else [x]
    return ops.GroupLinear(wanted.width, wanted.rep)(x, call.module(module), *label)


def _pays_to_transform(order: int, inputs: int, outputs: int) -> bool:
    """Whether a map between regular fields is faster in the group's Fourier basis."""
    return order >= 16 and order * min(inputs, outputs) >= 256


def _mixed(
    call: Call,
    x: Value,
    n: int,
    bias: bool | None,
    groups: int,
    by: Value | None,
    init: Expr | None,
) -> Value:
    """A matrix across the channels of a value of one type."""
    require_divisible(x.width, groups, "groups")
    require_divisible(n, groups, "groups")
    if bias is None:
        bias = x.rep.permutes
        if not bias:
            call.note(f"mixes the channels of {x.tensor}, with no bias")
    inputs = x.width // groups
    size, start = n * (inputs + 1 if bias else inputs), initialisation(call, init)
    if by is not None:
        _check_by(by, groups)
        return _linear_by(call, x, n, by, bias, start)
    module = call.module(
        Module("nn.Linear", (inputs, n), size, layer_keywords(bias=bias), start, "linear", bias)
    )
    result = _as_written(ops.Linear(n, groups)(x, ops.Weight("weight", inputs)(module)))
    return _as_written(pw.ADD(result, ops.Weight("bias", n)(module))) if bias else result


@FUNCTIONS.add("learned")
def mlp(
    call: Call,
    x: Value,
    *widths: Size,
    act: Expr | None = None,
    bias: Flag | None = None,
    init: Expr | None = None,
) -> Value:
    """A `linear` to each width or type, with `act` (by default relu) only between them."""
    for number, n in enumerate(widths):
        if number:
            x = call.invoke("relu", x) if act is None else call.apply(act, x)
        x = call.part(number).invoke("linear", x, n, bias=bias, init=init)
    return x


@FUNCTIONS.add("learned")
def embed(
    call: Call, c: Value, n: Count, *, size: Count | None = None, init: Expr | None = None
) -> Value:
    """`nn.Embedding` of a category, or of whole numbers below `size`. It sums a table for each
    column or channel."""

    def look_up(call: Call, c: Value) -> Value:
        rows = max(size or 0, c.categories)
        module = Module("nn.Embedding", (rows, n), rows * n, init=initialisation(call, init))
        return ops.Embed(n)(c, call.module(module))

    if c.categories > 0:
        if size is not None and size < c.categories:
            raise Refusal(f"a table of {size} rows is too small for {c.tensor}", "drop `size`")
        if not c.tensor.columns:
            return look_up(call, c)
        return reduce(build.add, (look_up(call.part(n), x) for n, x in enumerate(build.columns(c))))
    if c.rep.group == "point" and c.rep.has_length:  # an offset, which the proof then refuses
        c = ops.Components()(c)
    if c.categories or c.rep.has_components or size is None:
        raise Refusal(
            f"embed takes a category, or whole numbers with `size=`, and this is {c.tensor}",
            "declare the input as category(n), or write embed(index, n, size=...)",
        )
    c, looked_up = build.to_site(c, c.site or call.nodes), []
    for axis in range(c.width):
        name = f"the argument of embed, {call.operands[0] if call.operands else 'c'},"
        labels = ops.AsCategory(size, name)(build.channels(c, axis, axis + 1))
        looked_up.append(look_up(call.part(axis) if c.width > 1 else call, labels))
    return reduce(build.add, looked_up)


@FUNCTIONS.add("learned")
def bias(call: Call, x: Value) -> Value:
    """x plus a learned constant for each channel, at first 0. Of a bundle, only the scalars."""
    if x.op.bundles:
        return part_by_part(call, x, lambda call, y: bias(call, y) if y.rep.permutes else y)
    module = call.module(Module("Bias", (x.width,), x.width, role="bias"))
    return _as_written(build.add(x, ops.Weight("bias", x.width)(module)))


@FUNCTIONS.add("learned")
def param(call: Call, n: Size, *, init: Expr | None = None) -> Value:
    """n learned constants, where n may be a type that no claim moves. `init` is a number (by
    default 0), `zeros` or `normal(std)`."""
    if not isinstance(n, Tensor):
        return _learned_numbers(call, n, init)
    if n.affine or n.categories:
        raise Refusal(f"param can't learn a {n.kind}", "ask for a scalar or a vector")
    if n.rep.parts:
        parts = merged_parts(call, n)
        return call.domain.bundle.of(param(call.part(x.rep.name), x, init=init) for x in parts)
    if call.generators([n.rep]):
        raise Refusal(
            f"the symmetry moves a {n.kind}, and a learned constant would stay as it is",
            f"learn scalars, and scale a {n.kind} by them",
        )
    numbers = build.within_limit(_learned_numbers(call, n.width * n.rep.size, init))
    return ops.FromComponents(n.rep)(numbers) if n.rep.has_components else numbers


def _learned_numbers(call: Call, n: int, init: Expr | None) -> Value:
    start: float | str = 0
    if init is not None:
        reader, given = call.resolved(init)
        is_draw = isinstance(given, Apply) and given.function.name == "normal"
        start = "normal" if is_draw else reader.constant(given)
    if start == "glorot":
        bound = (6 / (n + 1)) ** 0.5
        return constants(call, n, init=Init("uniform", bound))
    if start == "ones":
        raise Refusal("unknown init", "write init=1", "name")
    if isinstance(start, str):
        return constants(call, n, init=initialisation(call, init))
    return constants(call, n, start)


def probability(number: float) -> float:
    if not 0 <= number <= 1:
        raise Refusal(f"a probability is from 0 to 1, but this is {number}")
    return float(number)


@FUNCTIONS.add("random")
def dropout(call: Call, x: Value, p: Number = 0.5) -> Value:
    """In training, zeroes each channel with probability p. A vector goes as a whole."""
    return dropped(x, p)


def dropped(x: Value, chance: float) -> Value:
    return ops.Dropout(chance)(x) if probability(chance) else numeric(x)


@FUNCTIONS.add("random")
def noise(call: Call, n: Count) -> Value:
    """n standard normal numbers for each node in training, and 0 in eval."""
    return ops.Noise(n)(call.nodes)
