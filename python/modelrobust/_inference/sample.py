"""The rows that a fit used, with their weights and residuals."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from modelrobust._results.family import get_family
from modelrobust._results.fit_result import FitResult
from modelrobust._results.selection import get_smoother_name
from modelrobust._types import Floats, Integers


def select_spread_indices(count: int, max_count: int) -> Integers:
    """Up to `max_count` of the indices below `count`, spread evenly but in step with no lattice."""
    if count <= max_count:
        return np.arange(count)
    return np.unique((np.arange(max_count) * (5**0.5 - 1) / 2 % 1 * count).astype(np.int64))


def find_replicate_groups(columns: list[Floats]) -> Integers:
    """A number for each row, shared by the rows that agree in every column."""
    groups = np.zeros(len(columns[0]), dtype=np.int64)
    for column in columns:
        codes, levels = pd.factorize(column)
        if len(levels) == len(column):
            return codes.astype(np.int64)
        groups = pd.factorize(groups * len(levels) + codes)[0]
    return groups


class Sample:
    """Every array has one value per used row, in input order."""

    def __init__(self, fitted: FitResult) -> None:
        self.fitted = fitted
        self.count = int(np.count_nonzero(fitted.used))
        self.rows = slice(None) if self.count == len(fitted.used) else fitted.used
        self.rank = int(np.count_nonzero(~fitted.single.aliased))
        if nonlinear := fitted.spec.nonlinear:
            self.rank = int(np.count_nonzero(~nonlinear.is_fixed & ~np.isnan(fitted.single.params)))
        self.has_model = len(fitted.spec.powers) > 0
        self.has_smooth = len(fitted.spec.smooth_columns) > 0
        self.family = get_family(fitted)
        self.mixing = fitted.single.mixing
        self.passes = fitted.single.passes

    @property
    def is_model_shrunk(self) -> bool:
        """Whether the Gaussian process penalises the model's terms, as it does for "auto"."""
        return self.fitted.spec.shrinks_terms and get_smoother_name(self.fitted) == "gp"

    @property
    def has_independent_errors(self) -> bool:
        return not (self.is_autocorrelated or self.fitted.spec.random_effects)

    @property
    def is_autocorrelated(self) -> bool:
        fitted = self.fitted
        return fitted.spec.autocorrelation == "required" or fitted.single.autocorrelation != 0

    @cached_property
    def columns(self) -> list[Floats]:
        return [column[self.rows] for column in self.fitted.single.columns]

    @cached_property
    def response(self) -> Floats:
        return self.fitted.single.response[self.rows]

    @cached_property
    def fitted_values(self) -> Floats:
        return self.fitted.single.fitted[self.rows]

    @cached_property
    def residuals(self) -> Floats:
        return self.response - self.fitted_values

    @cached_property
    def model_residuals(self) -> Floats:
        """The residuals of the model alone."""
        return self.response - evaluate_model(self.fitted, self.columns)

    @cached_property
    def weight_unit(self) -> float:
        """The mean of the user's weights, which counts as weight 1."""
        return self.fitted.fits.get_weight_unit(self.fitted.threads)

    @cached_property
    def weights(self) -> Floats:
        """The user's weights, at mean 1."""
        return self._select_weights(self.fitted.single.sample_weight) / self.weight_unit

    @cached_property
    def working_weights(self) -> Floats:
        """The rows' precisions on the link scale, at mean 1: `weights` for a Gaussian fit."""
        if not self.family:
            return self.weights
        weights = self.fitted.fits.get_working_rows(self.fitted.threads)[1]
        return weights / weights.mean()

    @cached_property
    def model_weights(self) -> Floats:
        return self._select_weights(self.fitted.single.model_weights)

    @cached_property
    def smooth_weights(self) -> Floats:
        return self._select_weights(self.fitted.single.smooth_weights)

    @property
    def final_weights(self) -> Floats:
        """The robust weights of the last stage that shapes the fit."""
        return self.smooth_weights if self.mixing > 0 else self.model_weights

    @cached_property
    def resolution(self) -> float:
        """Residuals of this size, or less, may be rounding alone."""
        largest = np.abs(self.fitted_values).max()
        return max(256 * float(np.finfo(float).eps * largest), 1e-300)

    def _select_weights(self, weights: Floats | None) -> Floats:
        return np.ones(self.count) if weights is None else weights[self.rows]


def evaluate_model(fitted: FitResult, columns: Sequence[Floats]) -> Floats:
    """The user's model alone, p(x)'β, whatever the mixing."""
    return fitted.fits.evaluate_model(columns, fitted.threads)
