"""What users of other libraries write, and how it is said here."""

SPELLINGS = {
    "cat": "concat",
    "swish": "silu",
    "dense": "linear",
    "embedding": "embed",
    "average": "mean",
    "avg": "mean",
    "add": "sum",
    "rsqrt": "inv_sqrt",
    "normalize": "unit",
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
    "rms_norm": "write x * inv_sqrt(dot(x, x) / width + 1e-6) * param(width, init=1)",
    "cumsum": "on a sequence, write sum(x_j) under `neighbors: past`",
    "upsample": "it is a layer: `- unpool: h`",
    **dict.fromkeys(
        ("acos", "asin", "atan", "tan", "sinh", "cosh", "log2", "log10", "group_norm"),
        "there is no such function; docs/functions.md lists those that exist",
    ),
    **dict.fromkeys(("max_pool", "avg_pool", "mean_pool", "global_add_pool"), _POOL),
    **dict.fromkeys(("global_mean_pool", "global_max_pool"), _POOL),
    **dict.fromkeys(("scatter", "scatter_add", "scatter_mean"), _AGGREGATE),
    **dict.fromkeys(
        ("GCNConv", "GATConv", "GATv2Conv", "SAGEConv", "GINConv"),
        "a layer is written out as its message: `blueprint new` lists templates",
    ),
}

KEYWORDS = {
    "dim": "an aggregator runs over neighbours; across channels, write dot(x, 1) or norm(x)",
    "stride": "a stride is a layer: `- pool: first` with `over: blocks(2)`",
    "padding": "the grid keeps its size, and its `boundary` says what lies beyond",
    "kernel_size": "write size=",
}
