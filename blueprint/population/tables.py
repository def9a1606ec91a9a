"""Tables of scans, their features and their labels, joined by id."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd

from blueprint.frontend.diagnostics import suggest
from blueprint.population.cells import Missing, categories, keys, listed, numbers
from blueprint.population.identifiers import (
    is_saved_index,
    refuse_rounded,
    refuse_row_numbers,
    refuse_two_spellings,
)

Labels = str | pd.Series | np.ndarray | Sequence[Any]


def column(table: pd.DataFrame, name: str) -> pd.Series:
    """The column, or the index, of that name."""
    if not isinstance(table, pd.DataFrame):
        raise ValueError(f"the table must be a data frame, not {type(table).__name__}")
    if name in table.columns:
        if isinstance(found := table[name], pd.DataFrame):
            raise ValueError(f"several columns are called {name!r}")
        return found
    if name in table.index.names:
        return pd.Series(table.index.get_level_values(name), table.index)
    known = [str(x) for x in table.columns]
    advice = suggest(str(name), known, f"its columns are {listed(known, 20)}")
    raise ValueError(f"the table has no column {name!r}: {advice}")


def _filled(cells: Iterable[Any], where: str, missing: Missing = ()) -> np.ndarray:
    has_dtype = isinstance(cells, pd.Series | pd.Index | np.ndarray)
    cells = pd.Series(cells) if has_dtype else pd.Series([*cells], dtype=object)
    refuse_rounded(cells, where)
    found = keys(cells, missing)
    if len(empty := np.flatnonzero(found == "")):
        raise ValueError(f"{where} has no value in data row {empty[0] + 1}")
    return found


def _unique_ids(cells: Iterable[Any], where: str) -> np.ndarray:
    ids = _filled(cells, where)
    distinct, counts = np.unique(ids, return_counts=True)
    if len(repeated := distinct[counts > 1]):
        raise ValueError(f"repeated id in {where}: {listed(repeated)}; each scan needs its own")
    return ids


def _places(wanted: np.ndarray, ids: np.ndarray, lack: str) -> np.ndarray:
    places = pd.Index(ids).get_indexer(pd.Index(wanted))
    if len(unmatched := wanted[places < 0]):
        raise ValueError(f"{lack} for id {listed(unmatched)}")
    return places


def _join(ids: np.ndarray, cells: Iterable[Any], what: str) -> np.ndarray:
    """Where each of the table's ids is among the ids in `cells`. Both must hold the same."""
    other = _unique_ids(cells, f"the {what}")
    places = _places(ids, other, f"there are no {what}")
    _places(other, ids, f"there are {what} but no row of the table")
    return places


def select_rows(table: pd.DataFrame, ids: Iterable[Any], *, id: str) -> pd.DataFrame:
    """The rows with these ids, in their order, whether either is written as numbers or as text."""
    known = _unique_ids(column(table, id), f"column {id!r}")
    return table.iloc[_places(_unique_ids(ids, "the ids"), known, "the table has no row")]


def _several(given: Any) -> list[Any]:
    return [given] if np.isscalar(given) else list(dict.fromkeys(given))


@dataclass(frozen=True)
class Scans:
    """A row for each scan. A missing category is empty, and a missing number NaN."""

    ids: np.ndarray
    subjects: np.ndarray
    categories: np.ndarray
    numbers: np.ndarray
    x: np.ndarray

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: np.ndarray) -> Scans:
        return Scans(*(getattr(self, x.name)[rows] for x in fields(self)))

    def __add__(self, other: Scans) -> Scans:
        parts = ((getattr(self, x.name), getattr(other, x.name)) for x in fields(self))
        return Scans(*map(np.concatenate, parts))

    def differ(self, other: Scans) -> np.ndarray:
        """Which rows are not the same as the other's, up to rounding."""
        same = (self.subjects == other.subjects) & (self.categories == other.categories).all(1)
        same &= np.isclose(self.numbers, other.numbers, equal_nan=True).all(1)
        gaps = np.abs(self.x - other.x).max(1)
        return ~same | (gaps > 1e-3 * np.abs(other.x).max(1) + 1e-6)


