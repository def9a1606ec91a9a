"""A block of stores as Triton statements, on tiles whose channels are padded to a power of two."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from blueprint.backends.triton.tiles import padded
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import walk
from blueprint.kernels.reductions import is_state
from blueprint.kernels.terms import ZERO, Storage, Store, Term

_SYMBOLS = {
    pw.ADD: "+", pw.SUB: "-", pw.MUL: "*",
    pw.LT: "<", pw.LE: "<=", pw.GT: ">", pw.GE: ">=", pw.EQ: "==",
}  # fmt: skip

# An operation with no formula and no entry here is libdevice's function of that name.
_FORMS = {
    **{op: f"{{0}} {symbol} {{1}}" for op, symbol in _SYMBOLS.items()},
    pw.NE: "~({0} == {1})",
    pw.NEG: "{0} * -1",  # Triton's own negation is 0 - x, which loses the sign of 0
    pw.DIV: "divide({0}, {1})",
    pw.FLOOR_DIV: "tl.floor(divide({0}, {1}))",
    pw.WHERE: "tl.where({0}, {1}, {2})",
    pw.ABS: "tl.abs({0})",
    pw.SQRT: "root({0})",
    pw.ROUND: "libdevice.rint({0})",
    pw.ELU: "tl.where({0} > 0, {0}, libdevice.expm1({0}))",
    pw.SOFTPLUS: "tl.where({0} > 0, {0}, 0) + libdevice.log1p(libdevice.exp(-tl.abs({0})))",
}

_ROWS = {"edge": "e", "run": "slot", "chunk": "program"}


def register(x: Term) -> str:
    """The variable that holds a state, or a sum over a program's rows."""
    storage, _, offset = x.detail
    return f"{storage.name}_{offset}" if offset or storage.rows == "chunk" else storage.name


def _literal(x: Term) -> str:
    if x.op == "lowest":
        return "-1.7976931348623157e308 if REAL == tl.float64 else -3.4028234663852886e38"
    return repr(x.detail) if math.isfinite(x.detail) else f'float("{x.detail}")'


def _full(text: str, width: int) -> str:
    return f"tl.broadcast_to({text}, [ROWS, {padded(width)}])"


def _shape(sizes: Sequence[int]) -> str:
    return f"[ROWS, {', '.join(map(str, sizes))}]"


def _reshaped(text: str, sizes: Sequence[int]) -> str:
    return f"tl.reshape({text}, {_shape(sizes)})"


def _around(outer: int, middle: list[int], inner: int) -> list[int]:
    """Without axes of size 1, each of which would be one more layout for Triton to choose."""
    before, after = ([n] if n > 1 else [] for n in (outer, inner))
    return [*before, *middle, *after]


def _is_power_of_two(*sizes: int) -> bool:
    return all(n == padded(n) for n in sizes)


class Constants:
    """The tiles that a kernel makes once, on its first lines."""

    def __init__(self) -> None:
        self.names: dict[str, str] = {}
        self.exchanged = 0  # how many numbers of `exchange` each row uses

    def number(self, x: Term) -> str:
        # A bare number would be float32.
        return self.names.setdefault(f"tl.full([1, 1], {_literal(x)}, REAL)", f"n{len(self.names)}")

    def channels(self, width: int) -> str:
        return self.names.setdefault(f"tl.arange(0, {padded(width)})[None, :]", f"c{padded(width)}")

    def lines(self) -> list[str]:
        return [f"{name} = {text}" for text, name in self.names.items()]


