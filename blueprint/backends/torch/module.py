"""A program as one Python file that needs only torch."""

from __future__ import annotations

import keyword
import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import replace

from blueprint.backends.torch import data, helpers
from blueprint.backends.torch.renaming import renamed
from blueprint.backends.torch.statements import FunctionWriter, Statement
from blueprint.backends.torch.weights import checkpoint_lines, init_lines, modules_of, quoted_names
from blueprint.frontend.diagnostics import printable
from blueprint.ir import primitives as p
from blueprint.ir.graph import Body, Definition, Value
from blueprint.ir.program import Argument, Program

MARK = "# Written by Blueprint."
HEADER = f"{MARK} To change the model, edit its spec and compile again."

_WIDTH = 100
_CLASS = "_BlueprintModel"  # stands for the user's name until helpers have made way for it
_LOCALLY_TAKEN = {"self", "like", "len", "range", "float", "int", "l", "I", "O", *keyword.kwlist}


def _indented(lines: Iterable[str], depth: int = 1) -> list[str]:
    return ["    " * depth + line if line else "" for line in lines]


def _docstring(text: str) -> list[str]:
    """The user's words, in which no quote or backslash can end the string."""
    lines = []
    for paragraph in text.split("\n"):
        wrapped = textwrap.wrap(printable(paragraph), _WIDTH - 12) or [""]
        lines += [line.replace("\\", "\\\\").replace('"', '\\"') for line in wrapped]
    return [f'"""{lines[0]}"""'] if len(lines) == 1 else [f'"""{lines[0]}', *lines[1:], '"""']


def _definition_line(name: str, parameters: Sequence[str], returns: str = "") -> list[str]:
    line = f"def {name}({', '.join(parameters)}){returns}:"
    if len(line) + 4 <= _WIDTH:
        return [line]
    return [f"def {name}(", *(f"    {x}," for x in parameters), f"){returns}:"]


def _folded(statement: str, depth: int = 0) -> list[str]:
    """A long assignment or `if`, broken after commas inside one pair of brackets."""
    width = _WIDTH - 8 - 4 * depth
    found = re.fullmatch(r"(if )(.*)(:)|(.*? = )(.*)()", statement)
    if len(statement) <= width or not found:
        return _indented([statement], depth)
    head, expression, tail = (part for part in found.groups() if part is not None)
    rows = [""]
    for part in re.findall(r'(?:"[^"]*"|[^",])+,?|,', expression):
        if rows[-1] and len(rows[-1] + part) + 4 > width:
            rows.append("")
        rows[-1] += part
    return _indented([f"{head}(", *(f"    {row.strip()}" for row in rows), f"){tail}"], depth)


def _mentions(name: str, lines: Iterable[str]) -> bool:
    code = (re.sub(r'"[^"]*"|#.*', "", line) for line in lines)
    return any(re.search(rf"(?<![\w.]){name}\b", line) for line in code)


