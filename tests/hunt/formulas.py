"""Random well-typed formulas, grown from the function table with no regard for symmetry."""

from dataclasses import dataclass
from itertools import permutations

from blueprint.checker.faults import AlreadyReported
from blueprint.checker.scope import Scope
from blueprint.frontend.diagnostics import Refusal
from blueprint.frontend.syntax.parser import parse_formula
from blueprint.frontend.syntax.text import Text
from blueprint.ir import ops
from blueprint.ir.bundles import parts_of
from blueprint.ir.graph import Value, walk
from blueprint.ir.pointwise import POINTWISE
from blueprint.library import FUNCTIONS

OPERATIONS = [
    *["({} + {})", "({} - {})", "({} * {})"] * 4,
    *["({} / (abs({}) + 0.5))", "({} > {})", "({} <= {})", "({} // 0.7)", "(-{})"],
    *["({} ** 2)", "({} ** 3)", "{}[0:1]", "{}[-1]", "({} / 3)", "({} + 1)"],
    "where({0} > 0.1, 1 / {0}, 0)",
    *["({} * table[1])", "({} + table)", "linear({0}, channels({0}))", "linear({}, widths[1])"],
    *["rope({}, index)", "rope({}, {}[0])", "group_norm({}, 2)", "lstm_cell({0}, {1}, {1})"],
]
# A random call seldom has the types that these functions need.
ON_WHAT_TURNS = [
    *["harmonics({}, 2)", "harmonics({}, 3)", "product({}, harmonics({}, 2), degree=2)"],
    *["product({}, {}, degree=3)", "product({0}, {0}, degree=2, parity=natural)"],
    *["product({}, linear({}, 1), degree=2)", "polynomial(linear({}, 2), 3, degree=2)"],
    *["polynomial({}, 2)", "gate(bundle(linear(x, 6), {}))", "gate(linear({}, irreps(6, 2, 2)))"],
    *["bundle({}, {})", "concat({}, {})", "only({}, vector)", "only({}, irrep(2))"],
    *["outer({}, {})", "matvec({}, {})", "transpose({})", "trace({})", "linear({}, matrix(2))"],
    *["linear({}, irreps(2, 2, 2))", "linear({}, irrep(2, 2, parity=odd) + pseudovector(2))"],
    *["bessel(norm({}), 3, 2)", "({0} * envelope(norm({0}), 2, p=6))", "({0} * dot({0}, {0}))"],
    # Kernels split a concat of 8 channels or more.
    *["linear({}, 8)", "linear({}, irreps(8, 8, 8))", "concat(linear({}, 8), linear({}, 9))"],
    *["product(linear({}, 8), harmonics({}, 1), degree=2)"],
]
TO_A_TYPE = [
    *["linear({0}, {1})"] * 3,
    *[
        "relu(linear({0}, regular(2)))",
        "linear({0}, {1} + scalar(1))",
        "linear({0}, {1}, groups=2)",
    ],
    *["conv({0}, {1})", "conv({0}, {1} + regular(1))", "kernel({0}, {1})", "spectral({0}, {1}, 2)"],
    *["tanh({0})", "bundle({0}, x)", "group_pool({0})", "only({0}, {1})"],
]
FILTERS = [
    *["({} * norm(offset))", "({} * offset)", "dot({}, offset)", "({} * offset[0])"],
    *["({} * abs(offset[0]) * abs(offset[-1]))", "({} / (1 + offset[0] ** 2 + offset[-1] ** 2))"],
    *["({} * offset[0] * offset[-1])", "({} * dot(abs(offset), abs(offset)))"],
]
OPERATORS = [f"({{}} {x} {{}})" for x in ("+", "-", "*", "/", "//", "**", ">", "<=")]
BY_CATEGORY = ["linear({0}, 2, by={1})", "linear({0}, 2, by={1}, bias=false)", "({0} * table[{1}])"]
PARAMS = {"never": False, "table": [0.5, -2, 1.5], "widths": [3, 2]}
CONSTANTS = {
    "Count": ["1", "2", "2", "2", "3", "4"],
    "Size": [
        "1",
        "2",
        "2",
        "2",
        "3",
        "4",
        "2",
        "3",
        "scalar(2)",
        "vector(2)",
        "pseudovector(2)",
        "tangent(2)",
        "irreps(2, 2, 1)",
    ],
    "Degree": ["0", "1", "2", "2", "3"],
    "Part": ["node", "scalar", "vector", "irrep(2)"],
    "Number": ["0.3", "0.5", "0.5", "1.5", "2"],
    "Flag": ["true", "false"],
    "Parity": ["both", "natural"],
    "Word": ["adaptive"],
    "Expr": ["2", "2", "scalar(2)", "vector(2)", "tangent(2)", "tanh", "silu"],
    "EdgeSet": ["edges", "all"],
    "Nodes": ["node"],
}
COMMON = ["linear"] * 4 + ["batch_norm", "layer_norm", "unit", "norm"] * 2
LEARNED = [
    "conv",
    "kernel",
    "spectral",
    *(x.name for x in FUNCTIONS.values() if x.section == "learned"),
]
LONGEST = 110


@dataclass(frozen=True)
class Term:
    text: str
    value: Value


def random_call(random, function, operand, named=CONSTANTS):
    """`operand()` gives the text of a value, and `named` the texts for each other kind."""
    arguments = []
    for parameter in function.parameters:
        if not parameter.required and (parameter.name == "by" or random.random() < 0.7):
            continue
        for _ in range(
            random.randint(1, 2) + (parameter.kind == "Value") if parameter.variadic else 1
        ):
            kind = "Parity" if parameter.name == "parity" else parameter.kind
            text = operand() if kind == "Value" else random.choice(named[kind])
            arguments.append(text if parameter.required else f"{parameter.name}={text}")
    return f"{function.name}({', '.join(arguments)})" if function.parameters else function.name


