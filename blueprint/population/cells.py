"""What a cell means, however it was typed: an id, a category, a number, or nothing."""

from __future__ import annotations

import re
import warnings
from collections.abc import Collection, Iterable
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

Missing = Collection[Any]

MISSING = (-9999,)
# Zero-width spaces, direction marks and a byte order mark, which come along with pasted text.
_INVISIBLE = dict.fromkeys([0x200B, 0x200E, 0x200F, 0x2060, 0xFEFF])
_WHOLE_NUMBER = re.compile(r"(-?)0*(\d+?)(?:\.0*)?")


def key(cell: Any) -> str:
    """One spelling for 7, 7.0, "7" and " 007"; empty for an empty cell."""
    text = "" if pd.isna(cell) else normalize("NFKC", str(cell)).translate(_INVISIBLE).strip()
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] + whole[2] if whole else text


def keys(cells: Iterable[Any], missing: Missing = ()) -> np.ndarray:
    """The key of each cell, empty where it is missing."""
    codes = {key(code) for code in missing}
    return np.array(["" if x in codes else x for x in map(key, cells)], dtype=str)


def listed(names: Iterable[Any], most: int = 5) -> str:
    shown = [repr(str(name)) for name in names]
    text = ", ".join(shown[:most])
    return f"{text} and {len(shown) - most} more" if len(shown) > most else text


def categories(cells: Iterable[Any], name: str, missing: Missing) -> np.ndarray:
    found = keys(cells, missing)
    spellings = pd.Series(np.unique(found))
    # Only a warning, since the genotypes AA and Aa do differ.
    if len(alike := spellings[spellings.str.casefold().str.rstrip(".").duplicated(keep=False)]):
        message = f"{name} holds {listed(alike)}, which look alike but are kept apart"
        warnings.warn(message, stacklevel=2)
    return found


def numbers(frame: pd.DataFrame, ids: np.ndarray, missing: Missing) -> np.ndarray:
    """The cells as floats, NaN where they are missing. `ids` name the rows in errors."""
    values = np.empty(frame.shape)
    numeric = frame.dtypes.map(pd.api.types.is_numeric_dtype).to_numpy(bool)
    values[:, numeric] = frame.loc[:, numeric].to_numpy(float, na_value=np.nan)
    for place in np.flatnonzero(~numeric).tolist():
        text = keys(frame.iloc[:, place], missing)
        parsed = pd.to_numeric(text.astype(object), errors="coerce")
        values[:, place] = np.where(np.isnan(parsed) & (text != ""), np.inf, parsed)
    if (unusable := np.isinf(values)).any():
        row, place = np.argwhere(unusable)[0]
        raise ValueError(
            f"column {frame.columns[place]!r} holds {str(frame.iat[row, place])!r} at id "
            f"{str(ids[row])!r}, which is not a finite number: correct it, or list it as missing"
        )
    values[np.isin(values, pd.to_numeric(keys(missing).astype(object), errors="coerce"))] = np.nan
    return values
