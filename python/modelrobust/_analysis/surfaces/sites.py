"""A fit's rows, pooled at a limited number of settings for a dense Gaussian process."""

import numpy as np
lazy from scipy.cluster.vq import vq

from modelrobust._analysis.log_scale import find_log_scale_fits
from modelrobust._data.variable import NEW_LEVEL
from modelrobust._inference.mean_variance import MeanVarianceFit, Values
from modelrobust._inference.sample import find_replicate_groups, select_spread_indices
from modelrobust._types import Floats, Integers

MAX_SITES = 160
MIN_RESIDUAL_DF = 3
MIN_ROBUST_WEIGHT = 1e-6
MIN_SQUARE_STD = 0.25  # of ‖x‖², which is constant in a two-level design
LEVEL_DISTANCE = 0.5  # along a factor's coordinates, where a numeric variable's range is 2


class Sites:
    """The n distinct settings, or a subset to whose nearest member each residual is assigned.

    Responses are on the link scale: for a family that is not Gaussian, they are its working ones.

    Attributes
    ----------
    coordinates : ndarray of shape (n, d)
    basis : ndarray of shape (n, p)
        The terms with a flat prior: the model's, or only a constant and the factors if the model is
        shrunk or leaves fewer than `MIN_RESIDUAL_DF` degrees of freedom.
    means, residuals : ndarray of shape (n,)
        The mean response less the model, and less the whole fit.
    error_covariance : ndarray of shape (n, n)
        Of the means, over the error variance.
    pure_error : float
        The weighted sum of squares of the residuals within sites.
    df : int
        The rows' degrees of freedom beyond the basis.
    """

    def __init__(self, fit: MeanVarianceFit) -> None:
        self.fit = fit
        self._fitted, sample = fit.mean, fit.inference.sample
        design, spec = fit.mean.design, fit.mean.spec
        self._uses_model = sample.has_model and not spec.shrinks_terms
        self._uses_model &= sample.count - sample.rank >= MIN_RESIDUAL_DF
        values = dict(zip(design.names, sample.columns, strict=False))
        self._log_floors = {
            name: float(x[x > 0].min())
            for name, x in values.items()
            if x.min() >= 0 and x.max() > 0 and find_log_scale_fits(fit.mean, name)[0]
        }
        rows, groups = self._group_rows(values)
        self.family = sample.family
        fitted_values, errors = self.family.apply_link(sample.fitted_values), sample.residuals
        if self.family:
            errors, weights = (
                fit.mean.fits.get_working_rows(fit.mean.threads)[0],
                sample.working_weights,
            )
        else:
            variances = fit.std({name: x[rows] for name, x in values.items()}) ** 2
            precisions = np.ones(len(rows))
            if not fit.spread and variances.min() > 0:  # a dual model's weights already follow it
                precisions = variances.mean() / variances
            weights = (
                sample.weights * sample.final_weights.clip(MIN_ROBUST_WEIGHT) * precisions[groups]
            )
        response = fitted_values + errors if self.family else sample.response
        totals = np.bincount(groups, weights)
        residuals = np.bincount(groups, weights * errors) / totals
        self.pure_error = float((errors - residuals[groups]) ** 2 @ weights)
        deviations = response - np.average(response, weights=weights)
        std = np.sqrt(np.average(deviations**2, weights=weights))
        self.response_std = float(std if std > sample.resolution else 1)

        values = {name: x[rows] for name, x in values.items()}
        self.error_covariance = self._build_error_covariance(values, totals, np.bincount(groups))
        values |= {x.name: np.full(len(rows), NEW_LEVEL) for x in design.variables if x.is_random}
        means = fitted_values[rows] + residuals
        self.residuals = means - self.predict(values)
        self._responses = means
        model = (
            self.family.apply_link(sample.response - sample.model_residuals)[rows]
            if self._uses_model
            else 0
        )
        self.means = means - model - np.mean(means - model)

        self._indicators, terms = self._compute_indicators(values), self._compute_terms(values)
        _, singular_values, right = np.linalg.svd(terms, full_matrices=False)
        is_kept = singular_values > 1e-7 * singular_values[0]
        self._rotation = right[is_kept].T / singular_values[is_kept]
        self.coordinates, self.basis = self.compute_features(values)
        self.df = max(sample.count - self.basis.shape[1], 1)

    def predict(self, values: Values) -> Floats:
        return self.family.apply_link(self.fit.predict(values))

    def convert_goal[T: str | None](self, goal: T | float) -> T | float:
        """The same goal on the link scale."""
        return float(self.family.apply_link(np.array(goal))) if isinstance(goal, float) else goal

    def compute_features(self, values: Values) -> tuple[Floats, Floats]:
        """The coordinates and the basis at any points."""
        return self._compute_coordinates(values), self._compute_terms(values) @ self._rotation

    def compute_curvature(self) -> float:
        """The c for which c‖x‖² departs as far from a plane as the responses do."""
        plane = np.column_stack([self._indicators, self.coordinates])
        targets = np.column_stack([self._responses, np.square(self.coordinates).sum(axis=1)])
        stds = np.std(targets - plane @ np.linalg.lstsq(plane, targets)[0], axis=0)
        return float(stds[0] / max(stds[1], MIN_SQUARE_STD))

    def _compute_coordinates(self, values: Values) -> Floats:
        """The numeric variables scaled to [-1, 1], and indicators of the smoothed factors."""
        fitted = self._fitted
        columns = [0 * np.asarray(values[fitted.design.names[0]])] * (
            not fitted.spec.screened_columns
        )
        for index, variable in enumerate(fitted.design.variables):
            x = np.append(values[variable.name], fitted.get_range(variable.name))
            if variable.name in self._log_floors and not variable.is_factor:
                x = np.arcsinh(x / self._log_floors[variable.name])
            if not variable.is_factor:
                columns.append((2 * x[:-2] - x[-2] - x[-1]) / (x[-1] - x[-2] or np.inf))
            elif index in fitted.spec.smoothed_factors and fitted.single.smoother:
                levels = range(len(variable.levels))
                columns += [LEVEL_DISTANCE * (x[:-2] == level) for level in levels]
        return np.column_stack(columns)

    def _compute_terms(self, values: Values) -> Floats:
        indicators, fitted = self._compute_indicators(values), self._fitted
        if not self._uses_model:
            return indicators
        basis = fitted.fits.compute_model_basis(fitted.design.encode_values(values), 1)
        return np.column_stack([indicators[:, 0], basis])

    def _compute_indicators(self, values: Values) -> Floats:
        """A constant, and the levels of the fixed factors."""
        design = self._fitted.design
        factors = [each for each in design.variables if each.is_fixed_factor]
        indicators = (values[x.name] == k for x in factors for k in range(1, len(x.levels)))
        return np.column_stack([np.ones(len(values[design.names[0]])), *indicators])

    def _group_rows(self, values: dict[str, Floats]) -> tuple[Integers, Integers]:
        """A row for each site, and each row's site."""
        groups = find_replicate_groups(list(values.values()))
        rows = np.unique(groups, return_index=True)[1]
        if len(rows) <= MAX_SITES:
            return rows, groups
        rows = rows[select_spread_indices(len(rows), MAX_SITES)]
        factors = [values[x.name] for x in self._fitted.design.variables if x.is_factor]
        points = np.column_stack([self._compute_coordinates(values), *factors])
        used, groups = np.unique(vq(points, points[rows])[0], return_inverse=True)
        return rows[used], groups

    def _build_error_covariance(
        self, values: dict[str, Floats], weights: Floats, counts: Integers
    ) -> Floats:
        fitted, columns = self._fitted, list(values.values())
        spec, phi = fitted.spec, max(fitted.single.autocorrelation, 0)

        def match_levels(indices: tuple[int, ...]) -> Floats:
            matches = [columns[k][:, None] == columns[k] for k in indices]
            return np.asarray(np.prod(matches, axis=0), np.float64)

        stds = np.sqrt(np.minimum(counts, (1 + phi) / (1 - phi)) / weights)
        correlations = np.eye(len(stds))
        if phi:
            times = columns[spec.time_column]
            step = np.median(
                np.diff(np.unique(fitted.single.columns[spec.time_column, fitted.used]))
            )
            lags = np.abs(times[:, None] - times) / step
            correlations = 0.001 * correlations + phi**lags * match_levels(spec.series_columns)
        covariance = correlations * np.outer(stds, stds)
        for effect, variance in zip(
            spec.random_effects, fitted.state.variance_components[0], strict=True
        ):
            noise = max(float(fitted.edf_and_scale[1][0]) ** 2, 1e-8 * variance, 1e-300)
            covariance += variance / noise * match_levels(effect)
        return np.asarray(covariance)
