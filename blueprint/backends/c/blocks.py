"""A block of stores as C statements, on the vector type of the prelude."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from blueprint.backends.c.schedule import (
    Pass,
    independent,
    is_lanewise,
    passes,
    reads_whole,
)
from blueprint.backends.lines import indented
from blueprint.ir import pointwise as pw
from blueprint.kernels.terms import PRODUCTS, Store, Term

_SYMBOLS = {
    pw.ADD: "+", pw.SUB: "-", pw.MUL: "*", pw.DIV: "/",
    pw.LT: "<", pw.LE: "<=", pw.GT: ">", pw.GE: ">=", pw.EQ: "==", pw.NE: "!=",
}  # fmt: skip

# An operation with no formula and no entry here is the prelude's function of that name.
_FORMS = {
    **{op: f"({{0}} {symbol} {{1}})" for op, symbol in _SYMBOLS.items()},
    pw.NEG: "(-{0})",
    pw.WHERE: "pick({0}, {1}, {2})",
    pw.FLOOR_DIV: "v_floor({0} / {1})",
    pw.ROUND: "v_rint({0})",
}

BUILT_IN = (pw.SIGMOID,)  # the prelude's is faster than the formula

_ROW = {"edge": "e", "block": "(e - w->from)", "chunk": "chunk"}
_LONGEST_INLINED = 44
_FEW_TERMS = 4  # a pass over so few is unrolled, to keep its sums in registers


def braced(head: str, lines: Sequence[str]) -> list[str]:
    return [f"{head} {{".lstrip(), *indented(lines), "}"] if lines else []


def _array_and_index(x: Term, ahead: str = "") -> tuple[str, list[str]]:
    storage, end, offset = x.detail
    array, index = f"{storage.name}.data", []
    if storage.rows == "state":
        array = storage.name
    elif storage.rows == "tile":
        array = f"{storage.name}[t]"
    elif row := ahead or end or _ROW.get(storage.rows):
        index.append(f"{row} * {storage.name}.step")
    return array, [*index, str(offset)] if offset else index


def pointer(x: Term, ahead: str = "") -> str:
    """Where a read is. `ahead` names another row than the one at hand."""
    array, index = _array_and_index(x, ahead)
    return " + ".join([array, *index])


def _element(x: Term) -> str:
    """A read of one number."""
    array, index = _array_and_index(x)
    return f"{array}[{' + '.join(index) or 0}]"


def _number(x: Term) -> str:
    if x.op == "lowest":
        return "LOWEST"
    if math.isfinite(x.detail):
        return repr(x.detail).removesuffix(".0") if abs(x.detail) < 1e9 else repr(x.detail)
    return repr(x.detail).replace("inf", "INFINITY").replace("nan", "NAN")


def _bare(text: str) -> str:
    return text[1:-1] if text.startswith("(") else text


class _BlockWriter:
    def __init__(
        self, stores: Sequence[Store], guard: Callable[[Store], str], is_hot: bool
    ) -> None:
        self.passes, self.guard, self.is_hot = passes(stores), guard, is_hot
        self.independent = independent(stores)
        self.home = {x: one for one in self.passes for x in one.terms}
        self.names = {x: f"t{n}" for n, x in enumerate(self.home)}
        self.readings: Counter[Term] = Counter()
        self.kept: set[Term] = set()
        for one in self.passes:
            uses = [(arg, reads_whole(x, arg)) for x in one.terms for arg in x.args]
            for arg, whole in uses + [(store.value, False) for store in one.stores]:
                self.readings[arg] += 1
                if whole or self.home.get(arg) is not one:
                    self.kept.add(arg)
        self.shown: dict[Term, str] = {}

    def address(self, x: Term) -> str:
        if x.op == "read":
            return pointer(x)
        if x.op == "slice":
            return f"{self.address(x.args[0])} + {x.detail}"
        if x.width == 1 and (is_lanewise(x) or not x.args):
            return f"(real[]){{{self.scalar(x, None)}}}"
        return f"{self.names[x]}s"

    def room(self, x: Term) -> str:
        """The width that may be read or written. Local rows are padded to whole vectors."""
        is_padded = x.op != "slice"
        if x.op == "read":
            is_padded = x.storage.rows in ("state", "tile") and x.width == x.storage.width
        return f"PAD({x.width})" if is_padded and x.width % 16 else str(x.width)

    def scalar(self, x: Term, within: Pass | None) -> str:
        """A term of one number, as a `real`."""
        if is_lanewise(x):
            return f"{self.operand(x, within)}[0]"
        if x.op in ("number", "lowest"):
            return _number(x)
        if x.op == "read":
            return _element(x)
        return f"*({self.address(x)})" if x.op == "slice" else f"{self.address(x)}[0]"

    def operand(self, x: Term, within: Pass | None, as_mask: bool = False) -> str:
        if is_lanewise(x) and (x.width == 1 or self.home[x] is within):
            text = self.shown[x]
            if x.op in pw.COMPARISONS:
                return text if as_mask else f"truth({_bare(text)})"
        elif x.op in ("number", "lowest") or x.width == 1:
            text = f"splat({self.scalar(x, within)})"
        else:
            text = f"get({self.address(x)}, c, {self.room(x)})"
        return f"({text} != 0)" if as_mask else text

    def lanewise(self, x: Term, within: Pass) -> str:
        if not isinstance(x.op, pw.Pointwise):
            if x.args[0].width == 1:
                return self.operand(x.args[0], within)
            return f"repeated({self.address(x.args[0])}, c, {x.width}, {x.detail[0]})"
        args = [self.operand(y, within, x.op is pw.WHERE and n == 0) for n, y in enumerate(x.args)]
        if x.op in _FORMS:
            return _FORMS[x.op].format(*(map(_bare, args) if x.op is pw.WHERE else args))
        return f"v_{x.op.name}({', '.join(map(_bare, args))})"

    def whole(self, x: Term) -> Iterator[str]:
        if x.op == "concat":
            start = 0
            for arg in x.args:
                target = f"{self.address(x)} + {start}"
                yield f"memcpy({target}, {self.address(arg)}, {arg.width} * sizeof(real));"
                start += arg.width
        elif x.op != "slice":
            times, inner = x.detail
            sizes = f"{min(x.width, x.args[0].width) // inner}, {times}, {inner}"
            yield f"{x.op}({self.address(x)}, {self.address(x.args[0])}, {sizes});"

    def computed(self, x: Term, one: Pass, is_stored: bool) -> Iterator[str]:
        text = self.lanewise(x, one)
        is_needed = self.readings[x] > 1 or x in self.kept
        if is_needed or is_stored or len(text) > _LONGEST_INLINED:
            kind = "mask" if x.op in pw.COMPARISONS else "vec"
            yield f"{kind} {self.names[x]} = {_bare(text)};"
            text = self.names[x]
        self.shown[x] = text
        if x in self.kept and x.width > 1:
            yield f"put({self.address(x)}, c, {self.room(x)}, {self.operand(x, one)});"

    def stored(self, store: Store, one: Pass) -> str:
        target = store.target
        if target.storage.rows == "fault":
            return f"if ({self.scalar(store.value, one)} != 0) w->fault = 1;"
        if one.width == 1:
            sign, value = "+=" if store.adds else "=", self.scalar(store.value, one)
            return f"{self.guard(store)}{_element(target)} {sign} {value};"
        place, value = f"{pointer(target)}, c, {self.room(target)}", self.operand(store.value, one)
        return f"{self.guard(store)}{'add' if store.adds else 'put'}({place}, {value});"

    def channels(self, one: Pass) -> Iterator[str]:
        """A store may change what another's value reads, so it waits for all values. One that
        can't follows its value at once, which frees a register."""
        waiting: dict[Term | None, list[Store]] = {}
        for store in one.stores:
            is_prompt = store in self.independent and self.home.get(store.value) is one
            waiting.setdefault(store.value if is_prompt else None, []).append(store)
        stored = {store.value for store in one.stores}
        for x in one.terms:
            yield from self.computed(x, one, x in stored)
            yield from (self.stored(store, one) for store in waiting.get(x, ()))
        yield from (self.stored(store, one) for store in waiting.get(None, ()))

    def lines(self) -> Iterator[str]:
        for one in self.passes:
            for x in one.terms:
                if x in self.kept and x.width > 1 if is_lanewise(x) else x.op != "slice":
                    yield f"LOCAL {self.address(x)}[PAD({x.width})];"
            if one.terms and not is_lanewise(one.terms[0]):
                yield from self.whole(one.terms[0])
            elif one.width == 1:
                yield from self.channels(one)
            else:
                loop = (
                    "EVERY_CHANNEL" if self.is_hot and len(one.terms) <= _FEW_TERMS else "CHANNELS"
                )
                yield from braced(f"{loop}({one.width})", list(self.channels(one)))


def numbers_kept(stores: Sequence[Store]) -> int:
    """How many numbers a block holds in arrays of its own."""
    writer = _BlockWriter([x for x in stores if x.value.op not in PRODUCTS], lambda _: "", False)
    return sum(x.width for x in writer.kept if x.args and x.op != "slice")


def block_lines(stores: Sequence[Store], guard: Callable[[Store], str], is_hot: bool) -> list[str]:
    """`guard` gives the `if` that a store stands under, or nothing. A hot block runs per edge."""
    return list(_BlockWriter(stores, guard, is_hot).lines())
