"""The caller's `seeds`: which set they are in, and their numbers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from blueprint.frontend.diagnostics import Diagnostic, SpecError, suggest
from blueprint.ir.graph import Value
from blueprint.report import Report
from blueprint.runtime.core.checks import below, integers, require_tensor

Numbers = Tensor | Sequence[int] | None
Seeds = Numbers | str | tuple[str, Numbers]


def _implied_set(report: Report, sites: dict[str, Value]) -> str:
    """The one edge set that has outputs, or else the one node set."""
    on_edges = [name for name, site in sites.items() if site.is_edge_set]
    on_nodes = [name for name in sites if name not in on_edges]
    for names in (on_edges, on_nodes):
        if len(names) > 1:
            span = next(x.span for x in report.signature.outputs if x.per == names[1])
            message = f"mini-batches can't serve outputs on both {names[0]} and {names[1]}"
            advice = (
                f"say which set the seeds are in, as in seeds=({names[1]!r}, numbers);"
                f" it may be {', '.join(sites)}"
            )
            raise SpecError([Diagnostic("limit", message, span, "seeds come from one set", advice)])
    return (on_edges or on_nodes)[0]


def seed_site(report: Report, seeds: Any) -> tuple[Value, Any]:
    """The node set or listed edges that the seeds are in, and the seeds without its name."""
    outputs = report.program.outputs
    sites = {x.per: site for x in report.signature.outputs if (site := outputs[x.name].site)}
    if isinstance(seeds, str):
        seeds = seeds, None
    if not (isinstance(seeds, tuple | list) and seeds and isinstance(seeds[0], str | tuple)):
        return sites[_implied_set(report, sites)], seeds
    if len(seeds) != 2 or not isinstance(seeds[0], str):
        example = f"({next(iter(sites))!r}, numbers)"
        raise ValueError(f"seeds in a named set must be its one name and numbers, as in {example}")
    name, numbers = seeds
    if name not in sites:
        advice = suggest(name, sites, f"its outputs are per {', '.join(sites)}")
        raise ValueError(f"the seeds are in {name!r}, where the model has no output: {advice}")
    return sites[name], numbers


def seed_numbers(seeds: Any, count: int) -> Tensor:
    if seeds is None:
        return torch.arange(count)
    seeds = torch.as_tensor(seeds).cpu()
    if seeds.dtype != torch.bool and seeds.shape == (0,):
        return seeds.long()
    is_binary = bool(((seeds == 0) | (seeds == 1)).all())
    # Torch reads uint8 as a mask too.
    if is_binary and seeds.dtype in (torch.bool, torch.uint8):
        return require_tensor(seeds, "seeds, as a mask,", (count,)).nonzero()[:, 0]
    if is_binary and seeds.shape == (count,) and count > 2:
        raise ValueError(f"seeds looks like a mask, but is {seeds.dtype}: pass seeds.bool()")
    return below(integers(seeds, "seeds", (seeds.numel(),)), "seeds", count)