class BlockWriter:
    """`live` names the rows that count. `wanted` gives the condition under which a storage exists,
    unless it always does. A tile may have one row or one channel where they are all equal."""

    def __init__(
        self, constants: Constants, live: str, wanted: Callable[[Storage], str], prefix: str
    ) -> None:
        self.constants, self.channels = constants, constants.channels
        self.live, self.wanted, self.prefix = live, wanted, prefix
        self.names: dict[Term, str] = {}
        self.known: dict[str, str] = {}
        self.lines: list[str] = []

    def named(self, text: str) -> str:
        if text not in self.known:
            self.known[text] = f"{self.prefix}{len(self.known)}"
            self.lines.append(f"{self.known[text]} = {text}")
        return self.known[text]

    def place(self, x: Term, index: str = "") -> tuple[str, str]:
        """The pointers of a read, and which of them are real. `index` picks among its channels."""
        storage, end, offset = x.detail
        row = end or _ROWS.get(storage.rows)
        c = self.named(index) if index else self.channels(x.width)
        start = f"{storage.name} + {offset}" if offset else storage.name
        masks = [self.live] if row and self.live else []
        if not index and not _is_power_of_two(x.width):
            masks.append(f"({c} < {x.width})")
        if row:
            c = self.named(f"{row} * {storage.width} + {c}")
        elif self.live and x.width > 1:
            c = self.named(f"tl.broadcast_to({c}, [ROWS, {c}.shape[1]])")  # one layout for all
        return f"{start} + {c}", self.named(" & ".join(masks)) if masks[1:] else "".join(masks)

    def operand(self, x: Term) -> str:
        return f"{self.names[x]}.to(REAL)" if x.op in pw.COMPARISONS else self.names[x]

    def condition(self, x: Term) -> str:
        return self.names[x] if x.op in pw.COMPARISONS else f"~({self.names[x]} == 0)"

    def load(self, x: Term, index: str = "") -> str:
        pointers, mask = self.place(x, index)
        text = f"tl.load({pointers}, {mask}, 0)" if mask else f"tl.load({pointers})"
        if condition := self.wanted(x.storage):
            return f"{text} if {condition} else {self.constants.number(ZERO)}"
        return text

    def moved(self, text: str, width: int, index: str) -> str:
        """Channels change places by way of memory. `tl.gather` fails to compile on some shapes."""
        start = self.constants.exchanged
        self.constants.exchanged += padded(width)
        return self.named(f"moved({text}, {index}, exchange, {start}, {padded(width)}, ROWS)")

    def picked(self, x: Term, index: str) -> str:
        """Some of x's channels, in any order. Where the index is outside x, any will do."""
        if x.width == 1:
            return self.operand(x)
        index = f"tl.minimum(tl.maximum({index}, 0), {x.width - 1})"
        if x.op == "read" and not is_state(x):
            return self.named(self.load(x, index))
        return self.moved(self.operand(x), x.width, index)

    def expanded(self, x: Term) -> str:
        (arg,), (times, inner), c = x.args, x.detail, self.channels(x.width)
        if arg.width > 1 and _is_power_of_two(times, inner):
            outer, text = padded(arg.width // inner), _full(self.operand(arg), arg.width)
            blocks = _reshaped(text, [outer, inner]) if outer > 1 and inner > 1 else text
            wide = f"tl.expand_dims({blocks}, {2 if outer > 1 else 1})"
            wide = self.named(f"tl.broadcast_to({wide}, {_shape(_around(outer, [times], inner))})")
            return _reshaped(wide, [padded(x.width)])
        return self.picked(arg, f"{c} // {times * inner} * {inner} + {c} % {inner}")

    def reduced(self, x: Term) -> str:
        (arg,), (times, inner) = x.args, x.detail
        outer = x.width // inner
        width = padded(outer) * padded(times) * padded(inner)
        c, text = self.channels(width), self.operand(arg)
        time = f"{c} // {padded(inner)} % {padded(times)}"
        if not _is_power_of_two(inner) or (outer > 1 and not _is_power_of_two(times)):
            block = f"{c} // {padded(times) * padded(inner)} * {times}"
            text = self.picked(arg, f"({block} + {time}) * {inner} + {c} % {padded(inner)}")
        if not _is_power_of_two(times):
            text = f"tl.where({time} < {times}, {text}, 0)"
        text = _full(text, width)
        if x.width == 1:
            return f"tl.sum({text}, 1, keep_dims=True)"
        blocks = _reshaped(text, _around(padded(outer), [padded(times)], padded(inner)))
        text = self.named(f"tl.sum({blocks}, {2 if outer > 1 else 1})")
        if outer > 1 and inner > 1:
            text = _reshaped(text, [padded(outer) * padded(inner)])
        if outer == 1 or _is_power_of_two(inner):
            return text
        c = self.channels(x.width)
        index = f"tl.minimum({c} // {inner}, {outer - 1}) * {padded(inner)} + {c} % {inner}"
        return self.moved(text, padded(outer) * padded(inner), index)

    def joined(self, x: Term) -> str:
        c, start, text = self.channels(x.width), 0, ""
        for arg in x.args:
            piece = self.picked(arg, f"{c} - {start}")
            text = self.named(f"tl.where({c} < {start}, {text}, {piece})") if start else piece
            start += arg.width
        return text

    def computed(self, x: Term) -> str:
        if isinstance(x.op, pw.Pointwise):
            args = list(map(self.operand, x.args))
            if x.op is pw.WHERE:
                args[0] = self.condition(x.args[0])
            if x.op in _FORMS:
                return _FORMS[x.op].format(*args)
            return f"libdevice.{x.op.name}({', '.join(args)})"
        if x.op == "read":
            return register(x) if is_state(x) else self.load(x)
        if x.op in ("number", "lowest"):
            return self.constants.number(x)
        if x.op == "slice":
            return self.picked(x.args[0], f"{self.channels(x.width)} + {x.detail}")
        return {"expand": self.expanded, "reduce": self.reduced, "concat": self.joined}[x.op](x)

    def value(self, root: Term) -> str:
        for x in walk([root], self.names.__contains__):
            text = self.computed(x)
            self.names[x] = text if text.isidentifier() else self.named(text)
        return self.operand(root)

    def guarded(self, storage: Storage, line: str) -> None:
        condition = self.wanted(storage)
        self.lines += [f"if {condition}:", f"    {line}"] if condition else [line]

    def store(self, target: Term, text: str, adds: bool = False) -> None:
        if target.storage.rows == "fault":
            is_raised = f"{self.live} & ({text} > 0)"
            self.lines.append(f"tl.store(fault + tl.full([ROWS, 1], 0, tl.int32), 1, {is_raised})")
            return
        pointers, mask = self.place(target)
        if adds:
            text = f"tl.load({pointers}, {mask}, 0) + {text}"
        self.guarded(target.storage, f"tl.store({pointers}, {text}, {mask})")

    def write(self, stores: Sequence[Store]) -> list[str]:
        """The states change last, as each may read the others."""
        changes: dict[str, str] = {}
        for x in stores:
            text, rows = self.value(x.value), x.target.storage.rows
            if rows == "state":
                own = register(x.target)
                changes[own] = self.named(f"tl.where({self.live}, {text}, {own})")
            elif rows == "chunk":
                self.lines.append(f"{register(x.target)} += tl.where({self.live}, {text}, 0)")
            else:
                self.store(x.target, text, x.adds)
        return [*self.lines, *(f"{name} = {text}" for name, text in changes.items())]

    def begin(self, stores: Sequence[Store]) -> list[str]:
        for x in stores:
            text = _full(self.value(x.value), x.target.width)
            self.lines.append(f"{register(x.target)} = {text}")
        return self.lines

    def end(self, stores: Sequence[Store], has_rows: str) -> list[str]:
        """A node with no edge gets 0."""
        for x in stores:
            self.store(x.target, f"tl.where({has_rows}, {self.value(x.value)}, 0)", x.adds)
        return self.lines
