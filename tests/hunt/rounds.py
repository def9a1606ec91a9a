"""Random layers in a `repeat`, with a field that each round hands to the next."""

from tests.hunt.specs import LayerMaker, is_accepted, keeps_claims, lowered, random_head


def _summary(state, name):
    """A formula for a few invariant scalars that depend on this field."""
    x = state.level.fields[name]
    if x.categories:
        return f"one_hot({name})"
    if x.affine:
        return f"norm(mean({name}_j - {name}_i))"
    if x.rep.group == "point":
        name = f"group_pool({name})"
    formula = f"dot({name}, {name})" if x.rep.turns else f"{name} * {name}" if x.rep.odd else name
    formula = f"dot({name}, {name})" if x.rep.parts else formula
    return f"mean({formula})" if x.place == "edge" else formula


def _with(spec, layers):
    return {**spec, "layers": [*spec["layers"], *layers]}


def _candidate(random, domain):
    spec = random_head(random, domain)
    squash = "0.5 * " if domain == "sphere" else "tanh"
    conv = "conv" if domain == "sphere" else "linear"
    state = lowered(spec)
    first = next((name for name, x in state.level.fields.items() if x.place == "node"), None)
    if first is None:
        return None
    start = {"c": f"{squash}(linear({_summary(state, first)}, 2))", "before": "2 * c"}
    whole = random.choice(["mean(c)", "mean(c)", "max(concat(c[0], param(1)))", "std(c) * sum(1)"])
    for extra in ([{"pool": {"whole": whole}}], [{"update": {"whole": "c"}}]):
        spec_with_start = _with(spec, [{"update": start | {"side": "c", "fixed": "c"}}, *extra])
        if (found := lowered(spec_with_start)) and keeps_claims(found):
            break
    spec = spec_with_start
    body, state = [], lowered(spec)
    for _ in range(12 if state else 0):
        layer = LayerMaker(random, _with(spec, body), state).any()
        if layer and (found := lowered(_with(spec, [*body, layer]))) and keeps_claims(found):
            body, state = [*body, layer], found
        if len(body) >= random.randint(1, 3):
            break
    if not body:
        return None
    newest = _summary(state, list(state.stages[-1].assigned)[-1])
    others = random.sample(["whole", "side"], random.randint(0, 2))
    update = f"{squash}({conv}(concat({', '.join(['c', 'before', newest, *others])}), 2))"
    # It reads no state, so under shared weights it is the same in every round.
    body.append({"update": {"side": f"{squash}({conv}(fixed, 2))"}})
    if random.random() < 0.5:
        body.append({"update": [{"next": update}, {"before": "c"}, {"c": "next"}]})
    else:
        body.append({"update": {"c": update}})
    layers = [{"repeat": random.choice([2, 3, 5]), "shared": random.random() < 0.3, "layers": body}]
    if random.random() < 0.4:
        layers.append({"update": {"c": random.choice(["c - 0.5 * before", "c"])}})
        layers = [{"repeat": 2, "shared": random.random() < 0.5, "layers": layers}]
    layers.append({"update": {"c": random.choice(["c", "c + whole", "c + side", "c * whole"])}})
    outputs = {"c": "scalar(2)"}
    if domain in ("set", "graph", "mesh") and random.random() < 0.4:
        layers += [{"pool": {"total": "sum(c[0])"}}, {"update": {"pull": "grad(total, start)"}}]
        spec, outputs = _with(spec, [{"update": {"start": "c"}}]), {**outputs, "pull": "scalar(2)"}
    return {**_with(spec, layers), "outputs": outputs}


def random_repeated_spec(random, domain):
    while not ((spec := _candidate(random, domain)) and is_accepted(spec)):
        pass
    return spec