class _ModuleWriter:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.modules = modules_of(program.values)
        self.reserved = helpers.global_names() | _LOCALLY_TAKEN
        self.top_level: dict[str, str] = {}
        self.methods: dict[str, list[str]] = {}
        self.shown: dict[object, str] = {}

    def attribute(self, item: object) -> object:
        if isinstance(item, Body | Definition) and item not in self.shown:
            self.shown[item] = self._body(item) if isinstance(item, Body) else self._constant(item)
        return self.shown[item] if isinstance(item, Body | Definition) else item

    def _fresh(self, name: str) -> str:
        # No name of a user's starts with an underscore.
        return f"_{name}{len(self.top_level) + len(self.methods) + 1}"

    def _constant(self, definition: Definition) -> str:
        name = self._fresh(definition.name)
        self.top_level[name] = f"{name} = {definition.source}"
        return name

    def _body(self, body: Body) -> str:
        given: dict[Value, str] = {}
        for number, x in enumerate(body.parameters):
            name = body.labels.get(x) or ("" if x.width else "edges" if x.site else "nodes")
            is_free = name and name not in self.reserved and name not in given.values()
            given[x] = name if is_free else f"_{name or 'a'}{number}"
        writer = FunctionWriter(body.results, given, body.labels, self.reserved, self.attribute)
        statements, results = writer.write()
        lines = [row for x in statements for row in _folded(x.text)]
        lines.append(
            f"return ({results[0]},)" if len(results) == 1 else f"return {', '.join(results)}"
        )
        if _mentions("like", lines):
            floats = (name for x, name in given.items() if x.width and not x.rep.categories)
            is_fallback = any(body is x.body for x in self.program.fallbacks)
            like = self._like() if is_fallback else next(floats, None) or self._like()
            lines.insert(0, f"like = {like}")
        is_method = _mentions("self", lines)
        parameters = ["self"] * is_method + list(given.values())
        key = (body.name, *parameters, *lines)
        if key not in self.shown:
            name = self._fresh(body.name)
            text = [*_definition_line(name, parameters), *_indented(lines)]
            if is_method:
                self.methods[name] = text
            else:
                self.top_level[name] = "\n".join(text)
            self.shown[key] = f"self.{name}" if is_method else name
        return self.shown[key]

    def _float_input(self) -> str | None:
        inputs = (x for x in self.program.values if x.op is p.INPUT and not x.rep.categories)
        return next((x.args[0]["name"] for x in inputs), None)

    def _like(self) -> str:
        return "a_weight(self)" if self.modules else "self._like"

    def _heading(self, number: int, depth: int) -> list[str]:
        stages = self.program.stages
        if number > len(stages):
            return [""]
        lines = ["", f"# {stages[number - 1].title}"]
        for formula in stages[number - 1].formulas:
            width, text = _WIDTH - 8 - 4 * depth, printable(formula)
            lines += textwrap.wrap(text, width, initial_indent="#   ", subsequent_indent="#     ")
        return _indented(lines, depth)

    def _commented(self, statements: Sequence[Statement]) -> list[str]:
        lines: list[str] = []
        reached = 0
        for statement in statements:
            if statement.stage > reached:
                reached = statement.stage
                lines += self._heading(reached, statement.depth)
            lines += _folded(statement.text, statement.depth)
        return lines

    def _computation(self, local_names: dict[str, str]) -> list[str]:
        program = self.program
        given = {x: local_names[x["name"]] for x in program.values if x.op is p.ARGUMENT}
        outputs = list(program.outputs.values())
        writer = FunctionWriter(
            outputs, given, program.labels, self.reserved, self.attribute, program.fallbacks
        )
        statements, results = writer.write()
        lines = self._commented(statements)
        if _mentions("like", lines):
            # With no weights to say otherwise, a model computes in its input's dtype.
            name = None if self.modules else self._float_input()
            like = f'require_tensor({local_names[name]}, "{name}")' if name else self._like()
            lines.insert(0, f"like = {like}  # gives the model's dtype and device")
        joined = ", ".join(results)
        return [
            *lines,
            f"return {joined}" if len(results) == 1 else f"return {_CLASS}Output({joined})",
        ]

    def _forward(self) -> list[str]:
        arguments = self.program.arguments
        taken = {x.name for x in arguments}
        local_names = {}
        for x in arguments:
            name = x.name
            while name in self.reserved or (name != x.name and name in taken):
                name += "_"
            local_names[x.name] = name
            taken.add(name)
        body = []
        takes_data = data.takes_data(self.program)
        if takes_data:
            body.append(f"if is_data({local_names[arguments[0].name]}):")
            for statement in data.unpacking(self.program, local_names):
                body += _indented(_folded(statement))
        for statement in data.edge_listing(self.program, local_names):
            body += _folded(statement)
        body += self._computation(local_names)

        def parameter(x: Argument) -> str:
            has_default = x.optional or (takes_data and x is not arguments[0])
            return f"{x.name}: {x.annotation}" + " | None = None" * has_default

        returns = " -> Tensor" if len(self.program.outputs) == 1 else f" -> {_CLASS}Output"
        head = _definition_line("forward", ["self", *map(parameter, arguments)], returns)
        if all(name == local for name, local in local_names.items()):
            return head + _indented(body)
        # An argument's name would hide something that the body needs.
        inner = _definition_line("_forward", ["self", *local_names.values()])
        call = f"    return self._forward({', '.join(local_names)})"
        return [*head, call, "", *inner, *_indented(body)]

    def classes(self, checked: Program, summary: str) -> list[str]:
        forward = self._forward()
        init = ["super().__init__()", *init_lines(self.modules)]
        if any(
            "self._like" in line for lines in (forward, *self.methods.values()) for line in lines
        ):
            init.append('self.register_buffer("_like", torch.empty(0), persistent=False)')
            # No checkpoint would ever replace an empty tensor on `meta`.
            init += ["if self._like.is_meta:", '    self._like = torch.empty(0, device="cpu")']
        read = {x for fallback in self.program.fallbacks for x in fallback.layers}
        if names := quoted_names(x for x in self.modules if x in read):
            init += _folded(f"self._layouts = layouts_of(self, {names})")
        init += checkpoint_lines(checked)
        members = [
            ["def __init__(self) -> None:", *_indented(init)],
            forward,
            *self.methods.values(),
            ["def reset_parameters(self) -> None:", "    reset_layers(self)"],
        ]
        text = "\n\n".join(part.strip() for part in (self.program.description, summary) if part)
        lines = [f"class {_CLASS}(nn.Module):", "    _DOCSTRING"]
        lines += _indented(line for member in members for line in ["", *member])
        self.docstring = "\n".join(_indented(_docstring(text)))
        classes = ["\n".join(lines)]
        if len(self.program.outputs) > 1:
            fields = [f"    {name}: Tensor" for name in self.program.outputs]
            classes.insert(0, "\n".join([f"class {_CLASS}Output(NamedTuple):", *fields]))
        return classes


def write_module(program: Program, checked: Program, summary: str) -> str:
    """`checked` is the program before any pass, and `summary` ends the class's docstring."""
    writer = _ModuleWriter(program)
    classes = writer.classes(checked, summary)
    own = list(writer.top_level.values())
    imports, sources = helpers.needed_by("\n".join([*classes, *own]))
    if "RECENT" in sources:
        classes[-1] += "\n\n    def __del__(self) -> None:\n        RECENT.clear()"
    parts = [
        *classes,
        "# What the model above is made of.\n\n\n" + "\n\n\n".join([*sources.values(), *own]),
    ]
    code = "\n\n\n".join(parts)
    for name in (program.name, f"{program.name}Output"):
        if name in sources or any(x.alias == name for x in imports):
            code = renamed(code, name)
            imports = [replace(x, alias=f"{name}_") if x.alias == name else x for x in imports]
    code = code.replace(_CLASS, program.name).replace("    _DOCSTRING", writer.docstring, 1)
    return f"{HEADER}\n\n{helpers.import_lines(imports)}\n\n\n{code}\n"
