"""A finished fit as plain data: what analysis, pickling and saving all read."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError

from modelrobust import _core
from modelrobust._formula.encoder import FeatureEncoder
from modelrobust._results.arrays import BatchFitArrays, FitStatus, is_used
from modelrobust._results.failures import RESPONSE_RANGES, format_failure
from modelrobust._results.monotone import MonotoneFits
from modelrobust._results.single_fit import SingleFit
from modelrobust._specification.spec import Spec
from modelrobust._threads import resolve_thread_count
from modelrobust._types import Flags, Floats, Integers


@dataclass(frozen=True, eq=False)
class FitResult:
    """One fit, or all the fits of a `fit_many`. Treat its arrays as read-only."""

    design: FeatureEncoder
    spec: Spec
    state: BatchFitArrays
    index: pd.Index | None  # the training rows' labels, where the input had them
    response_name: str
    n_jobs: int | None

    def __getstate__(self) -> dict[str, Any]:
        """Omit the caches: `fits` belongs to one CPU's build of the core."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def single(self) -> SingleFit:
        """The (first) fit, by attribute."""
        return SingleFit(self.state)

    def require_success(self) -> None:
        """Raise ValueError with the cause if the (first) fit failed."""
        if status := self.single.status:
            message = format_failure(self.design, status, self.single.status_detail)
            if status == FitStatus.INFINITE_RESPONSE and self.response_name != "y":
                message = message.replace("y", f"y (column {self.response_name!r})", 1)
            if status in (FitStatus.NO_ROWS, FitStatus.TOO_FEW_ROWS):
                message += self.describe_missing_values()
            if status == FitStatus.RESPONSE_OUT_OF_RANGE:
                message = self._describe_invalid_response()
            raise ValueError(message)

    def _describe_invalid_response(self) -> str:
        family, y = self.spec.family, self.single.response
        is_invalid = (y < 0) | ((y > 1) if family == "binomial" else (y == 0) & (family == "gamma"))
        row = int(np.argmax(is_invalid & is_used(self.single.row_status)))
        label = row if self.index is None else self.index[[row]].tolist()[0]
        return (
            f"y is {y[row]:.15g} in row {label!r}, but family={family!r} needs "
            f"{RESPONSE_RANGES[family]}."
        )

    def describe_missing_values(self) -> str:
        """A sentence with the count of missing values by column; empty if there are none."""
        state = self.state
        names = [*map(repr, self.design.names), "y", "sample_weight"]
        columns = [*self.values.values(), state.response, state.weights]
        counts = [np.count_nonzero(np.isnan(column)) for column in columns]
        largest = sorted(zip(counts, names, strict=True), key=lambda pair: -pair[0])[:8]
        found = ", ".join(f"{count:,} in {name}" for count, name in largest if count)
        return f" Missing values: {found}." if found else ""

    @cached_property
    def fits(self) -> _core.Fits:
        if self.spec.monotone:
            return MonotoneFits(self.spec, self.state, self.design)
        return _core.Fits(self.spec, self.state)

    @property
    def threads(self) -> int:
        return resolve_thread_count(self.n_jobs)

    @cached_property
    def edf_and_scale(self) -> tuple[Floats, Floats]:
        """tr H and the error's standard deviation at weight 1, for each fit."""
        state, nonlinear = self.state, self.spec.nonlinear
        # A Gaussian nonlinear fit without a smooth has stored its scale.
        if nonlinear and not self.spec.smooth_columns and not state.family.any():
            counts = ~np.isnan(state.params) @ (1.0 - nonlinear.is_fixed)
            return np.where(state.status == FitStatus.OK, counts, np.nan), state.robust_scale
        return self.fits.estimate_edf_and_scale(self.threads)

    @cached_property
    def used(self) -> Flags:
        """The rows that the (first) fit used."""
        self.require_success()
        return is_used(self.single.row_status)

    @property
    def values(self) -> dict[str, Floats]:
        """Each variable's encoded values over all the training rows, by name."""
        return dict(zip(self.design.names, self.state.columns, strict=False))

    def get_range(self, name: str) -> tuple[float, float]:
        """A variable's minimum and maximum over the rows that the (first) fit used."""
        column = self.design.names.index(name)
        return float(self.single.lower[column]), float(self.single.upper[column])

    @property
    def smooth_names(self) -> tuple[str, ...]:
        """The smoothing variables, in the order of the bandwidths."""
        return tuple(self.design.names[column] for column in self.spec.smooth_columns)

    @cached_property
    def residuals(self) -> Floats:
        return self.state.response - self.state.fitted

    @cached_property
    def robust_weights(self) -> Floats:
        """The weights of the last robust stage; 1 under the squared loss."""
        state = self.state
        weights = state.smooth_weights if state.smooth_weights.size else state.model_weights
        return weights if weights.size else np.where(np.isnan(state.fitted), np.nan, 1.0)

    def predict(self, columns: list[Floats], fits: Integers | None) -> Floats:
        """Each row's prediction by its fit. An infinity in the columns is an error."""
        prediction, smooth_part, _ = self.fits.predict(columns, fits, self.threads)
        prediction += smooth_part
        if np.count_nonzero(np.isnan(prediction)):
            known = slice(None) if fits is None else fits >= 0
            self.design.check_no_infinity([column[known] for column in columns])
        return prediction

    def predict_parts(self, values: Mapping[str, Any]) -> tuple[Floats, Floats, Flags]:
        """The model part, the smooth part and whether the smoother reaches each point."""
        return self.fits.predict(self.design.encode_values(values), None, self.threads)


def constrain_fitted_values(fitted: FitResult) -> FitResult:
    """Apply the `monotone` constraint, which the core does not know, to a new fit's own rows."""
    if not fitted.spec.monotone:
        return fitted
    state, values = fitted.state, fitted.state.fitted.copy()
    responses, rows = np.nonzero(np.isfinite(values))
    fits = state.groups[rows] if state.groups.size else responses
    values[responses, rows] = fitted.predict(list(state.columns[:, rows]), fits)
    return replace(fitted, state=replace(state, fitted=values))


def get_fit_result(estimator: Any) -> FitResult:
    """Return the `FitResult` of a fitted estimator."""
    fitted = getattr(estimator, "_fitted", None)
    if isinstance(fitted, FitResult):
        return fitted
    name = type(estimator).__name__
    packages = {base.__module__.partition(".")[0] for base in type(estimator).__mro__}
    if hasattr(estimator, "fit") and "modelrobust" in packages:
        raise NotFittedError(f"This {name} is not fitted yet: call fit(X, y) first.")
    raise TypeError(f"Expected a fitted modelrobust estimator, not {name}.")