@dataclass(frozen=True)
class Schema:
    """The part that each column of a table plays. A column that is not named is never read."""

    id: str
    subject: str | None
    columns: Sequence[str]
    categorical: Sequence[str]
    thresholds: Mapping[str, float]
    missing: Missing

    @classmethod
    def of(
        cls,
        id: str,
        subject: str | None,
        columns: Sequence[str],
        categorical: Sequence[str],
        thresholds: Mapping[str, float] | None,
        missing: Missing,
    ) -> Schema:
        """From a caller's arguments, where one name may stand for a list of one."""
        if not isinstance(thresholds, Mapping | None):
            raise ValueError("thresholds must map columns to numbers, as in {'age': 2}")
        limits = dict(thresholds or {})
        return cls(id, subject, _several(columns), _several(categorical), limits, _several(missing))

    def ids(self, table: pd.DataFrame) -> np.ndarray:
        ids = _unique_ids(column(table, self.id), f"column {self.id!r}")
        if not len(ids):
            raise ValueError("the table has no rows")
        return ids

    def subjects(self, table: pd.DataFrame) -> np.ndarray:
        where = f"column {self.subject or self.id!r}"
        if self.subject is None:
            subjects = self.ids(table)
        else:
            subjects = _filled(column(table, self.subject), where, self.missing)
        refuse_two_spellings(subjects, where)
        return subjects

    def features(self, table: pd.DataFrame, features: pd.DataFrame | None) -> pd.DataFrame:
        """The table's own feature columns, then those of `features`, in the table's row order."""
        if saved := [name for name in self.columns if is_saved_index(name)]:
            raise ValueError(f"column {listed(saved)} only numbers the rows, so it is no feature")
        frame = _frame(table, self.columns)
        if features is not None:
            joined = self.joined(table, features).reset_index(drop=True)
            frame = pd.concat([frame, joined], axis=1)
        if frame.columns.empty:
            raise ValueError("there are no features: pass `features`, or name `columns`")
        if len(repeated := frame.columns[frame.columns.duplicated()]):
            raise ValueError(f"repeated feature: {listed(repeated)}")
        return frame

    def joined(self, table: pd.DataFrame, features: pd.DataFrame) -> pd.DataFrame:
        """`features` in the table's row order, indexed by id."""
        ids = self.ids(table)
        places = _join(ids, self._ids_of(features), "features")
        unread = [x for x in features.columns if x in (self.id, self.subject) or is_saved_index(x)]
        joined = features.drop(columns=unread).iloc[places].set_axis(pd.Index(ids, name=self.id))
        refuse_row_numbers(joined, ids)
        return joined

    def _ids_of(self, features: pd.DataFrame) -> pd.Series | pd.Index:
        if isinstance(features, pd.DataFrame):
            if self.id in features.columns or self.id in features.index.names:
                return column(features, self.id)
            if features.index.name or not isinstance(features.index, pd.RangeIndex):
                return features.index
        raise ValueError(
            f"features are joined by id, so they must be a data frame with a column {self.id!r} "
            f"or with ids as its index: pandas.DataFrame(x, pandas.Index(ids, name={self.id!r}))"
        )

    def scans(self, table: pd.DataFrame, features: pd.DataFrame) -> Scans:
        """`features` are as the method of that name gives them."""
        ids = self.ids(table)
        x = numbers(features, ids, self.missing)
        if len(empty := ids[np.isnan(x).all(1)]):
            raise ValueError(f"every feature is missing for id {listed(empty)}")
        kinds = [
            categories(column(table, name), f"column {name!r}", self.missing)
            for name in self.categorical
        ]
        return Scans(
            ids,
            self.subjects(table),
            np.array(kinds, dtype=str).reshape(-1, len(ids)).T,
            numbers(_as_typed(_frame(table, list(self.thresholds))), ids, self.missing),
            x,
        )

    def aligned(self, table: pd.DataFrame, given: Labels, what: str) -> pd.Series:
        """A value for each row, from a column's name, a series indexed by id, or an array."""
        if isinstance(given, str):
            return column(table, given).rename(given)
        if not isinstance(given, pd.Series):
            if np.shape(given) != (len(table),):
                raise ValueError(f"the {what} have shape {np.shape(given)}, for {len(table)} rows")
            return pd.Series(given)
        if given.index.name == self.id:
            return given.iloc[_join(self.ids(table), given.index, what)]
        if not given.index.equals(table.index):
            raise ValueError(
                f"the {what} are not indexed as the table is: to join them by id, "
                f"call their index {self.id!r}"
            )
        return given

    def label_keys(self, table: pd.DataFrame, y: Labels) -> np.ndarray:
        """As in scikit-learn, -1 is no label."""
        return categories(self.aligned(table, y, "labels"), "the label column", (*self.missing, -1))

    def labels(self, table: pd.DataFrame, y: Labels) -> tuple[np.ndarray, np.ndarray]:
        """The classes, and each row's place among them: -1 where it has no label."""
        given, found = self.aligned(table, y, "labels"), self.label_keys(table, y)
        labelled = found != ""
        _, first, codes = np.unique(found[labelled], return_index=True, return_inverse=True)
        written = [x.strip() if isinstance(x, str) else x for x in given[labelled].iloc[first]]
        if len(written) < 2:
            raise ValueError(
                f"the labels must hold two classes or more, but hold {listed(written) or 'none'} "
                "(-1 marks a row without a label)"
            )
        classes, ranks = np.unique(written, return_inverse=True)
        if classes.dtype.kind == "f" and (classes % 1 == 0).all():
            classes = classes.astype(int)  # a gap turns a column of integers into floats
        places = np.full(len(table), -1)
        places[labelled] = ranks[codes]
        return classes, places


def _frame(table: pd.DataFrame, wanted: Sequence[str]) -> pd.DataFrame:
    columns = {name: column(table, name).array for name in wanted}
    return pd.DataFrame(columns, pd.RangeIndex(len(table)))


def _as_typed(frame: pd.DataFrame) -> pd.DataFrame:
    """Short floats by way of their digits, since float32's 14.4 widens to 14.399999618."""
    for name, dtype in frame.dtypes.items():
        if dtype.kind == "f" and (size := getattr(dtype, "itemsize", 8)) < 8:
            frame[name] = (
                frame[name].to_numpy(f"f{size}", na_value=np.nan).astype(str).astype(float)
            )
    return frame
