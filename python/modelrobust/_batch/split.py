"""Extraction of one fit's arrays from those of a batch."""

from dataclasses import fields
from typing import Any

import numpy as np

from modelrobust._results.arrays import BatchFitArrays
from modelrobust._types import Integers

SHARED_FIELDS = ("columns", "weights")  # a value per row, whichever the response
RESPONSE_FIELDS = (
    "response",
    "fitted",
    "row_status",
    "model_weights",
    "smooth_weights",
    "smooth_input",
)
ROW_FIELDS = SHARED_FIELDS + RESPONSE_FIELDS
FIT_FIELDS = tuple(
    field.name
    for field in fields(BatchFitArrays)
    if field.name not in (*ROW_FIELDS, "groups", "smoother_state_offsets", "smoother_states")
)


def sort_rows_by_group(groups: Integers, group_count: int) -> tuple[Integers, Integers]:
    """The rows by group, in input order within each, and where each group starts and ends."""
    sizes = np.bincount(groups + 1, minlength=group_count + 1)
    sort_keys = (
        groups.astype(np.int16) if group_count < 2**15 else groups
    )  # NumPy radix-sorts 16 bits
    return np.argsort(sort_keys, kind="stable"), np.cumsum(sizes)


def extract_fit_arrays(state: BatchFitArrays, fit: int, rows: Integers | None) -> BatchFitArrays:
    """The state of one group, given its rows, or of one response."""
    parts: dict[str, Any] = {name: getattr(state, name)[fit : fit + 1] for name in FIT_FIELDS}
    for name in ROW_FIELDS:
        array = getattr(state, name)
        if rows is None:
            parts[name] = array if name in SHARED_FIELDS else array[fit : fit + 1]
        else:
            parts[name] = array.take(rows, axis=-1) if array.shape[-1] else array
    start, stop = state.smoother_state_offsets[fit : fit + 2]
    return BatchFitArrays(
        groups=np.empty(0, np.int64),
        smoother_state_offsets=np.array([0, stop - start]),
        smoother_states=state.smoother_states[start:stop],
        **parts,
    )
