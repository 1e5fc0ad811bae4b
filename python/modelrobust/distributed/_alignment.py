"""A shuffled computation that Dask treats as partition-wise.

Dask combines two collections partition by partition only if both derive from one source through
blockwise steps. Otherwise it joins them on their index, which mispairs rows with duplicate labels.
"""

# mypy: allow-untyped-calls

from collections.abc import Callable
from typing import Any, ClassVar

import pandas as pd
from dask._collections import new_collection
from dask.dataframe.dask_expr._expr import Elemwise


class CoAligned(Elemwise):
    """Row-wise in `frame` during optimization; lowered to `build(frame)` afterwards.

    So `head` and `partitions` select from `frame` first, as they do for the frame's own columns.
    Lowering also follows the fusion of small Parquet reads, which changes `npartitions`.
    """

    _parameters: ClassVar[list[str]] = ["frame", "build", "meta"]

    @property
    def _meta(self) -> Any:
        return self.operand("meta")

    def _lower(self) -> Any:
        return self.build(new_collection(self.frame.lower_completely())).expr


def map_co_aligned(frame: Any, build: Callable[[Any], Any], meta: pd.DataFrame) -> Any:
    """Return `build(frame)`, which must be a row-wise function, co-aligned with `frame`."""
    return new_collection(CoAligned(frame.expr, build, meta))
