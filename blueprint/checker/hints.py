"""What users of other libraries write, and how it is said here."""

import difflib
from collections.abc import Iterable

from blueprint.frontend.diagnostics import suggest
from blueprint.library.table import Function
from blueprint.resources import shipped_libraries

SPELLINGS = {
    "cat": "concat",
    "concatenate": "concat",
    "amax": "max",
    "amin": "min",
    "ln": "log",
    "swish": "silu",
    "dense": "linear",
    "embedding": "embed",
    "average": "mean",
    "avg": "mean",
    "add": "sum",
    "rsqrt": "inv_sqrt",
    "normalize": "unit",
    "spherical_harmonics": "harmonics",
    "tensor_product": "product",
}

_POOL = "pooling is a layer: `- pool: mean`, with `over: blocks(2)` on a grid"
_AGGREGATE = "aggregate a value on edges, as in sum(h_j)"

# A near spelling of these would be accepted, and mean something else.
FUNCTIONS = {
    "clamp": "write minimum(maximum(x, low), high)",
    "clip": "write minimum(maximum(x, low), high)",
    "pow": "write a ** b",
    "square": "write x ** 2",
    "sign": "write (x > 0) - (x < 0)",
    "dist": "write norm(a - b)",
    "var": "write std(x) ** 2",
    "cumsum": "on a sequence, write sum(x_j) under `neighbors: past`",
    "upsample": "it is a layer: `- unpool: h`",
    "softmin": "write softmax(-x)",
    "log1p": "write log(1 + x)",
    "expm1": "write exp(x) - 1",
    "erfc": "write 1 - erf(x)",
    "relu6": "write minimum(relu(x), 6)",
    **dict.fromkeys(("chunk", "split"), "take slices of the channels, such as x[0:8] and x[8:16]"),
    **dict.fromkeys(
        ("TensorProduct", "FullTensorProduct", "FullyConnectedTensorProduct"),
        "product(a, b) has no weights, and linear(product(a, b), TYPE) mixes its paths",
    ),
    **dict.fromkeys(("max_pool", "avg_pool", "mean_pool", "global_add_pool"), _POOL),
    **dict.fromkeys(("global_mean_pool", "global_max_pool"), _POOL),
    **dict.fromkeys(("scatter", "scatter_add", "scatter_mean"), _AGGREGATE),
    **dict.fromkeys(
        ("GCNConv", "GATConv", "GATv2Conv", "SAGEConv", "GINConv"),
        "`use: graph` gives gcn, gat, gatv2, sage and gin",
    ),
}

# Functions of other libraries that are within a slip of the finger of a different one here.
_LOOKALIKES = frozenset(
    """acosh asin atan cosh coth cot sinh sinc tan atanh cbrt exp2 log2 logit celu glu prelu rrelu
    selu geglu mish ceil fmax fmin sem cov det normal rms prod sub mul div mod sort rank arange
    cos_sim rnn hard_sigmoid hardsigmoid logsigmoid log_sigmoid graph_norm""".split()  # noqa: SIM905
)

NAMES = {
    "aggr_out": "the aggregated messages are called `m`",
    "edge_attr": "declare it under `inputs`, with a type such as scalar(4) per edge",
    "edge_weight": "declare it under `inputs`, with the type scalar per edge",
}

_AGGREGATOR_AXIS = "an aggregator runs over neighbours; across channels, write dot(x, 1) or norm(x)"
_KEYWORDS = {
    "stride": "a stride is a layer: `- pool: first` with `over: blocks(2)`",
    "padding": "the grid keeps its size, and its `boundary` says what lies beyond",
    "kernel_size": "write size=",
}


def on_keyword(function: Function | None, keyword: str) -> str:
    """A help line for another library's keyword. `function` is None unless it is built in."""
    if keyword not in ("dim", "axis"):
        return _KEYWORDS.get(keyword, "")
    if function and function.section == "channels":
        return f"leave out `{keyword}`, as {function.name} always works across channels"
    return _AGGREGATOR_AXIS


def library_with(name: str) -> str:
    """A help line, if a shipped library defines this function."""
    for library, path in shipped_libraries().items():
        if f"\n  {name}(" in path.read_text("utf-8"):
            return f"it is in a library: add `use: {library}`"
    return ""


def _is_typo(word: str, meant: str) -> bool:
    """Whether one letter is added, lost, changed or out of place. A long name may have two."""
    word, meant = (name.lower().replace("_", "") for name in (word, meant))
    blocks = difflib.SequenceMatcher(None, word, meant).get_matching_blocks()
    slips = max(len(word), len(meant)) - sum(block.size for block in blocks)
    return slips <= (2 if min(len(word), len(meant)) >= 8 else 1)


def suggest_function(name: str, known: Iterable[str], otherwise: str) -> str:
    """A help line that names a function only for a typo: `mode` is no way to spell `max`."""
    if name.lower() in _LOOKALIKES or name.lower() in FUNCTIONS:
        return FUNCTIONS.get(name.lower(), otherwise)
    name = SPELLINGS.get(name.lower(), name)[:100]
    return suggest(name, [x for x in known if _is_typo(name, x)], otherwise)
