"""A model of one layer for each function and neighbourhood, at a width that no kernel favours."""

import re

from blueprint.library import FUNCTIONS

N = 54
SCALARS, ONE, VECTORS = f"scalar({N})", "scalar", f"vector({N})"
INPUTS = {
    "x": SCALARS,
    "y": SCALARS,
    "s": ONE,
    "c": "category(7)",
    "u": VECTORS,
    "v": VECTORS,
    "w": "vector",
    "pos": "position",
    "t": f"tangent({N})",
}
OF_ONE_ARGUMENT = [
    *(x.name for x in FUNCTIONS.values() if x.section == "pointwise"),
    *("batch_norm", "bias", "layer_norm", "rms_norm", "dropout", "softmax", "log_softmax"),
]
OTHER_POINTWISE = {
    "acos": "acos(tanh(x))",
    "atan2": "atan2(x, y)",
    "detach": "x * detach(y)",
    "inv_sqrt": "inv_sqrt(1 + x * x)",
    "log": "log(1 + x * x)",
    "maximum": "maximum(x, y)",
    "minimum": "minimum(x, y)",
    "sqrt": "sqrt(1 + x * x)",
    "where": "where(x > 0, x, y)",
}
# Each of these is timed on the nodes, and in a message.
FORMULAS = {OTHER_POINTWISE.get(name, f"{name}(x)"): SCALARS for name in OF_ONE_ARGUMENT} | {
    f"linear(x, {N})": SCALARS,
    f"linear(x, {N}, groups=6)": SCALARS,
    f"linear(x, {N}, by=c)": SCALARS,
    f"mlp(x, {N}, {N})": SCALARS,
    f"x * embed(c, {N}) + param({N})": SCALARS,
    "gru_cell(x, y)": SCALARS,
    "lstm_cell(x, y, c=y)": f"scalar({2 * N})",
    "concat(x, y, one_hot(c))": f"scalar({2 * N + 7})",
    "dot(x, y, heads=6)": "scalar(6)",
    "norm(x) / channels(x)": ONE,
    "matvec(x, y[:6])": "scalar(9)",
    "mean_heads(x, 6)": "scalar(9)",
    "outer(x[:6], y[:9])": SCALARS,
    "scale_heads(x, y[:6])": SCALARS,
    f"x * range({N}) + zeros({SCALARS})": SCALARS,
    f"bessel(1 + s * s, {N}, 5)": SCALARS,
    f"rbf(s, {N}, 5)": SCALARS,
    "envelope(abs(x), 5)": SCALARS,
    "rope(x, s, heads=3)": SCALARS,
    f"sinusoid(s, {N})": SCALARS,
    "components(v)": f"scalar({3 * N})",
    "cross(u, v)": f"pseudovector({N})",
    "unit(v)": VECTORS,
    "layer_norm(v)": VECTORS,
    f"linear(v, {N})": VECTORS,
    "trace(transpose(outer(u, v)))": SCALARS,
    "only(gate(bundle(x, y, v)), vector)": VECTORS,
    "norm(harmonics(w, 3) * s)": "scalar(4)",
    "norm(product(bundle(x, v), harmonics(w, 1)))": f"scalar({6 * N})",
    "only(polynomial(bundle(x, v), 3), vector)": VECTORS,
}
AGGREGATORS = ("sum", "mean", "max", "min", "std", "median", "first", "last")
NEIGHBOURHOODS = {
    "graph": ("edges + self", "reverse(edges)", "sample(edges, 3)", "where(edges, s_j > 0)"),
    "set": ("all", "others", "knn(pos, 11)", "knn(y, 11)", "radius(pos, 4)"),
    "sequence": ("past",),
    "grid(2)": ("window(3)", "window(5)"),
}
GATED = {"message": "sigmoid(x_i) * x_j", "aggregate": "sum"}
LAYERS = [
    ("graph", {"update": f"x + noise({N})"}, SCALARS),
    ("graph", {"update": "group_norm(x, 6)"}, SCALARS),
    ("graph", {"message": "x_j", "aggregate": "lstm"}, SCALARS),
    ("graph", {"over": "clusters(c)", "pool": {"h": "mean(x)"}}, None),
    ("graph", {"over": "top(s, 0.5)", "pool": {"h": "max(x)"}}, None),
    ("sequence", {"update": f"lstm(x, {N})"}, SCALARS),
    ("sequence", {"update": f"gru(x, {N})"}, SCALARS),
    ("sequence", {"update": "x * delay(x, 2)"}, SCALARS),
    ("sequence", {"update": "x * reverse(x)"}, SCALARS),
    ("grid(2)", {"update": f"conv(x, {N}, size=5, groups=6)"}, SCALARS),
    ("grid(2)", {"message": f"kernel(x_j, {N})", "aggregate": "sum"}, SCALARS),
    ("grid(2, boundary=periodic)", {"update": f"spectral(x, {N}, 5)"}, SCALARS),
    ("grid(2)", {"over": "blocks(2)", "pool": {"h": "max(x)"}}, None),
    ("mesh", {"update": f"conv(x, {N})"}, SCALARS),
    ("mesh", {"message": "rot90(transport(t_j))", "aggregate": "sum"}, f"tangent({N})"),
    ("sphere(bandwidth=14)", {"update": f"conv(x, {N})"}, SCALARS),
]


def _spec(domain, layer, output):
    """A layer with no output makes a coarser set, whose mean is the output."""
    words = set(re.findall(r"\b([a-z]+?)(?:_[ij])?\b(?!=)", str(layer)))
    inputs = {name: x for name, x in INPUTS.items() if name in words}
    layers = [layer] if output else [layer, {"pool": {"h": "mean(h)"}}]
    outputs = {"h": output or f"{SCALARS} per sample"}
    claim = {"domain": domain, "symmetry": "none"}
    return {**claim, "inputs": inputs, "layers": layers, "outputs": outputs}


def _as_message(formula):
    """Its inputs are read from both ends, so that the formula can't move to the nodes."""
    formula = re.sub(r"\b([xysuvw])\b", r"(\1_j - \1_i)", formula)
    return re.sub(r"\bc\b(?!=)", "c_j", formula)


def one_layer_specs():
    """Each with its title."""
    for formula, output in FORMULAS.items():
        yield f"`{formula}`", _spec("graph", {"update": formula}, output)
        layer = {"message": _as_message(formula), "aggregate": "sum"}
        yield f"`{formula}` on edges", _spec("graph", layer, output)
    for how in AGGREGATORS:
        yield f"`{how}` on edges", _spec("graph", {"message": "x_j", "aggregate": how}, SCALARS)
        pool = {"pool": {"h": f"{how}(x)"}}
        yield f"`{how}` in a pool", _spec("graph", pool, f"{SCALARS} per sample")
    for domain, neighbourhoods in NEIGHBOURHOODS.items():
        for neighbors in neighbourhoods:
            yield f"`{neighbors}`", _spec(domain, {"neighbors": neighbors, **GATED}, SCALARS)
    for domain, layer, output in LAYERS:
        formula = next(iter(layer.values()))
        if layer.get("aggregate", "sum") != "sum":
            formula = f"aggregate: {layer['aggregate']}"
        yield f"`{formula}` on a {domain}", _spec(domain, layer, output)
