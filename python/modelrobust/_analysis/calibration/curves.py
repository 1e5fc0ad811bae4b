"""Curves along one variable: each is one fit, at fixed values of its other variables."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from modelrobust._analysis.calibration.fit_set import FitSet
from modelrobust._analysis.calibration.roots import OPTIONS
from modelrobust._results.grids import make_grids
from modelrobust._types import Floats, Integers


@dataclass(frozen=True)
class Curves:
    fit_set: FitSet
    name: str  # of the variable along the curves
    fits: Integers  # each curve's fit
    fixed: dict[str, Floats]  # the other variables' numbers, one per curve

    def __len__(self) -> int:
        return len(self.fits)

    @property
    def column(self) -> int:
        return self.fit_set.fitted.design.names.index(self.name)

    def get_values(self, x: Floats, curve_ids: Integers) -> tuple[dict[str, Floats], Integers]:
        """Every variable's numbers and the fits, flattened, for `x` on the curves `curve_ids`."""
        ids = np.broadcast_to(curve_ids, x.shape).ravel()
        values = {self.name: x.ravel()} | {key: each[ids] for key, each in self.fixed.items()}
        return values, self.fits[ids]

    def predict_parts(self, x: Floats, curve_ids: Integers) -> tuple[Floats, Floats]:
        model, smooth = self.fit_set.predict_parts(*self.get_values(x, curve_ids))
        return model.reshape(x.shape), smooth.reshape(x.shape)

    def predict(self, x: Floats, curve_ids: Integers) -> Floats:
        return np.asarray(np.add(*self.predict_parts(x, curve_ids)))

    def compute_intervals(self, x: Floats, curve_ids: Integers, level: float) -> dict[str, Floats]:
        columns = self.fit_set.compute_intervals(*self.get_values(x, curve_ids), level)
        return {key: column.reshape(x.shape) for key, column in columns.items()}

    def generate_grids(
        self, min_cells: int, bounds: Any = None
    ) -> Iterator[tuple[Integers, Floats]]:
        """Yield batches of curves: their ascending indices, and a row of nodes for each.

        Curves of a failed fit or of an empty range are left out.
        """
        fitted = self.fit_set.fitted
        grids = make_grids(fitted.spec, fitted.state, self.column, min_cells, bounds)
        cell_counts = grids.cell_counts[self.fits]
        for cell_count in np.unique(cell_counts[cell_counts > 0]).tolist():
            ids = np.flatnonzero(cell_counts == cell_count)
            size = max(OPTIONS.max_batch_nodes // cell_count, 1)
            for batch in np.split(ids, range(size, len(ids), size)):
                yield batch, grids.make_nodes(self.fits[batch], cell_count)


def list_dose_curves(source: Any, variable: Any, fixed: Any) -> tuple[Curves, pd.Index | None]:
    """A curve for each fit and each combination of its free factors' levels, and their labels."""
    fit_set = FitSet(source)
    given = fit_set.encode_fixed(fixed)
    name, factors = fit_set.resolve_variable(variable, given)
    for key, numbers in given.items():
        if len(numbers) != 1 or not np.isfinite(numbers[0]):
            raise ValueError(f"fixed must give one finite value for {key!r}.")
    fitted, (used_fits, rows) = fit_set.fitted, fit_set.used_rows
    training = {key: x for result in fit_set.fit.fits for key, x in result.values.items()}
    if fitted.design.get_variable(name).kind == "time" or (training[name][rows] < 0).any():
        raise ValueError(
            f"{name!r} must be a dose, with no negative values or dates: fit the dose itself, not "
            "its logarithm."
        )

    fits, codes = np.arange(fit_set.count), np.empty((0, fit_set.count), np.int64)
    if factors:  # a failed fit keeps one curve, without levels
        seen = np.array([used_fits, *(training[factor][rows] for factor in factors)], np.int64)
        failed = np.setdiff1d(fits, used_fits)
        missing = np.vstack([failed, np.full((len(factors), len(failed)), -1)])
        combinations = np.unique(np.hstack([seen, missing]), axis=1)
        fits, codes = combinations[0], combinations[1:]
    values = {key: np.full(len(fits), numbers[0]) for key, numbers in given.items()}
    values |= dict(zip(factors, np.where(codes < 0, np.nan, codes), strict=True))

    keys = pd.MultiIndex.from_arrays([[]]) if fit_set.keys is None else fit_set.keys[fits]
    labels = [keys.get_level_values(k) for k in range(keys.nlevels if len(keys) else 0)]
    for factor, code in zip(factors, codes, strict=True):
        levels = np.array([*fit_set.space.variables[factor].levels, None], dtype=object)
        labels.append(pd.Index(levels[code].tolist(), name=factor))
    index = pd.MultiIndex.from_arrays(labels) if len(labels) > 1 else next(iter(labels), None)
    return Curves(fit_set, name, fits, values), index
