"""A typed, read-only view of one fit."""

from typing import cast

import numpy as np
from numpy.typing import NDArray

from modelrobust._results.arrays import BatchFitArrays
from modelrobust._types import Flags, Floats


def make_read_only(array: Floats) -> Floats:
    """Return a view through which users cannot change a fit."""
    view = array.view()
    view.flags.writeable = False
    return view


class _FirstEntry[T]:
    """Entry 0 of the `BatchFitArrays` field of the same name: a Python scalar or read-only view."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, fit: SingleFit, owner: type) -> T:
        array = getattr(fit._arrays, self._name)
        return cast("T", array.item(0) if array.ndim == 1 else make_read_only(array[0]))


class SingleFit:
    """The arrays of one fit, without their batch axis. `BatchFitArrays` defines each of them.

    There are n input rows, c columns, p model terms and d smoothing variables.
    """

    response = _FirstEntry[Floats]()  # (n,)
    fitted = _FirstEntry[Floats]()  # (n,)
    row_status = _FirstEntry[NDArray[np.uint8]]()  # (n,)
    status = _FirstEntry[int]()
    status_detail = _FirstEntry[int]()
    lower = _FirstEntry[Floats]()  # (c,)
    upper = _FirstEntry[Floats]()  # (c,)
    coefficients = _FirstEntry[Floats]()  # (p,)
    params = _FirstEntry[Floats]()  # (p,)
    aliased = _FirstEntry[Flags]()  # (p,)
    bandwidth = _FirstEntry[Floats]()  # (d,)
    mixing = _FirstEntry[float]()
    passes = _FirstEntry[int]()
    autocorrelation = _FirstEntry[float]()
    converged = _FirstEntry[bool]()
    at_bound = _FirstEntry[bool]()
    family = _FirstEntry[int]()
    dispersion = _FirstEntry[float]()
    separated = _FirstEntry[bool]()
    smoother = _FirstEntry[int]()
    log_floors = _FirstEntry[Floats]()  # (c,)

    def __init__(self, arrays: BatchFitArrays) -> None:
        self._arrays = arrays

    @property
    def columns(self) -> Floats:
        """The encoded training columns, (c, n)."""
        return self._arrays.columns

    @property
    def sample_weight(self) -> Floats | None:
        """The weights as given, (n,); None for an unweighted fit."""
        return self._arrays.weights if self._arrays.weights.size else None

    @property
    def model_weights(self) -> Floats | None:
        """The robust weights of the model stage, (n,); None if it has none."""
        return self._arrays.model_weights[0] if self._arrays.model_weights.size else None

    @property
    def smooth_weights(self) -> Floats | None:
        """The robust weights of the smoothing stage, (n,); None if it has none."""
        return self._arrays.smooth_weights[0] if self._arrays.smooth_weights.size else None
