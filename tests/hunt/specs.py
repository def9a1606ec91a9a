"""Random whole specs, for every domain and claim."""

import json
import re

import blueprint
from blueprint.checker.elaboration import elaborate
from blueprint.checker.scope import Scope
from blueprint.checker.signature import read_signature
from blueprint.domains.grid.operations import stride_of
from blueprint.frontend.diagnostics import Refusal
from blueprint.frontend.spec.writer import write_yaml
from blueprint.ir import build, ops
from blueprint.ir.bundles import parts_of
from blueprint.ir.program import Program
from blueprint.proofs.findings import Break
from blueprint.report import judge
from tests.hunt.formulas import Formulas, finite_call, random_call
from tests.hunt.heads import candidate_head

AGGREGATORS = ["sum", "sum", "mean", "mean", "max", "min", "std", "median", "first", "last"]
BANDS = [
    *["index_i - index_j < 3", "abs(index_i - index_j) <= 1", "index_j + 2 >= index_i"],
    *["index_j < index_i", "index_j == index_i + 1", "index_j < 2"],
    "(index_j <= index_i) * (index_j > index_i - 2.5)",
]
ALONG_A_UNION = ["delay({})", "gru({}, 2)", "{} * index", "{} * degree", "batch_norm({})"]
SEVERAL_SETS = 0.35
# A mistake is mostly drawn again, since only an accepted spec can show a false proof.
KEEPS_MISTAKE = 0.12
NO_OUTPUT = "no layer leaves a field `nothing`"


def lowered(spec):
    """The checker's state after the layers, or None if they are ill typed."""
    text = json.dumps({**spec, "outputs": {"nothing": "scalar"}})  # far quicker to write than YAML
    try:
        state, _ = elaborate(read_signature(blueprint.Spec.from_yaml(text)))
    except blueprint.SpecError:
        return None
    except Exception as error:
        error.add_note(write_yaml(spec))
        raise
    return state if [x.message for x in state.faults.errors] == [NO_OUTPUT] else None


def keeps_claims(state):
    parts = (x for value in state.stages[-1].assigned.values() for x in parts_of(value))
    outputs = {f"part{n}": x for n, x in enumerate(parts)}
    program = Program("", "", (), outputs, tuple(state.stages), {})
    try:
        return not any(isinstance(found, Break) for found in state.domain.prove(program))
    except Refusal:
        return False