def finite_call(random, function, operand, named=CONSTANTS):
    """A function that is not defined everywhere gets safe arguments, or a branch not taken."""
    if function.name not in POINTWISE or POINTWISE[function.name].total:
        return random_call(random, function, operand, named)
    x = operand()
    if function.name == "acos":
        return f"acos(0.9 * tanh({x}))"
    # Each copy of a learned call has weights of its own, so one can't guard another.
    if any(f"{name}(" in x for name in LEARNED) or random.random() < 0.5:
        return random_call(random, function, lambda: f"abs(tanh({x})) + 0.5")
    condition = random.choice([f"{x} > 0.1", f"{x} > 0.1", "never"])
    return f"where({condition}, {random_call(random, function, lambda: x)}, {x})"


def looks_up_numbers(value):
    """Such an `embed` is well typed, but takes no input that is drawn at random."""
    return any(isinstance(x.op, ops.AsCategory) for x in walk([value]))


def lies_in_space(value):
    return not value.affine and any(x.rep.group == "space" for x in parts_of(value))


class Formulas:
    """The terms that a layer can read so far. The checker says which new ones are well typed."""

    def __init__(self, random, scope: Scope):
        self.random, self.scope, self.terms = random, scope, []
        domain = scope.state.domain
        functions = list((FUNCTIONS | domain.functions).values())
        rare = [x for x in functions if x.section != "pointwise"] + [*domain.functions.values()] * 3
        self.functions = functions + rare + [FUNCTIONS[name] for name in COMMON]
        self.sets = ["node", *domain.sets]
        edge_sets = ["all", *domain.layout.edge_sets]
        self.named = CONSTANTS | {
            "Nodes": self.sets,
            "Part": [*self.sets, *CONSTANTS["Part"]],
            "EdgeSet": edge_sets,
        }
        self.kinds = list(domain.group_kinds)
        if domain.name == "grid":
            self.kinds += ["vector", "vector", "pseudovector", "pseudoscalar"]
        if self.kinds:
            self.named["Size"] = ["2", "2", "3", "scalar(2)", *(f"{x}(2)" for x in self.kinds)]
        builtins = [name for name in domain.builtins if random.random() < 0.4 or name == "pos"]
        for name in [*builtins, *scope.level.fields]:
            self.add(name)

    def add(self, text):
        try:
            value = self.scope.value(parse_formula(Text(text, self.scope.span(), implied=True)))
        except (Refusal, AlreadyReported):
            return None
        except Exception as error:
            error.add_note(f"{text}, after\n{self.scope.state.document.source.text}")
            raise
        widest = 48 if lies_in_space(value) else 12
        if len(text) > LONGEST or value.width > widest or looks_up_numbers(value):
            return None
        self.terms.append(Term(text, value))
        return self.terms[-1]

    def add_ends(self):
        fields = [x for x in self.terms if x.text.isidentifier() and x.value.place == "node"]
        for f, g in permutations([x for x in fields if x.value.affine], 2):
            if f.value.site is not g.value.site:
                self.add(f"({f.text}_j - {g.text}_i)")
        for term in fields:
            if all([self.add(f"{term.text}_i"), self.add(f"{term.text}_j")]):
                self.add(f"({term.text}_j - {term.text}_i)")

    @property
    def receivers(self):
        """The name of the set that this layer's messages arrive on."""
        edges = (x.value.site for x in reversed(self.terms) if x.value.place == "edge")
        return next((x.relation.target.node_set.name for x in edges), "node")

    def pick(self, places=("constant", "sample", "node", "edge"), on=None):
        """Mostly a recent term, so that little of a spec goes unused. `on` names a node set."""
        terms = [term for term in self.terms if term.value.place in places]
        terms = [x for x in terms if x.value.place != "node" or on in (None, x.value.site_name)]
        if not terms:
            return None
        return self.random.choice(terms[-3:] if self.random.random() < 0.5 else terms)

    def grow(self, place, steps):
        """A term per `place`, some operations deep, or None."""
        allowed = ("constant", "sample", place)
        last = self.pick([place])
        for _ in range(steps * 8 if last else 0):
            operands, on = [last.text], last.value.site_name
            labels = [x for x in self.terms if x.value.categories > 0 and x.value.place in allowed]

            def operand(operands=operands, on=on):
                return (
                    operands.pop()
                    if operands and self.random.random() < 0.8
                    else self.pick(allowed, on).text
                )

            if labels and self.random.random() < 0.15:
                label = self.random.choice(labels).text
                text = self.random.choice(BY_CATEGORY).format(operand(), label)
            elif on == "both" and self.random.random() < 0.3:
                text = f"only({operand()}, {self.random.choice(self.sets)})"
            elif self.kinds and self.random.random() < 0.25:
                wanted = f"{self.random.choice([*self.kinds, 'scalar'])}(2)"
                text = self.random.choice(TO_A_TYPE).format(operand(), wanted)
            elif "offset" in self.scope.state.domain.builtins and self.random.random() < 0.15:
                text = self.random.choice(FILTERS).format(operand())
            elif lies_in_space(last.value) and self.random.random() < 0.45:
                text = self.random.choice(ON_WHAT_TURNS).format(operand(), operand())
            elif self.random.random() < 0.35:
                form, left, right = self.random.choice(OPERATIONS), operand(), operand()
                # `x - x` is a constant, which has every symmetry.
                text = form.format(left, right if right != left or "*" in form else "0.5")
            else:
                function = self.random.choice(self.functions)
                text = finite_call(self.random, function, operand, self.named)
            term = self.add(text)
            if term and term.value.place == place:
                last, steps = term, steps - 1
                if steps == 0:
                    break
        return last
