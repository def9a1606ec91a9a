"""What goes wrong with ids in real tables: rounding, two spellings, and row numbers as features."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pandas as pd

from blueprint.population.cells import listed

_SCIENTIFIC = re.compile(r"-?\d([.,]\d+)?[eE]\+\d+")
# What pandas, Arrow and R call the row labels that were saved with a table.
_SAVED_INDEX = re.compile(r"Unnamed: 0(\.\d+)*|__index_level_\d+__|\.\.\.1|")
# Row labels go by these names too, but so may a measurement.
_LIKE_AN_INDEX = re.compile(r"Unnamed: \d+|level_0|index|X")


def refuse_rounded(column: pd.Series, where: str) -> None:
    """A spreadsheet saves 201234567890 as 2.01235E+11, which pandas then reads as a float."""
    rounded = [x for x in column if _SCIENTIFIC.fullmatch(str(x).strip())]
    floats = [float(x) for x in column if isinstance(x, float | np.floating)]
    long = [x for x in floats if abs(x) >= 1e11]
    # One long id may end in zeros by chance, but most of them don't.
    if 2 * len(six_digits := [x for x in long if float(f"{x:.5e}") == x]) > len(long):
        rounded += [f"{x:.5E}" for x in six_digits]
    exact_below = 2**24 if str(column.dtype).lower() == "float32" else 2**53
    rounded += [x for x in floats if abs(x) >= exact_below]
    if rounded:
        raise ValueError(
            f"{where} holds {listed(dict.fromkeys(rounded))}: a spreadsheet or a float has rounded "
            "these ids, so different ones may have merged. Save and read the original ids as text"
        )


def _plain_spelling(subject: str) -> str:
    """One spelling for P1, p1, P-1 and P01. Two numbers stay apart: P1-11 is not P11-1."""
    parts = re.fullmatch(r"([^\W\d_]+)[ ._-]*0*(\d+)", subject)
    return (parts[1] + parts[2] if parts else " ".join(subject.split())).casefold()


def refuse_two_spellings(subjects: np.ndarray, where: str) -> None:
    """Taken for two people, one person's scans would be on both sides of a split."""
    seen: dict[str, str] = {}
    for subject in np.unique(subjects).tolist():
        if (other := seen.setdefault(_plain_spelling(subject), subject)) != subject:
            raise ValueError(
                f"{where} holds {other!r} and {subject!r}, which look like one subject: "
                "spell them alike, or give two people names that differ by more"
            )


def is_saved_index(name: Any) -> bool:
    return bool(_SAVED_INDEX.fullmatch(str(name).strip()))


def refuse_row_numbers(features: pd.DataFrame, ids: np.ndarray) -> None:
    """Where a table is sorted by diagnosis or by site, a row's number gives the label away."""
    first_row = pd.to_numeric(features.iloc[0].to_numpy(object), errors="coerce")
    numeric_ids = pd.to_numeric(ids.astype(object), errors="coerce")
    found = []
    for place in np.flatnonzero(first_row == np.floor(first_row)).tolist():
        name = features.columns[place]
        x = pd.to_numeric(features.iloc[:, place].to_numpy(object), errors="coerce").astype(float)
        if not (x == np.floor(x)).all() or len(np.unique(x)) < len(x):
            continue
        counts_rows = np.ptp(x) == len(x) - 1 or (x == numeric_ids).all()
        # A few measurements can look like this by chance.
        if (len(x) >= 4 and _LIKE_AN_INDEX.fullmatch(str(name))) or (len(x) >= 10 and counts_rows):
            found.append(name)
    are_ranks = len(found) == features.shape[1] > 1
    if found and not are_ranks:
        raise ValueError(
            f"the feature {listed(found)} only numbers the rows, and can give the label away: "
            "drop it, or if it is a measurement, put it in the table and name it in `columns`"
        )