def random_head(random, name, several_sets=SEVERAL_SETS, mentions=""):
    """`several_sets` is the chance that it declares `nodes`. Its text matches `mentions`."""
    has_sets = name != "sphere" and random.random() < several_sets
    while True:
        spec = candidate_head(random, name, has_sets)
        if re.search(mentions, str(spec)) and lowered(spec):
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
        scope = Scope(state, state.frame, blueprint.Layer(**layer), path, (), ())
        return Formulas(self.random, scope)

    def grown(self, formulas, place, most=3):
        term = formulas.grow(place, self.random.randint(1, most))
        return term and term.text

    def entry_of(self, table, names=None):
        formulas = self.formulas({})
        function = table[self.random.choice(names or list(table))]
        return formulas.pick(["node"]) and random_call(
            self.random, function, lambda: formulas.pick(["node"]).text, formulas.named
        )

    def newest(self):
        """The name of the last field on nodes."""
        fields = reversed(self.state.level.fields.items())
        return next((name for name, x in fields if x.place == "node"), None)

    def between_sets(self):
        random, formulas = self.random, self.formulas({})
        senders, receivers = (random.choice(formulas.sets) for _ in range(2))
        # Mostly the newest field moves on, since a leak may take a trip to another set and back.
        if (newest := self.newest()) and random.random() < 0.7:
            senders = self.state.level.fields[newest].site_name
            receivers = random.choice([x for x in formulas.sets if x != senders] + ["node"])
        options = [f"all({senders}, {receivers})"] * 3 + [f"all({senders})", f"past({senders})"]
        if formulas.pick(["node"]):
            f = formulas.pick(["node"])
            alike = [
                x for x in formulas.terms if x.value.tensor.on(None) == f.value.tensor.on(None)
            ]
            g = random.choice(alike)
            options += [f"radius({f.text}, 1.5, to={g.text})", f"knn({f.text}, 2, to={g.text})"]
        return random.choice(options)

    def condition(self, neighbors):
        if self.random.random() < (0.6 if "past" in neighbors else 0.25):
            return self.random.choice(BANDS)
        if (formulas := self.formulas({"neighbors": neighbors})) is None:
            return None
        formulas.add_ends()
        x = self.grown(formulas, "edge", 2)
        return x and self.random.choice([f"{x}[0] > 0.1", f"norm({x}) < 1.3", f"{x}[0]"])

    def positions(self):
        """The names of those that are searched through a crystal's images."""
        fields = self.state.level.fields.items() if self.state.domain.claimed("lattice") else ()
        return [name for name, x in fields if x.affine and x.place == "node"]

    def images(self):
        random, names = self.random, self.positions()
        to = f", to={random.choice(names)}" if random.random() < 0.15 else ""
        search = random.choice(["radius({}, 1.5{})", "radius({}, 2.5{})", "knn({}, 3{})"])
        return search.format(random.choice(names), to)

    def neighbors(self):
        random, domain = self.random, self.state.domain
        listed = list(domain.layout.edge_sets)
        plain = [x for x in domain.neighborhoods if x not in ("where", "reverse")]
        if self.positions() and random.random() < 0.8:
            found = self.images()
        elif domain.sets and random.random() < 0.55:
            found = self.between_sets()
        elif listed and random.random() < 0.5:
            found = random.choice(listed)
        else:
            found = self.entry_of(domain.neighborhoods, plain + ["past"] * 3 * ("past" in plain))
        while found and found != "previous" and random.random() < 0.35:
            how = random.choice(["reverse", "others", "where", "where", "where", "loops"])
            if how == "where":
                found = (condition := self.condition(found)) and f"where({found}, {condition})"
            else:
                found = f"{found} + self" if how == "loops" else f"{how}({found})"
        return found

    def join(self):
        formulas, union = self.formulas({}), self.state.domain.sets.get("both")
        if union is None:
            return None
        parts = [formulas.pick(["node"], on=name) for name in union.parts]
        if None in parts:
            return None
        form = self.random.choice(["{}", "{}", "linear({}, 2)"])
        return {"update": {self.name: f"join({', '.join(form.format(x.text) for x in parts)})"}}

    def update(self):
        place = self.random.choice(["node", "node", "node", "sample"])
        return {"update": {self.name: self.grown(self.formulas({}), place, 4)}}

    def message(self):
        random, domain, layer = self.random, self.state.domain, {}
        if domain.neighborhoods and random.random() < (
            0.9 if domain.sets or self.positions() else 0.65
        ):
            neighbors = self.neighbors()
            if neighbors == "previous":
                return self.recurrence()
            on_edges = [x for x, value in self.state.level.fields.items() if value.place == "edge"]
            loops = [""] * 6 + [" + self", " + self", *(f" + self({x}=1)" for x in on_edges)]
            layer["neighbors"] = f"{neighbors}{random.choice(loops)}"
        if (formulas := self.formulas(layer)) is None:
            return None
        formulas.add_ends()
        if random.random() < 0.12:
            return self.attention(layer, formulas)
        if random.random() < 0.15:
            return {**layer, "update": {self.name: self.grown(formulas, "edge")}}
        if random.random() < 0.25 and (score := self.grown(formulas, "edge", 2)):
            layer["attention"] = random.choice([score, f"{score}[0:1]", f"norm({score})"])
            if random.random() < 0.15:
                return {**layer, "update": {self.name: "alpha"}}
        layer["message"] = self.grown(formulas, "edge")
        layer["aggregate"] = random.sample(AGGREGATORS, random.choice([1, 1, 1, 2]))
        own = formulas.pick(["node"], on=formulas.receivers)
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
            call = finite_call(random, function, lambda: "m", formulas.named)
            is_lookup = function.name == "embed" and "size=" in call  # a sum is no row of a table
            updates = ["m" if is_lookup else call]
        return {**layer, "update": {self.name: random.choice(updates)}}

    def attention(self, layer, formulas):
        """In the form that has a fast path on all pairs and on bands."""
        ends = [[x.text for x in formulas.terms if x.text.endswith(end)] for end in ("_i", "_j")]
        if not all(ends):
            return None
        query, key = map(self.random.choice, ends)
        score = f"dot(linear({query}, 4), linear({key}, 4), heads={self.random.choice([1, 2])})"
        return layer | {
            "attention": score + self.random.choice(["", " / 2", " - 0.3 * index_j"]),
            "message": f"linear({key}, 2)",
            "aggregate": "sum",
            "update": {self.name: "m"},
        }

    def recurrence(self):
        formulas = self.formulas({})
        fields = [x for x in formulas.terms if x.text.isidentifier() and x.value.place == "node"]
        if not fields:
            return None
        steps = self.random.choice(fields).value.site
        names = [x.text for x in fields if x.value.site is steps]
        # Any node field of the right width stands in for the state while the formula grows.
        formulas.terms = [x for x in formulas.terms if x.value.place != "node"]
        for name in names:
            formulas.scope.locals |= dict.fromkeys(
                (f"{name}I", f"{name}J"), formulas.scope.find(name)
            )
            for text in (f"{name}I", f"{name}J", f"({name}I - {name}J)"):
                formulas.add(text)
        if not formulas.add("linear(concat(index, index), 2)"):
            return None
        stand_in = formulas.terms.pop().value
        if stand_in.site is not steps and not build.suits_any_set(stand_in):
            return None
        formulas.scope.locals["sJ"] = build.to_site(stand_in, steps)
        formulas.add("sJ")
        gate, step = (self.grown(formulas, "node") for _ in range(2))
        x = self.random.choice(names)
        formula = self.random.choice([
            f"tanh(linear({step}, 2))",
            f"gru_cell({step}, sJ)",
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

    def round_trip(self):
        """A field goes to another set, and comes back."""
        random, name = self.random, self.newest()
        if name is None:
            return None
        home = self.state.level.fields[name].site_name
        away = random.choice([x for x in ("node", *self.state.domain.sets) if x != home])
        layers = []
        for senders, receivers in ((home, away), (away, home)):
            neighbors = random.choice(
                [f"all({senders}, {receivers})", f"reverse(all({receivers}, {senders}))"]
            )
            if random.random() < 0.3:
                neighbors = f"where({neighbors}, {random.choice(BANDS)})"
            update = {self.name: f"{random.choice(AGGREGATORS)}({name}_j)"}
            layers, name = [*layers, {"neighbors": neighbors, "update": update}], self.name
        return {"repeat": 1, "layers": layers}

    def within_union(self):
        """The parts of a union hear from each other, and one of them is taken out again."""
        random, joined = self.random, self.join()
        if joined is None:
            return None
        neighbors = random.choice(["all(both)", "past(both)", "past(both)", "others(all(both))"])
        if random.random() < 0.4:
            neighbors = f"where({neighbors}, {random.choice(BANDS)})"
        mixed = random.choice([f"{random.choice(AGGREGATORS)}({{}}_j)"] * 3 + ALONG_A_UNION)
        part = random.choice(self.state.domain.sets["both"].parts)
        update = {self.name: f"only({mixed.format(self.name)}, {part})"}
        return {"repeat": 1, "layers": [joined, {"neighbors": neighbors, "update": update}]}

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
        by = self.random.choice([x for x in fields if x not in ("degree", "index")] or [None])
        invariant = term and self.random.choice(["dot({0}, {0})", "norm({0})"]).format(term.text)
        energy = {"pool": {"energy": term and f"sum(linear(tanh({invariant}), 1))"}}
        return {"repeat": 1, "layers": [energy, {"update": {self.name: f"grad(energy, {by})"}}]}

    def move(self):
        """A position moves, and later searches may start from where it lands."""
        random, p = self.random, self.random.choice(self.positions())
        step = f"0.3 * tanh(norm({p}_j - {p}_i)) * ({p}_j - {p}_i)"
        moves = [f"{p} + mean({step})", f"mean({p}_j)", f"mean({p}_j - {step})", f"mean({p}_i)"]
        neighbors = f"{self.neighbors()}{random.choice(['', ' + self'])}"
        update = {random.choice([p, self.name]): random.choice(moves)}
        return {"neighbors": neighbors, "update": update}

    def strain(self):
        """An energy of messages, and its stress or its forces."""
        if (message := self.message()) is None:
            return None
        energy = {"pool": {"energy": f"sum(linear(tanh(dot({self.name}, {self.name})), 1))"}}
        force = f"grad(energy, {self.random.choice(self.positions())})"
        derivative = self.random.choice(["stress(energy)", "stress(energy)", force])
        return {"repeat": 1, "layers": [message, energy, {"update": {self.name: derivative}}]}

    def unpool(self):
        if not self.state.level.finer:
            return None
        name, refinements = list(self.state.stages[-1].assigned)[-1], self.state.domain.refinements
        if refinements and self.random.random() < 0.7:
            function = self.random.choice(list(refinements.values()))
            name = random_call(self.random, function, lambda: name, self.formulas({}).named)
        return {"unpool": name}

    def board(self):
        """Cells side by side, and a linear to a type."""
        domain, formulas = self.state.domain, self.formulas({})
        if not (term := formulas.pick(["node"])):
            return None
        side, over = 2, {"over": "blocks(2)"}
        if domain.size:
            side, over = max(domain.size[0] // stride_of(self.state.level.nodes), 1), {}
        flat = {"pool": {self.name: f"flatten({term.text}, {side**domain.axes})"}, **over}
        reads = [
            "{}",
            "{}",
            "tanh({})",
            "concat({0}, {0})",
            "1 - {0} * {0}",
            "elu(concat({0}, {0}))",
        ]
        read = self.random.choice(reads).format(self.name)
        update = {self.name: f"linear({read}, {self.random.choice(formulas.named['Size'])})"}
        return {"repeat": 1, "layers": [flat, {"update": update}]}

    def any(self):
        makers = [self.update] * 3 + [self.message] * 4 + [self.pool] * 2 + [self.unpool] * 3
        if self.state.domain.sets:
            makers += [self.message] * 3 + [self.join, self.round_trip, self.within_union] * 2
        if self.state.domain.name == "grid":
            makers += [self.board, self.unpool, self.unpool]
        if self.positions():
            makers += [self.message, self.message, self.move, self.strain, self.strain] * 3
        layer = self.random.choice([*makers, self.gradient])()
        again = {"repeat": 2, "shared": self.random.random() < 0.5}
        return layer and (layer | again if self.random.random() < 0.08 else layer)


def _part(random, tensor):
    """Now and then with the other parity. A matrix of the other parity can't be written."""
    if tensor.rep.degree and random.random() < 0.04:
        return (
            f"irrep({tensor.rep.degree}, {tensor.width}, parity={random.choice(['even', 'odd'])})"
        )
    return str(tensor).replace("pseudomatrix", "matrix")


def declared(random, value, kinds):
    """Now and then a type that a symmetry tells apart from the true one."""
    if value.rep.parts or value.rep.degree or value.rep.plain_name == "matrix":
        parts = [_part(random, x) for x in value.tensor.parts]
        return " + ".join(random.sample(parts, len(parts))) + _site(random, value)
    kind = value.tensor.kind
    other = {"scalar": "pseudoscalar", "pseudoscalar": "scalar", "vector": "position"}.get(
        kind, "vector" if value.rep.plain_name == "vector" else kind
    )
    kind = other if other in kinds and random.random() < 0.04 else kind
    counts = value.tensor.columns or [value.categories or value.width]
    return f"{kind}({', '.join(map(str, counts))}){_site(random, value)}"


def _site(random, value):
    if value.place != "edge":
        return "" if value.site_name in ("node", "constant") else f" per {value.site_name}"
    edges = value.site
    while not isinstance(edges.op, ops.GivenEdges) and edges.args[0].is_edge_set:
        edges = edges.args[0]
    if isinstance(edges.op, ops.GivenEdges) and random.random() < 0.7:
        return f" per {edges.op.parameter.replace('edge_index', 'edge')}"
    ends = value.site.relation.source, value.site.relation.target
    return f" per pair({', '.join(x.node_set.name for x in ends)})"


def closed(random, spec, state):
    """The spec with its newest field as the output."""
    if not state.stages:
        return spec | {"outputs": {}}
    name = list(state.stages[-1].assigned)[-1]
    last = state.level.fields[name]
    endings = [
        [{"update": {name: f"group_pool({name})"}}] if "regular" in str(last.tensor) else [],
        [{"unpool": name}] if state.level.finer and random.random() < 0.6 else [],
        [{"pool": {name: f"mean({name})"}}] if random.random() < 0.2 else [],
    ]
    for ending in filter(None, endings):
        longer = {**spec, "layers": spec["layers"] + ending}
        if found := lowered(longer):
            spec, state = longer, found
    outputs = {name: declared(random, state.level.fields[name], state.domain.kinds)}
    # On several sets, the newest field often reads little of the rest.
    for other, x in state.level.fields.items() if state.domain.sets else ():
        more = {other: declared(random, x, ())} | outputs
        if other not in spec["inputs"] and is_well_typed({**spec, "outputs": more}):
            outputs = more if random.random() < 0.5 else outputs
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


def random_spec(random, domain, several_sets=SEVERAL_SETS, mentions=""):
    """Well typed, but perhaps without the symmetry that it claims."""
    while True:
        head = random_head(random, domain, several_sets, mentions)
        if is_well_typed(spec := extended(random, head)):
            return spec


def random_accepted_spec(random, domain, several_sets=SEVERAL_SETS, mentions=""):
    while True:
        head = random_head(random, domain, several_sets, mentions)
        if is_accepted(spec := extended(random, head)):
            return spec
