"""The distinct doses at which each curve has training rows."""

import numpy as np

from modelrobust._analysis.calibration.curves import Curves
from modelrobust._inference.sample import find_replicate_groups
from modelrobust._types import Floats, Integers


class TestedDoses:
    """A curve's rows are those of its fit with its factor levels, or all if those have one dose."""

    def __init__(self, curves: Curves) -> None:
        fitted, (fits, rows) = curves.fit_set.fitted, curves.fit_set.used_rows
        factors = [each.name for each in fitted.design.variables if each.is_factor]
        columns = [np.append(fits, curves.fits).astype(np.float64)]
        columns += [np.append(fitted.values[key][rows], curves.fixed[key]) for key in factors]
        # Groups by level are numbered after the fits. Complex keys sort by group, then by dose.
        by_level = curves.fit_set.count + find_replicate_groups(
            list(np.nan_to_num(columns, nan=-1))
        )
        x, own_groups = fitted.values[curves.name][rows], by_level[len(rows) :]
        keys = np.sort(np.append(fits + 1j * x, by_level[: len(rows)] + 1j * x))
        self._keys = keys[np.diff(keys, prepend=-1) != 0]
        first, end = np.searchsorted(self._keys.real, [own_groups, own_groups + 1])
        self._groups = np.where(end - first > 1, own_groups, curves.fits)
        self._first, self._end = np.searchsorted(self._keys.real, [self._groups, self._groups + 1])
        self.lowest, self.highest = self.get_doses(self._first), self.get_doses(self._end)
        self.smallest_positive = self.get_doses(self._first + (self.lowest == 0))

    def find_next_indices(self, doses: Floats) -> Integers:
        """For each curve, the index of its first tested dose that is not below its given dose."""
        return np.asarray(np.searchsorted(self._keys, self._groups + 1j * np.nan_to_num(doses)))

    def get_doses(self, indices: Integers) -> Floats:
        """The doses at `indices` (..., curves), clipped to each curve's; NaN for a failed fit."""
        indices = np.clip(indices, self._first, self._end - 1)
        doses = np.append(self._keys.imag, np.nan)
        return np.asarray(doses[np.where(self._end > self._first, indices, -1)])
