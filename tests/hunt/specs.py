"""Random whole specs, for every domain and claim."""

import blueprint
from blueprint.checker.elaboration import elaborate
from blueprint.checker.scope import Scope
from blueprint.checker.signature import read_signature
from blueprint.domains import domain_class
from blueprint.frontend.diagnostics import Refusal
from blueprint.ir.program import Program
from blueprint.proofs.findings import Break
from blueprint.report import judge
from tests.hunt.formulas import PARAMS, Formulas, finite_call, random_call

OPTIONS = {
    "grid": [
        f"({d}, boundary={b})" for d in (1, 1, 2, 2, 2) for b in ("periodic", "periodic", "zeros")
    ]
    + ["(3, boundary=periodic)"],
    "sphere": ["(bandwidth=3)", "(bandwidth=4, rows=gauss)", "(bandwidth=3, rows=poles)"],
}
AGGREGATORS = ["sum", "sum", "mean", "mean", "max", "min", "std", "first", "last"]
SITES = ["", "", "", "", " per edge", " per sample"]
# A mistake is mostly drawn again, since only an accepted spec can show a false proof.
KEEPS_MISTAKE = 0.12
NO_OUTPUT = "no layer leaves a field `nothing`"


def lowered(spec):
    """The checker's state after the layers, or None if they are ill typed."""
    try:
        state, _ = elaborate(read_signature({**spec, "outputs": {"nothing": "scalar"}}))
    except blueprint.SpecError:
        return None
    return state if [x.message for x in state.faults.errors] == [NO_OUTPUT] else None


def keeps_claims(state):
    program = Program("", "", (), state.stages[-1].assigned, tuple(state.stages), {})
    try:
        return not any(isinstance(found, Break) for found in state.domain.prove(program))
    except Refusal:
        return False


def random_head(random, name):
    domain = domain_class(name)
    while True:
        forms = random.sample(
            domain.claim_forms, min(random.randint(1, 3), len(domain.claim_forms))
        )
        size = random.choice([3, 3, 3, 2])
        inputs = {"x": "scalar(2)"}
        for key in "abc"[: random.randint(0, 3)]:
            kind = random.choice(
                [*domain.kinds, *(x for x in domain.kinds if x in ("position", "vector"))]
            )
            count = (
                "" if kind in ("position", "edges", "cluster") else random.choice(["(1)", "(2)"])
            )
            inputs[key] = kind + count + random.choice(SITES)
        spec = {
            "domain": name + random.choice(OPTIONS.get(name, [""])),
            "symmetry": [form.replace("(n)", f"({size})") for form in forms],
            "params": PARAMS,
            "inputs": inputs,
            "layers": [],
        }
        if lowered(spec):
            return spec


