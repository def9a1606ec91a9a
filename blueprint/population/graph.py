"""The edges: W_vw = Sim(S_v, S_w) * sum over phenotypes h of rho(M_h(v), M_h(w))."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from blueprint.population.cells import MISSING, Missing, listed
from blueprint.population.tables import Scans, Schema

BLOCK_PAIRS = 2**21  # how many weights exist at once, before thinning
MOST_EDGES = 10**8


class PopulationGraph(NamedTuple):
    """Node n is the scan `ids[n]`, with the features `x[n]`. Row 0 of `edge_index` sends."""

    ids: np.ndarray
    x: Tensor
    edge_index: Tensor
    edge_weight: Tensor


def require_positive(name: str, value: Any, kind: type = Real) -> None:
    if not (isinstance(value, kind) and 0 < value < math.inf):  # type: ignore[operator]
        noun = "integer" if kind is Integral else "number"
        raise ValueError(f"{name} must be a positive {noun}, not {value!r}")


def _directions(x: np.ndarray) -> Tensor:
    """Rows whose dot products are correlations. A constant row has correlation 0 with any."""
    if x.shape[1] < 2:
        raise ValueError("a correlation between scans needs two features or more")
    centred = x.astype(float) - x[:, :1]
    centred -= centred.mean(1, keepdims=True)
    lengths = np.linalg.norm(centred, axis=1, keepdims=True)
    return torch.from_numpy(centred / np.where(lengths > 0, lengths, 1)).float()


def mean_distance(x: np.ndarray) -> float:
    """The mean correlation distance over all pairs of rows, without forming the pairs."""
    rows = _directions(x).double()
    total = float(rows.sum(0).square().sum() - rows.square().sum())
    # Below this, distances are rounding errors.
    return max(1 - total / max(len(x) * (len(x) - 1), 1), 1e-4)


def _codes(keys: np.ndarray) -> Tensor:
    """Equal keys as equal numbers, and a missing key as NaN, which equals nothing."""
    codes = np.unique(keys, return_inverse=True)[1].reshape(keys.shape)
    return torch.from_numpy(np.where(keys == "", np.nan, codes)).float()


def _closer_than(threshold: float, own: Tensor, others: Tensor) -> Tensor:
    """A gap that equals the threshold but for rounding is no less: 16.4 - 14.4 is 1.9999999..."""
    rounding = 4 * torch.finfo(own.dtype).eps * (own.abs() + threshold)
    return (own - others).abs_() < threshold - rounding.clamp(max=threshold / 4)


@dataclass(frozen=True)
class Wiring:
    """How scans are joined."""

    thresholds: Mapping[str, float]
    sigma: float
    k: int | None
    subject_weight: float

    def __post_init__(self) -> None:
        for name, threshold in self.thresholds.items():
            require_positive(f"the threshold of {name!r}", threshold)
        require_positive("sigma", self.sigma)
        if self.k is not None:
            require_positive("k", self.k, Integral)
        if self.subject_weight != 0:
            require_positive("subject_weight", self.subject_weight)

    def incoming(self, scans: Scans, cohort_cutoffs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The edges into each new scan, their weights, and its cutoff: its k-th strongest weight.

        The first scans are a cohort that has its cutoffs already. The rest are new.
        """
        size, settled = len(scans), len(cohort_cutoffs)
        directions, subjects = _directions(scans.x), _codes(scans.subjects)
        categories = _codes(scans.categories.T).contiguous()
        numbers = torch.tensor(scans.numbers.T).contiguous()
        has_repeats = self.subject_weight > 0 and len(subjects.unique()) < size
        indices, weights, cutoffs, total = [], [], directions.new_zeros(size), 0
        for rows in torch.arange(settled, size).split(max(1, BLOCK_PAIRS // size)):
            matches = torch.zeros(len(rows), size, dtype=torch.int16)
            for codes in categories:
                matches += codes[rows, None] == codes
            for values, threshold in zip(numbers, self.thresholds.values(), strict=True):
                matches += _closer_than(threshold, values[rows, None], values)
            block = (directions[rows] @ directions.T).sub_(1).square_()
            block.div_(-2 * self.sigma**2).exp_().mul_(matches)
            if settled:
                block[:, settled:] *= subjects[rows, None] == subjects[settled:]
            own = (torch.arange(len(rows)), rows)
            block[own] = 0
            if self.k is None:
                kept = block > 0
            else:
                strongest, senders = block[:, : settled or size].topk(min(self.k, settled or size))
                cutoffs[rows] = strongest[:, -1]
                kept = torch.zeros_like(block, dtype=torch.bool).scatter_(1, senders, strongest > 0)
                kept[:, :settled] |= block[:, :settled] > cohort_cutoffs
            if has_repeats:
                repeats = subjects[rows, None] == subjects
                repeats[own] = False
                block[repeats] += self.subject_weight
                kept |= repeats
            receiver, sender = kept.nonzero().unbind(1)
            if (total := total + len(sender)) > MOST_EDGES:
                raise ValueError(f"the graph has over {MOST_EDGES:,} edges: thin it, as with k=20")
            indices.append(torch.stack([sender, rows[receiver]]))
            weights.append(block[receiver, sender])
        return torch.cat(indices, 1), torch.cat(weights), cutoffs[settled:]


class Population:
    """Scans in a symmetric graph, which more can join."""

    def __init__(self, scans: Scans, wiring: Wiring) -> None:
        self.scans, self.wiring, size = scans, wiring, len(scans)
        index, weight, self.cutoffs = wiring.incoming(scans, Tensor())
        # An edge that either end chose runs both ways, with exactly one weight.
        pairs, places = (index.amin(0) * size + index.amax(0)).unique(return_inverse=True)
        weight = weight.new_zeros(len(pairs)).scatter_reduce(0, places, weight, "amax")
        index = torch.stack([pairs // size, pairs % size])
        self.graph = _graph(scans, [index, index.flip(0)], [weight, weight])

    def joined_by(self, new: Scans) -> PopulationGraph:
        """The graph, followed by new scans that receive from it but send only within a subject,
        so that no new subject changes what another is told.
        """
        scans = self.scans + new
        index, weight, _ = self.wiring.incoming(scans, self.cutoffs)
        return _graph(scans, [self.graph.edge_index, index], [self.graph.edge_weight, weight])


def _graph(scans: Scans, indices: list[Tensor], weights: list[Tensor]) -> PopulationGraph:
    x = torch.as_tensor(scans.x, dtype=torch.float32)
    return PopulationGraph(scans.ids, x, torch.cat(indices, 1), torch.cat(weights))


def require_phenotypes(schema: Schema, scans: Scans) -> None:
    if not (schema.categorical or schema.thresholds or schema.subject):
        raise ValueError("the graph has no edges: name `categorical`, `thresholds` or `subject`")
    is_empty = [*(scans.categories == "").all(0), *np.isnan(scans.numbers).all(0)]
    if empty := list(compress([*schema.categorical, *schema.thresholds], is_empty)):
        raise ValueError(f"the phenotype {listed(empty)} is missing in every row, so it joins none")


def population_graph(
    table: pd.DataFrame,
    features: pd.DataFrame | None = None,
    *,
    id: str,
    columns: Sequence[str] = (),
    categorical: Sequence[str] = (),
    thresholds: Mapping[str, float] | None = None,
    subject: str | None = None,
    subject_weight: float = 10.0,
    k: int | None = None,
    sigma: float | None = None,
    missing: Missing = MISSING,
) -> PopulationGraph:
    """A node for each row of the table, in its order, and symmetric edges without loops.

    Args:
        table: A row for each scan.
        features: A data frame with the same ids, as its index or in the column `id`.
        id: The column that names each scan.
        columns: Features that are columns of the table itself.
        categorical: Columns that match where they are equal.
        thresholds: Columns that match where they differ by less than this.
        subject: The column that tells whose scan it is, if people have several.
        subject_weight: Added to the weight between two scans of one subject.
        k: Keeps an edge only if it is among the k strongest at either end, or within a subject.
        sigma: The Gaussian's width. By default, the mean correlation distance.
        missing: What stands for a missing value, besides an empty cell.
    """
    schema = Schema.of(id, subject, columns, categorical, thresholds, missing)
    frame = schema.features(table, features)
    scans = schema.scans(table, frame)
    require_phenotypes(schema, scans)
    if len(gaps := np.argwhere(np.isnan(scans.x))):
        row, place = gaps[0]
        raise ValueError(
            f"feature {frame.columns[place]!r} is missing at id {str(scans.ids[row])!r}"
        )
    width = mean_distance(scans.x) if sigma is None else sigma
    order = scans.ids.argsort()  # so that row order does not settle a tie at the k-th edge
    graph = Population(scans[order], Wiring(schema.thresholds, width, k, subject_weight)).graph
    return _graph(scans, [torch.from_numpy(order)[graph.edge_index]], [graph.edge_weight])
