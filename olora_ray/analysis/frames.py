"""Helpers for data frames that know nothing about runs."""

from collections.abc import Sequence

import numpy as np
import pandas as pd


class Guarded:
    """A data frame that can be handed out many times, since no edit of a copy reaches it.

    pandas copies a column when it is first written to, so a shallow copy is enough for most
    values. It does not look inside them: arrays are made read-only, and lists are copied.
    """

    def __init__(self, rows: pd.DataFrame) -> None:
        self._rows = rows
        holds_lists = set()
        for name in rows.columns[rows.dtypes == np.dtype(object)]:
            for value in rows[name].to_numpy():
                if isinstance(value, np.ndarray):
                    value.flags.writeable = False
                elif isinstance(value, list):
                    holds_lists.add(name)
        self._list_columns = holds_lists

    def copy(self) -> pd.DataFrame:
        rows = self._rows.copy(deep=False)
        for name in self._list_columns:
            values = [list(v) if isinstance(v, list) else v for v in rows[name].to_numpy()]
            rows[name] = pd.Series(values, rows.index, object)
        return rows


def equal_rows(rows: pd.DataFrame) -> np.ndarray:
    """Number the rows, so that equal rows get the same number. Their values may be arrays."""
    texts = [
        repr([value.tolist() if isinstance(value, np.ndarray) else value for value in row])
        for row in rows.itertuples(index=False)
    ]
    return np.asarray(pd.factorize(np.array(texts, dtype=object))[0])


def fingerprint(rows: pd.DataFrame) -> "pd.Series[int]":
    """Hash each row to a number that is small enough to be summed without overflow."""
    return (pd.util.hash_pandas_object(rows, index=False) // 2**16).astype("int64")


def preferred(is_wanted: "pd.Series[bool]", groups: Sequence[pd.Series]) -> "pd.Series[bool]":
    """Mark the wanted rows of each group, and all rows of a group that has no wanted one."""
    return is_wanted | ~is_wanted.groupby(list(groups), dropna=False).transform("any")
