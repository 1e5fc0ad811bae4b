"""One fitted estimator or a `fit_many` result, behind one vectorised interface."""

from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from modelrobust._analysis.space import VariableSpace
from modelrobust._data.table import format_list
from modelrobust._data.variable import NEW_LEVEL
from modelrobust._inference.intervals import compute_batch_intervals
from modelrobust._inference.mean_variance import MeanVarianceFit, Values, get_mean_variance_fit
from modelrobust._results.family import Family, select_interval_df
from modelrobust._results.fit_result import FitResult
from modelrobust._results.grids import list_used_rows
from modelrobust._types import Floats, Integers


def check_positive_below(name: str, value: Any, limit: float = 1) -> None:
    if not (isinstance(value, Real) and 0 < float(value) < limit):
        raise ValueError(f"{name} must lie between 0 and {limit}, not {value!r}.")


class FitSet:
    """`keys` is None for a single estimator, whose fit has index 0."""

    def __init__(self, source: Any) -> None:
        batch = getattr(source, "_all", None)  # ManyFits belongs to a higher layer
        is_batch = isinstance(batch, FitResult)
        self.fit = MeanVarianceFit(source._all, None) if is_batch else get_mean_variance_fit(source)
        self.keys: pd.Index | None = source._keys if is_batch else None
        self.fitted, self.space = self.fit.mean, VariableSpace(self.fit)
        self._source = source
        self.count = len(self.fitted.state.status)

    @cached_property
    def used_rows(self) -> tuple[Integers, Integers]:
        return list_used_rows(self.fitted.state)

    @cached_property
    def residual_df(self) -> Floats:
        """The degrees of freedom of each fit's error variance."""
        row_counts = np.bincount(self.used_rows[0], minlength=self.count)
        return select_interval_df(self.fitted, row_counts - self.fitted.edf_and_scale[0])

    def compute_family_variances(self, means: Floats, fits: Integers) -> Floats:
        """An observation's variance at the mean training weight, by its fit's family."""
        codes = self.fitted.state.family[fits]
        units = [family.compute_unit_variances(means) for family in Family]
        return np.asarray(np.choose(codes, units) * self.fitted.edf_and_scale[1][fits] ** 2)

    def encode_fixed(self, fixed: Any) -> dict[str, Floats]:
        """The user's `fixed`. A random effect that is not in it is at a new level."""
        variables = self.space.variables.values()
        defaults = {each.name: np.full(1, NEW_LEVEL) for each in variables if each.is_random}
        return defaults | self.space.encode_fixed(fixed)

    def resolve_variable(self, variable: Any, fixed: dict[str, Floats]) -> tuple[str, list[str]]:
        """The variable to solve for, and the factors that are not in `fixed`."""
        variables = self.space.variables
        free = [name for name in variables if name not in fixed]
        numeric = [name for name in free if not variables[name].is_factor]
        if variable is None and len(numeric) != 1:
            names = format_list(list(variables))
            raise ValueError(
                f"Cannot solve for more than one of {names}: give the others in fixed."
            )
        name = (
            numeric[0] if variable is None else self.space.get_variable(variable, "variable").name
        )
        if name not in numeric or name not in self.fitted.design.names:
            raise ValueError(
                f"Cannot solve for {name!r}: it is a factor, in fixed, or not part of the mean."
            )
        if others := [other for other in numeric if other != name]:
            raise ValueError(f"To solve for {name!r}, give {format_list(others)} in fixed.")
        return name, [other for other in free if other != name]

    def mask_unusable_fits(self, fixed: dict[str, Floats], fits: Integers) -> Integers:
        """Each row's fit, or -1 if that failed or has not seen one of the row's levels."""
        if self.keys is not None:
            numbers = [fixed.get(name, np.empty(0)) for name in self.fitted.design.names]
            fits = self._source._seen_levels.mask_unseen_levels(numbers, fits)
        return np.where(self.fitted.state.status[fits] == 0, fits, -1)

    def predict_parts(self, values: Values, fits: Integers) -> tuple[Floats, Floats]:
        """The model part and the smooth part of each row by its fit; NaN where undefined."""
        fitted, columns = self.fitted, self.fitted.design.encode_values(values)
        return fitted.fits.predict(columns, None if self.keys is None else fits, fitted.threads)[:2]

    def compute_intervals(
        self, values: Values, fits: Integers, level: float
    ) -> dict[str, np.ndarray]:
        """The columns of `predict_frame`, for new observations of the mean training weight."""
        if self.keys is None:
            return self.fit.predictions(values, level)
        return compute_batch_intervals(
            self.fitted, self.fitted.design.encode_values(values), fits, level
        )
