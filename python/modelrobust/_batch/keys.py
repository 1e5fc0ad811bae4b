"""Group keys of any type, in one column or several, as integer codes."""

import datetime
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from modelrobust._data.column import factorize
from modelrobust._data.table import Table, as_table
from modelrobust._types import Integers


def get_key_names(groups: Any, table: Table) -> list[str] | None:
    """The columns of X that `groups` names, or None if it holds the keys themselves."""
    names = [groups] if isinstance(groups, str) else groups
    are_names = (
        table.named
        and isinstance(names, list)
        and (isinstance(groups, str) or 0 < len(names) != table.row_count)
        and all(isinstance(name, str) and name in table.names for name in names)
    )
    return names if are_names else None


def make_key_table(groups: Any, table: Table) -> Table:
    """The key of each row of X, as a table."""
    if names := get_key_names(groups, table):
        return table.select([table.get_position(name) for name in names])
    if isinstance(groups, str):
        table.get_position(groups)
    if isinstance(groups, list) and 0 < len(groups) != table.row_count and np.ndim(groups[0]) == 1:
        return as_table(dict(enumerate(groups)), "groups")._replace(named=False)  # as in groupby
    if isinstance(groups, pd.MultiIndex):
        return as_table(groups.to_frame(index=False))._replace(row_labels=None)
    return as_table(groups, "groups")


def encode_keys(keys: Table) -> tuple[Integers, pd.Index]:
    """Each row's group (-1 if its key is missing), and the groups' keys in sorted order."""
    if not keys.names:
        raise ValueError("groups has no columns: give each row's key.")
    names = list(keys.names) if keys.named else [None] * len(keys.names)
    codes, first = _factorize_key_column(keys, 0)
    if len(names) == 1:
        return codes, first.rename(names[0])
    levels, level_codes = [first], [np.arange(len(first))]
    for position in range(1, len(names)):
        inner, level = _factorize_key_column(keys, position)
        pairs = np.where((codes < 0) | (inner < 0), -1, codes * len(level) + inner)
        codes, distinct = factorize(pairs, "groups")
        present = distinct.to_numpy()
        if present.size and present[0] < 0:
            codes, present = codes - 1, present[1:]
        outer, innermost = np.divmod(present, max(len(level), 1))
        levels, level_codes = [*levels, level], [*(each[outer] for each in level_codes), innermost]
    return codes, pd.MultiIndex(levels, level_codes, names=names)  # type: ignore[arg-type]


def normalize_key(key: Hashable) -> Hashable:
    """Convert dates to Timestamp, so that keys from different libraries compare equal."""
    if isinstance(key, tuple):
        return tuple(map(normalize_key, key))
    return pd.Timestamp(key) if isinstance(key, (datetime.date, np.datetime64)) else key


def _factorize_key_column(keys: Table, position: int) -> tuple[Integers, pd.Index]:
    codes, values = factorize(keys.column(position), "groups")
    if isinstance(values, pd.CategoricalIndex):
        return codes, values.astype(values.categories.dtype)
    return codes, values