class LayerMaker:
    def __init__(self, random, spec, state):
        self.random, self.spec, self.state = random, spec, state
        self.name = f"f{len(spec['layers'])}"

    def formulas(self, layer):
        state = (
            lowered({**self.spec, "layers": [*self.spec["layers"], layer]}) if layer else self.state
        )
        if state is None:
            return None
        path = ("layers", len(self.spec["layers"]))
        scope = Scope(state, blueprint.Layer(**layer), path, ())
        return Formulas(self.random, scope)

    def grown(self, formulas, place, most=3):
        term = formulas.grow(place, self.random.randint(1, most))
        return term and term.text

    def entry_of(self, table):
        formulas = self.formulas({})
        term = formulas.pick(["node"])
        function = self.random.choice(list(table.values()))
        return term and random_call(self.random, function, lambda: formulas.pick(["node"]).text)

    def update(self):
        place = self.random.choice(["node", "node", "node", "sample"])
        return {"update": {self.name: self.grown(self.formulas({}), place, 4)}}

    def message(self):
        random, domain, layer = self.random, self.state.domain, {}
        if domain.neighborhoods and random.random() < 0.65:
            listed = list(domain.layout.edge_sets)
            use_listed = listed and random.random() < 0.5
            neighbors = random.choice(listed) if use_listed else self.entry_of(domain.neighborhoods)
            if neighbors == "previous":
                return self.recurrence()
            on_edges = [x for x, value in self.state.level.fields.items() if value.place == "edge"]
            loops = ["", "", "", " + self", " + self", *(f" + self({x}=1)" for x in on_edges)]
            layer["neighbors"] = f"{neighbors}{random.choice(loops)}"
        if (formulas := self.formulas(layer)) is None:
            return None
        formulas.add_ends()
        if random.random() < 0.15:
            return {**layer, "update": {self.name: self.grown(formulas, "edge")}}
        if random.random() < 0.25 and (score := self.grown(formulas, "edge", 2)):
            layer["attention"] = random.choice([score, f"{score}[0:1]", f"norm({score})"])
        layer["message"] = self.grown(formulas, "edge")
        layer["aggregate"] = random.sample(AGGREGATORS, random.choice([1, 1, 1, 2]))
        own = formulas.pick(["node"])
        updates = [
            "m",
            "m",
            "m",
            *([f"{own.text} + m", f"linear(concat({own.text}, m), 2)"] if own else []),
        ]
        if random.random() < 0.15 and (other := self.grown(formulas, "edge", 2)):
            how = random.choice(AGGREGATORS)
            updates = [f"concat(m, {how}({other}))", f"m * norm({how}({other}))"]
        if random.random() < 0.3:
            # What a function makes of a sum matters where a symmetry cancels the sum.
            function = random.choice([x for x in formulas.functions if x.section != "pointwise"])
            updates = [finite_call(random, function, lambda: "m")]
        return {**layer, "update": {self.name: random.choice(updates)}}

    def recurrence(self):
        formulas = self.formulas({})
        names = [
            x.text for x in formulas.terms if x.text.isidentifier() and x.value.place == "node"
        ]
        # Any node field of the right width stands in for the state while the formula grows.
        formulas.terms = [x for x in formulas.terms if x.value.place != "node"]
        for name in names:
            formulas.scope.locals |= dict.fromkeys(
                (f"{name}I", f"{name}J"), formulas.scope.find(name)
            )
            for text in (f"{name}I", f"{name}J", f"({name}I - {name}J)"):
                formulas.add(text)
        if not (names and formulas.add("linear(concat(index, index), 2)")):
            return None
        formulas.scope.locals["sJ"] = formulas.terms.pop().value
        formulas.add("sJ")
        gate, step = (self.grown(formulas, "node") for _ in range(2))
        x = self.random.choice(names)
        formula = self.random.choice([
            f"tanh(linear({step}, 2))",
            f"sJ + tanh(linear({step}, 2, bias=false))",
            f"sJ + tanh(norm({x}I - {x}J)) * tanh(linear({step}, 2))",
            f"sJ + tanh(norm({gate})) * tanh(linear({step}, 2))",
        ])  # fmt: skip
        formula = formula.replace("sJ", f"{self.name}J").replace("I", "_i").replace("J", "_j")
        return {
            "neighbors": "previous",
            "state": {self.name: "scalar(2)"},
            "update": {self.name: formula},
        }

    def pool(self):
        formulas = self.formulas({})
        term, how = formulas.pick(["node"]), self.random.choice(AGGREGATORS)
        layer = {"pool": {self.name: term and f"{how}({term.text})"}}
        if self.state.domain.coarsenings and self.random.random() < 0.6:
            layer["over"] = self.entry_of(self.state.domain.coarsenings)
        if term and self.random.random() < 0.2 and (score := self.grown(formulas, "node", 2)):
            layer |= {"let": {"h": term.text}, "attention": f"{score}[0:1]", "pool": how}
        return layer

    def gradient(self):
        """An energy and its derivative by an input, as two layers in one group."""
        term = self.formulas({}).pick(["node"])
        fields = [*self.state.level.fields, *self.state.domain.builtins]
        by = self.random.choice([x for x in fields if x not in ("degree", "index")])
        invariant = term and self.random.choice(["dot({0}, {0})", "norm({0})"]).format(term.text)
        energy = {"pool": {"energy": term and f"sum(linear(tanh({invariant}), 1))"}}
        return {"repeat": 1, "layers": [energy, {"update": {self.name: f"grad(energy, {by})"}}]}

    def unpool(self):
        return (
            {"unpool": list(self.state.stages[-1].assigned)[-1]} if self.state.level.finer else None
        )

    def any(self):
        makers = [self.update] * 3 + [self.message] * 4 + [self.pool] * 2 + [self.unpool] * 3
        layer = self.random.choice([*makers, self.gradient])()
        again = {"repeat": 2, "shared": self.random.random() < 0.5}
        return layer and (layer | again if self.random.random() < 0.08 else layer)


def declared(random, value, kinds):
    """Now and then a type that a symmetry tells apart from the true one."""
    kind = value.tensor.kind
    other = {"scalar": "pseudoscalar", "pseudoscalar": "scalar", "vector": "position"}.get(
        kind, "vector" if value.rep.group == "space" else kind
    )
    kind = other if other in kinds and random.random() < 0.04 else kind
    site = {"sample": " per sample", "edge": " per edge"}.get(value.place, "")
    return f"{kind}({value.categories or value.width}){site}"


def closed(random, spec, state):
    """The spec with its newest field as the output."""
    name = list(state.stages[-1].assigned)[-1]
    endings = [
        [{"update": {name: f"group_pool({name})"}}]
        * (state.level.fields[name].rep.group == "point"),
        [{"unpool": name}] if state.level.finer and random.random() < 0.6 else [],
        [{"pool": {name: f"mean({name})"}}] if random.random() < 0.2 else [],
    ]
    for ending in filter(None, endings):
        longer = {**spec, "layers": spec["layers"] + ending}
        if found := lowered(longer):
            spec, state = longer, found
    outputs = {name: declared(random, state.level.fields[name], state.domain.kinds)}
    return {**spec, "outputs": outputs}


def is_well_typed(spec):
    try:
        return bool(judge(spec, unchecked=True))
    except blueprint.SpecError:
        return False


def extended(random, spec, most=4):
    """The spec with up to `most` more layers, and an output."""
    state, wanted = lowered(spec), len(spec["layers"]) + random.randint(1, most)
    for attempt in range(200):
        layer = LayerMaker(random, spec, state).any()
        longer = {**spec, "layers": [*spec["layers"], layer]}
        found = layer and lowered(longer)
        if found and (keeps_claims(found) or random.random() < KEEPS_MISTAKE):
            spec, state = longer, found
        if len(spec["layers"]) >= (wanted if attempt < 25 else 1):
            break
    return closed(random, spec, state)


def is_accepted(spec):
    try:
        return blueprint.check(spec).ok
    except blueprint.SpecError:
        return False


def random_spec(random, domain):
    """Well typed, but perhaps without the symmetry that it claims."""
    while not is_well_typed(spec := extended(random, random_head(random, domain))):
        pass
    return spec


def random_accepted_spec(random, domain):
    while not is_accepted(spec := extended(random, random_head(random, domain))):
        pass
    return spec
