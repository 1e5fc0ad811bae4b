"""Each group's fit as two strings, so that fits can be the rows of a table.

The plan is JSON, and the same for all groups. The state is base64 of little-endian float64 values:
the row count, the lengths of all ragged arrays but the last, the per-fit arrays, the per-row arrays
row by row, and the ragged arrays. A CRC-32 of the plan and those values follows. The state is text
because Dask converts object columns to strings, which would corrupt bytes.
"""

import json
from base64 import b64decode, b64encode
from collections.abc import Iterator, Sequence
from math import prod
from typing import Any
from zlib import crc32

import numpy as np

from modelrobust._batch.split import sort_rows_by_group
from modelrobust._results.fit_result import FitResult
from modelrobust._serialization import schema
from modelrobust._serialization.migrations import FORMAT_VERSION, migrate_document
from modelrobust._serialization.objects import (
    build_fit_result,
    get_arrays,
    read_estimator,
    wrap_read_errors,
    write_estimator,
    write_metadata,
)
from modelrobust._types import Floats
from modelrobust.estimators._base import Estimator

_FLOAT = np.dtype("<f8")
_CHECKSUM_SIZE = 4


def pack_records(estimator: Estimator, fitted: FitResult) -> tuple[str, list[str]]:
    """The plan, and each group's state."""
    arrays = get_arrays(fitted)
    order, bounds = sort_rows_by_group(arrays["groups"], len(arrays["status"]))
    per_fit = {key: arrays[key] for key in _get_keys("fit")}
    per_row = {key: arrays[key].T for key in _get_keys("row") if arrays[key].shape != (0,)}
    ragged = _get_offsets_keys()
    plan = json.dumps(
        {
            "version": FORMAT_VERSION,
            "checksum": "crc32",
            "estimator": write_estimator(estimator),
            "fit": write_metadata(fitted),
            "per_fit": _describe_layout(per_fit),
            "per_row": _describe_layout(per_row),
            "unused": [key for key in _get_keys("row") if key not in per_row],
            "ragged": list(ragged),
        }
    )
    rows = np.column_stack(list(per_row.values())).astype(_FLOAT, copy=False)[order]
    segments = [(rows, bounds)]
    segments += [(arrays[key].astype(_FLOAT), arrays[ends]) for key, ends in ragged.items()]
    lengths = [np.diff(offsets) for _, offsets in segments[:-1]]
    headers = np.column_stack([*lengths, *per_fit.values()]).astype(_FLOAT)
    plan_checksum, states = crc32(plan.encode()), []
    for k, header in enumerate(headers):
        parts = [values[offsets[k] : offsets[k + 1]].tobytes() for values, offsets in segments]
        payload = b"".join([header.tobytes(), *parts])
        states.append(b64encode(payload + _compute_checksum(payload, plan_checksum)).decode())
    return plan, states


def unpack_records(plan: str, states: Sequence[str]) -> tuple[Estimator, FitResult]:
    """The inverse of `pack_records`, for any subset of its groups. Rows come sorted by group."""
    with wrap_read_errors("Cannot read the stored fits"):
        data = migrate_document(json.loads(plan))
        payloads = [b64decode(text, validate=True) for text in states]
        if data["checksum"]:
            plan_checksum = crc32(plan.encode())
            payloads = [_verify_checksum(payload, plan_checksum) for payload in payloads]
        arrays = _read_arrays(data, [np.frombuffer(payload, _FLOAT) for payload in payloads])
        return read_estimator(data["estimator"]), build_fit_result(data["fit"], arrays, None)


def _read_arrays(plan: dict[str, Any], records: list[Floats]) -> dict[str, Any]:
    length_count, row_size = len(plan["ragged"]), _count_values(plan["per_row"])
    header_size = length_count + _count_values(plan["per_fit"])
    headers = np.array([record[:header_size] for record in records])
    lengths = headers[:, :length_count].astype(np.int64)
    row_counts = lengths[:, 0].copy()
    lengths[:, 0] *= row_size
    segments = [
        np.split(record[header_size:], ends)
        for record, ends in zip(records, lengths.cumsum(axis=1), strict=True)
    ]
    row_parts, *ragged_parts = zip(*segments, strict=True)
    rows = np.concatenate(row_parts).reshape(row_counts.sum(), row_size)
    arrays = dict(_split_columns(headers[:, length_count:], plan["per_fit"]))
    arrays |= {key: array.T for key, array in _split_columns(rows, plan["per_row"])}
    arrays |= {key: np.empty(0) for key in plan["unused"]}
    arrays["groups"] = np.repeat(np.arange(len(records)), row_counts)
    for key, parts in zip(plan["ragged"], ragged_parts, strict=True):
        arrays[key] = np.concatenate(parts)
        arrays[_get_offsets_keys()[key]] = np.cumsum([0, *map(len, parts)])
    return arrays


def _compute_checksum(payload: bytes, plan_checksum: int) -> bytes:
    return crc32(payload, plan_checksum).to_bytes(_CHECKSUM_SIZE, "little")


def _verify_checksum(record: bytes, plan_checksum: int) -> bytes:
    """The record without its checksum."""
    payload = record[:-_CHECKSUM_SIZE]
    if record[-_CHECKSUM_SIZE:] != _compute_checksum(payload, plan_checksum):
        raise ValueError("a checksum does not match, so fit_plan or fit_state is damaged")
    return payload


def _get_keys(layout: str) -> list[str]:
    return [field.key for field in schema.ARRAYS if field.layout == layout]


def _get_offsets_keys() -> dict[str, str]:
    return {field.key: field.offsets_key for field in schema.ARRAYS if field.layout == "ragged"}


def _describe_layout(arrays: dict[str, Any]) -> list[Any]:
    return [[key, array.dtype.kind, array.shape[1:]] for key, array in arrays.items()]


def _count_values(layout: list[Any]) -> int:
    return sum(prod(shape) for _, _, shape in layout)


def _split_columns(matrix: Floats, layout: list[Any]) -> Iterator[tuple[str, Any]]:
    start = 0
    for key, _, shape in layout:
        block = matrix[:, start : (start := start + prod(shape))]
        yield key, block.reshape(len(matrix), *shape)
