"""A program as one Python file that needs only torch."""

from __future__ import annotations

import keyword
import textwrap
from collections.abc import Iterable

from blueprint.backends.lines import indented
from blueprint.backends.torch import data, helpers
from blueprint.backends.torch.code import (
    Code,
    Definition,
    Global,
    Local,
    Member,
    Token,
    nn,
    rt,
    this,
    tokens_of,
)
from blueprint.backends.torch.comments import WIDTH, commented, docstring
from blueprint.backends.torch.statements import FunctionWriter, Statement
from blueprint.backends.torch.waits import may_read, waiting_once
from blueprint.backends.torch.weights import (
    checkpoint_lines,
    init_lines,
    layer_names,
    modules_used,
    opened_lists,
)
from blueprint.ir import ops
from blueprint.ir.declarations import Argument
from blueprint.ir.graph import Function, Value
from blueprint.ir.program import Program

MARK = "# Written by Blueprint."
HEADER = f"{MARK} To change the model, edit its spec and compile again."

_BUILTINS = {"len", "range", "reversed", "isinstance", "hasattr", "float", "int", "tuple"}
_LOCALLY_TAKEN = {"self", "like", "l", "I", "O", *_BUILTINS, *keyword.kwlist}
_STEP_DOC = '"""The outputs of these further steps, and the state to pass with the next ones."""'


class _FileWriter:
    def __init__(self, program: Program, step: Program | None) -> None:
        self.program, self.step, self.modules = program, step, modules_used(program)
        self.output_class, self.step_class = f"{program.name}Output", f"{program.name}Step"
        # A helper makes way for a model, or a supplied module, of the same name.
        own = {
            program.name,
            self.output_class,
            self.step_class,
            *(x.name for x in program.supplied),
        }
        self.renamed = {x: f"{x}_" for x in own & helpers.global_names()}
        self.reserved = (
            helpers.global_names()
            | _LOCALLY_TAKEN
            | {self.output_class, self.step_class, *self.renamed.values()}
        )
        self.globals: set[str] = set()
        self.members: set[str] = set()
        self.functions: dict[Function, tuple[str, bool]] = {}  # its name, and whether a method
        self.constants: dict[str, str] = {}  # from its source to its name
        self.top_level: list[str] = []
        self.methods: list[list[str]] = []
        self.needs_like_buffer = self.is_reading = False
        self.reading_functions: set[Function] = set()
        self._taken: set[str] = set()

    def _fresh(self, hint: str) -> str:
        # No name of a user's starts with an underscore.
        name, number = f"_{hint}", 1
        while name in self._taken:
            number += 1
            name = f"_{hint}_{number}"
        self._taken.add(name)
        return name

    def shown(self, token: Token) -> str:
        match token:
            case Global(name):
                self.globals.add(name)
                self.is_reading |= may_read(name)
                return self.renamed.get(name, name)
            case Member(name):
                self.members.add(name)
                self.is_reading |= may_read(name)
                return name
            case Local(name):
                return name
            case Definition(hint, code):
                is_reading = self.is_reading  # a kernel checks only what its twin does
                if (source := self.text(code)) not in self.constants:
                    self.constants[source] = self._fresh(hint)
                self.is_reading = is_reading
                return self.constants[source]
            case Function():
                prefix = "self." if self.takes_self(token) else ""  # this also defines it
                return prefix + self.functions[token][0]
        assert isinstance(token, str)
        return token

    def text(self, code: Code) -> str:
        return "".join(map(self.shown, tokens_of(code)))

    def takes_self(self, function: Function) -> bool:
        if function not in self.functions:
            is_reading, self.is_reading = self.is_reading, False
            self.functions[function] = self._define(function)
            self.is_reading = is_reading
        self.is_reading |= function in self.reading_functions
        return self.functions[function][1]

    def _model_like(self) -> str:
        if self.modules:
            return self.text(rt.a_weight(this))
        self.needs_like_buffer = True
        return "self._like"

    def _parameter_names(self, function: Function) -> dict[Value, str]:
        names: dict[Value, str] = {}
        for x in function.parameters:
            name = function.labels.get(x) or ("tensor" if x.width else "given")
            while name in self.reserved or name in names.values():
                name = f"{name}_" if name in self.reserved else f"{name}_{len(names) + 1}"
            names[x] = name
        return names

    def _define(self, function: Function) -> tuple[str, bool]:
        given = self._parameter_names(function)
        writer = FunctionWriter(function.results, given, function.labels, self)
        statements, results = writer.write()
        if self.is_reading or any(x.is_reading for x in statements):
            self.reading_functions.add(function)
        lines = [row for x in statements for row in indented([x.text], x.depth)]
        lines.append(
            f"return ({results[0]},)" if len(results) == 1 else f"return {', '.join(results)}"
        )
        is_method = "self" in writer.locals
        if "like" in writer.locals:
            source = next((name for x, name in given.items() if x.width and not x.categories), None)
            if source is None or any(function is x.function for x in self.program.fallbacks):
                source, is_method = self._model_like(), True
            lines.insert(0, f"like = {source}")
        tensor, anything = self.text(rt.Tensor), rt.Any
        parameters = [
            f"{name}: {tensor if x.width else self.text(anything)}" for x, name in given.items()
        ]
        if is_method:
            parameters.insert(0, "self")
        name = self._fresh(function.name)
        results_are_tensors = all(x.width for x in function.results)
        returns = f"tuple[{tensor}, ...]" if results_are_tensors else self.text(anything)
        text = [f"def {name}({', '.join(parameters)}) -> {returns}:", *indented(lines)]
        if is_method:
            self.methods.append(text)
        else:
            self.top_level.append("\n".join(text))
        return name, is_method

    def _computation(self, program: Program, local_names: dict[str, str]) -> list[str]:
        arguments = [*program.values, *(x for one in program.fallbacks for x in one.inputs)]
        given = {
            x: local_names[x.op.parameter] for x in arguments if isinstance(x.op, ops.Argument)
        }
        outputs = list(program.outputs.values())
        writer = FunctionWriter(outputs, given, program.labels, self, program.fallbacks)
        self.is_reading = False
        statements, results = writer.write()
        state = f", {results.pop()}.{self.shown(Member('state'))}()" if program is self.step else ""
        joined = ", ".join(results)
        if len(results) != 1:
            joined = f"{self._tuple_class(program) if results else ''}({joined})"
        statements.append(Statement(f"return {joined}{state}", 0, is_reading=self.is_reading))
        if any(map(may_read, self.globals)):
            first = Code(local_names[program.arguments[0].name])
            statements = waiting_once(statements, self.text(rt.one_wait(first)))
        lines = commented(statements, program.stages)
        if "like" in writer.locals:
            # With no weights to say otherwise, a model computes in its input's dtype.
            inputs = (x.op for x in program.values if not x.categories)
            name = next((op.parameter for op in inputs if isinstance(op, ops.Input)), None)
            if name and not self.modules:
                source = self.text(rt.require_tensor(Code(local_names[name]), name))
            else:
                source = self._model_like()
            lines.insert(0, f"like = {source}  # gives the model's dtype and device")
        return lines

    def _tensors(self, program: Program) -> list[str]:
        return [name for name, x in program.outputs.items() if isinstance(x.op, ops.Output)]

    def _tuple_class(self, program: Program) -> str:
        is_whole = self._tensors(program) == self._tensors(self.program)
        return self.output_class if is_whole else self.step_class

    def _method(self, method: str, program: Program) -> list[str]:
        arguments = program.arguments
        taken, local_names = {x.name for x in arguments}, {}
        for x in arguments:
            name = x.name
            while name in self.reserved or (name != x.name and name in taken):
                name += "_"
            local_names[x.name] = name
            taken.add(name)
        body = [self.text(line) for line in data.preamble(program, local_names)]
        body += self._computation(program, local_names)
        tensor = self.text(rt.Tensor)
        annotations = {"Tensor": tensor, "State": f"tuple[{tensor}, ...]"}
        returns = {0: "tuple[()]", 1: tensor}.get(len(self._tensors(program)))
        returns = returns or self._tuple_class(program)
        if program is self.step:
            returns = f"tuple[{returns}, {annotations['State']}]"
            body.insert(0, _STEP_DOC)

        def parameter(x: Argument, name: str) -> str:
            annotation = annotations.get(x.annotation, x.annotation)
            has_default = x.optional or (data.takes_data(program) and x is not arguments[0])
            return f"{name}: {annotation} | None = None" if has_default else f"{name}: {annotation}"

        def head(method: str, names: Iterable[str]) -> str:
            return (
                f"def {method}(self, {', '.join(map(parameter, arguments, names))}) -> {returns}:"
            )

        if all(name == local for name, local in local_names.items()):
            return [head(method, local_names), *indented(body)]
        # An argument's name would hide something that the body needs.
        inner = self._fresh(method)
        call = f"    return self.{inner}({', '.join(local_names)})"
        return [
            head(method, local_names),
            call,
            "",
            head(inner, local_names.values()),
            *indented(body),
        ]

    def _init(self, checked: Program) -> list[str]:
        lines = init_lines(self.modules, opened_lists(self.program))
        supplied = [x.name for x in self.program.supplied]
        for name in supplied:
            lines.append(Code(f"self.{name} = ", *tokens_of(rt.supplied_module(Code(name), name))))
        if self.needs_like_buffer:
            lines.append(this.register_buffer("_like", rt.torch.empty(0), persistent=False))
            # No checkpoint would ever replace an empty tensor on `meta`.
            lines.append(Code("if self._like.is_meta:"))
            empty = rt.torch.empty(0, device="cpu")
            lines.append(Code("    self._like: ", Global("Tensor"), " = ", *tokens_of(empty)))
        if read := [x for fallback in self.program.fallbacks for x in fallback.layers]:
            names = map(Code, layer_names(read, {}, self.modules))
            lines.append(Code("self._layouts = ", *tokens_of(rt.layouts_of(this, *names))))
        body = ["super().__init__()", *map(self.text, [*lines, *checkpoint_lines(checked)])]
        parameters = "".join(f", {name}: {self.text(rt.Any)}" for name in supplied)
        return [f"def __init__(self{parameters}) -> None:", *indented(body)]

    def _reset(self) -> list[str]:
        """A supplied module may be pretrained, so it is left as it is."""
        layers = "list(self.modules())[1:]"
        if self.program.supplied:
            own = dict.fromkeys(str(path[0]) for path in self.modules)
            layers = f"(x for name in {list(own)} for x in self.get_submodule(name).modules())"
            layers = layers.replace("'", '"') if own else "()"
        return [
            "def reset_parameters(self) -> None:",
            f"    for layer in {layers}:",
            '        if callable(reset := getattr(layer, "reset_parameters", None)):',
            "            reset()",
        ]

    def source(self, checked: Program, summary: str) -> str:
        program = self.program
        programs = {"forward": program} | ({"step": self.step} if self.step else {})
        public = [self._method(name, x) for name, x in programs.items()]
        members = [self._init(checked), *public, *self.methods, self._reset()]
        classes = []
        tuples = {self._tuple_class(x): self._tensors(x) for x in programs.values()}
        for name, tensors in tuples.items():
            fields = indented(f"{field}: {self.text(rt.Tensor)}" for field in tensors)
            if len(fields) > 1:
                classes.append([f"class {name}({self.text(rt.NamedTuple)}):", *fields])
        head = f"class {program.name}({self.text(nn.Module)}):"
        imports, sources = helpers.helpers_for(self.globals, self.members, self.renamed)
        if "RECENT" in sources:
            # At exit, Python may have set the file's names to None by then.
            clearing = [f"if {self.text(rt.RECENT)}:", f"    {self.text(rt.RECENT.clear())}"]
            members.append(["def __del__(self) -> None:", *indented(clearing)])
        text = "\n\n".join(part.strip() for part in (program.description, summary) if part)
        body = [*docstring(text), *(line for member in members for line in ["", *member])]
        classes.append([head, *indented(body)])
        constants = [_constant(name, source) for source, name in self.constants.items()]
        parts = [*map("\n".join, classes), *self.top_level, helpers.joined(sources), *constants]
        return f"{HEADER}\n" + "\n\n\n".join(filter(None, [imports, *parts])) + "\n"


def _constant(name: str, source: str) -> str:
    """A formatter would give each number of a long table a line of its own."""
    line = f"{name} = {source}"
    if len(line) <= WIDTH or not source.startswith("(") or '"' in source:
        return line
    rows = textwrap.wrap(source[1:-1], WIDTH - 4, break_long_words=False, break_on_hyphens=False)
    return "\n".join([f"{name} = (", *indented(rows), ")  # fmt: skip"])


def write_module(program: Program, step: Program | None, checked: Program, summary: str) -> str:
    """`checked` is the program before any pass, and `summary` ends the class's docstring."""
    return _FileWriter(program, step).source(checked, summary)
