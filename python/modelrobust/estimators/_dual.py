"""The mean and the variance, fitted in turn."""

from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from modelrobust import _core
from modelrobust._analysis.diagnostics.variance import (
    estimate_replicate_variances,
    estimate_residual_variances,
)
from modelrobust._data.table import as_table
from modelrobust._fitting.fit_warnings import (
    generate_fit_warnings,
    generate_monotone_warnings,
    generate_row_warnings,
)
from modelrobust._fitting.run import fit_one, refit
from modelrobust._formula.terms import get_formula
from modelrobust._inference.intervals import get_inference
from modelrobust._inference.mean_variance import LogVarianceModel, get_mean_variance_fit
from modelrobust._results.fit_result import FitResult, constrain_fitted_values, get_fit_result
from modelrobust._results.selection import freeze_spec, get_smoother_name, scale_noise
from modelrobust._specification.settings import Settings
from modelrobust._specification.spec import Spec
from modelrobust._types import Floats
from modelrobust._warnings import warn
from modelrobust.estimators._base import Estimator
from modelrobust.estimators._regressors import MRR

# Bandwidths, mixing and passes are fixed after this many iterations, or after an RMS change in the
# log variance below SELECTION_TOLERANCE, so that the iteration can converge.
MAX_SELECTING_ITERATIONS = 6
SELECTION_TOLERANCE = 0.05
# A change below this has converged if it no longer falls, or at once with inducing points: each fit
# chooses them again, which moves the log variance by about 0.01.
STAGNATION_TOLERANCE = 0.02
MIN_STEP_SIZE = 0.1
LOG_VARIANCE_MARGIN = np.log(100.0)  # beyond the range of the log variance over the training rows


@dataclass(kw_only=True, eq=False, repr=False)
class DualModel(Estimator):
    """A fit of the mean and a fit of the log variance, each weighting or feeding the other.

    The variance is fitted to the replicates' variances if nine rows in ten have a replicate, and
    otherwise to the mean's squared residuals, corrected for leverage. Its inverse reweights the
    mean. With a `LinearModel` for the mean, this is estimated weighted least squares.

    Parameters
    ----------
    mean : estimator, default ``MRR()``
        With a robust loss, outliers are kept out of the variance too.
    variance : estimator, default ``MRR(model="linear")``
        It fits the logarithm of the variance, and may use other columns than the mean. The mean's
        factors are factors in its model too.
    max_iter : int, default 50
        The most iterations, each of which refits the variance and then the mean.
    tol : float, default 1e-3
        The iteration stops when the log variance changes by less, in root mean square. A change
        below 0.02 also stops it if it no longer falls, or with a Gaussian process on over 2,000
        rows.
    n_jobs, progress
        As in `ORMRR`. If given, they replace those of `mean` and `variance`.

    Attributes
    ----------
    mean_, variance_ : estimator
        The two fits. The attributes that `ORMRR` lists describe the mean.
    replicated_ : bool
        Whether the variance was fitted to replicates.
    n_iter_ : int
        The number of iterations.
    """

    mean: Estimator | None = None
    variance: Estimator | None = None
    max_iter: int = 50
    tol: float = 1e-3

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> DualModel:
        """Fit the mean and the variance.

        Parameters
        ----------
        X : array or table of shape (n_samples, n_features)
            A NumPy array, or a pandas, Polars or Arrow table.
        y : array-like of shape (n_samples,)
            The response.
        sample_weight : array-like of shape (n_samples,), optional
            A row's variance is the variance function over its weight.

        Returns
        -------
        self
        """
        if not (isinstance(self.max_iter, Integral) and self.max_iter > 0):
            raise ValueError(f"max_iter must be a positive integer, not {self.max_iter!r}.")
        if not (isinstance(self.tol, Real) and self.tol > 0):
            raise ValueError(f"tol must be a positive number, not {self.tol!r}.")
        mean_settings, variance_settings = map(self._get_component_settings, ("mean", "variance"))
        mean = fit_one(mean_settings, X, y, sample_weight)
        variance_settings = _inherit_factors(variance_settings, mean)
        spec = mean.spec
        if spec.monotone:  # applied last, so that its misfit is not taken for variance
            mean = refit(mean, spec=replace(spec, monotone=()))
        solver = MeanVarianceSolver(mean, variance_settings, X)
        incomplete = mean.used & np.isnan(solver.variance.single.fitted)
        if incomplete.any():
            given = mean.single.sample_weight
            mean = refit(mean, weights=np.where(incomplete, 0.0, 1.0 if given is None else given))
            solver = MeanVarianceSolver(mean, variance_settings, X)
        iteration, has_converged = solver.iterate(self.max_iter, self.tol)

        messages = list(generate_fit_warnings(solver.mean))
        messages += [
            f"In the variance fit: {message}"
            for message in generate_row_warnings(solver.variance)
            if message not in messages
        ]
        if incomplete.any():
            messages.append(
                f"{np.count_nonzero(incomplete):,} of {len(incomplete):,} rows have a missing "
                "value in a column of the variance, and were left out."
            )
        if not has_converged:
            messages.append(
                f"The variance did not converge in {iteration} iterations: raise max_iter, or "
                "simplify the variance estimator."
            )
        constrained = constrain_fitted_values(replace(solver.mean, spec=spec))
        for message in (*messages, *generate_monotone_warnings(constrained)):
            warn(message)
        self._fitted = constrained
        self._variance: FitResult = solver.variance
        self._offset: float = solver.compute_offset()
        self._min_log_variance: float = solver.compute_limits()[0]
        self._max_log_variance: float = solver.compute_limits()[1]
        self._weight_unit: float = solver.weight_unit
        self._converged: bool = has_converged
        self.replicated_, self.n_iter_ = solver.replicates is not None, iteration
        return self

    def predict_std(self, X: Any) -> Floats:
        """Predict the error's standard deviation, at the mean training weight.

        Parameters
        ----------
        X : array or table of shape (n_samples, n_features)
            The training columns; a table's are matched by name.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        fit = get_mean_variance_fit(self)
        return fit.std(fit.read(as_table(X)))

    @property
    def mean_(self) -> Estimator:
        """The fit of the mean, weighted by the inverse variance."""
        return self._get_component("mean")._with_fit(get_fit_result(self))

    @property
    def variance_(self) -> Estimator:
        """The fit of the log variance, up to a constant. `predict_std` includes that constant."""
        get_fit_result(self)
        return self._get_component("variance")._with_fit(self._variance)

    @property
    def converged_(self) -> bool:
        """Whether the alternation and the mean's robust iteration both converged."""
        return super().converged_ and self._converged

    @property
    def _log_variance_model(self) -> LogVarianceModel:
        return LogVarianceModel(
            self._variance,
            self._offset,
            self._min_log_variance,
            self._max_log_variance,
            self._weight_unit,
        )

    def _get_component(self, name: str) -> Estimator:
        given = getattr(self, name)
        if given is None:
            return MRR() if name == "mean" else MRR(model="linear")
        if not isinstance(given, Estimator) or isinstance(given, DualModel):
            raise TypeError(
                f"{name} must be an estimator such as MRR() or LinearModel(), not {given!r}."
            )
        return given

    def _get_component_settings(self, name: str) -> Settings:
        settings = self._get_component(name)._settings()
        if settings.family not in ("auto", "gaussian"):
            raise ValueError(
                f"A DualModel fits the variance itself, so its {name} cannot have "
                f"family={settings.family!r}: leave family at its default."
            )
        settings = settings._replace(family="gaussian")
        if self.n_jobs is not None:
            settings = settings._replace(n_jobs=self.n_jobs)
        return settings if self.progress == "auto" else settings._replace(progress=self.progress)

    def _settings(self) -> Settings:
        raise TypeError(
            "A DualModel is two fits, and this takes one: pass its mean or its variance."
        )


class MeanVarianceSolver:
    """Alternates between a fit of the log variance and a reweighted fit of the mean."""

    def __init__(self, mean: FitResult, variance_settings: Settings, X: Any) -> None:
        inference = get_inference(mean)
        self.mean, self.robust = mean, mean.spec.loss != "squared"
        self.weight_unit = inference.sample.weight_unit
        given = mean.single.sample_weight
        self.weights = np.ones(len(mean.used)) if given is None else given / self.weight_unit

        squares = estimate_residual_variances(inference, self.weights)
        variance = fit_one(
            variance_settings, X, squares.compute_initial_log_variance(), squares.weights
        )
        self.variance = replace(variance, response_name="log variance")
        settings = list((mean.values | variance.values).values())
        self.replicates = estimate_replicate_variances(inference.sample, self.weights, settings)
        term_count = len(variance.spec.powers)
        if self.replicates and np.count_nonzero(self.replicates.weights) <= term_count:
            self.replicates = None
        if self.replicates:
            self.variance = _refit(
                self.variance,
                self.variance.spec,
                self.replicates.compute_initial_log_variance(),
                self.replicates.weights,
            )
        self.log_variance = self._clip_log_variance()
        self.update, self.step_size = np.zeros(len(self.weights)), 1.0

    def iterate(self, max_iterations: int, tolerance: float) -> tuple[int, bool]:
        """Return the number of iterations, and whether they converged."""
        variance_spec, frozen_mean, previous = self.variance.spec, None, np.inf
        for iteration in range(1, max_iterations + 1):
            change = self._refit_variance(variance_spec)
            # The mean has not been weighted before the first iteration.
            is_stable = iteration > 1 and change <= SELECTION_TOLERANCE
            if frozen_mean is None and (is_stable or iteration == MAX_SELECTING_ITERATIONS):
                variance_spec, frozen_mean = freeze_spec(self.variance), self.mean
            self._refit_mean(frozen_mean)
            has_stagnated = change >= previous or self._has_inducing_points()
            if change < tolerance or (change < STAGNATION_TOLERANCE and has_stagnated):
                return iteration, True
            if frozen_mean is not None:
                previous = change
        return max_iterations, False

    def _has_inducing_points(self) -> bool:
        return any(
            get_smoother_name(fit) == "gp" and np.count_nonzero(fit.used) > _core.max_exact_sites
            for fit in (self.mean, self.variance)
        )

    def _refit_variance(self, spec: Spec) -> float:
        """Return the RMS change in the log variance."""
        squares = self.replicates or estimate_residual_variances(
            get_inference(self.mean), self.weights
        )
        working = self.log_variance + squares.compute_ratios(self.log_variance, self.robust) - 1
        self.variance = _refit(self.variance, spec, working, squares.weights)
        update = self._clip_log_variance() - self.log_variance
        self._adapt_step_size(update - self.update)
        self.update, self.log_variance = update, self.log_variance + self.step_size * update
        return float(np.sqrt(np.mean(update[self.mean.used] ** 2)))

    def _refit_mean(self, frozen: FitResult | None) -> None:
        """Refit with the settings of `frozen`; without it, select them."""
        precisions = self.weights * np.exp(self.compute_limits()[0] - self.log_variance)
        unknown = np.isnan(precisions) & ~self.mean.used  # these keep their row status
        precisions[unknown] = self.weights[unknown]
        spec = self.mean.spec
        if frozen is not None:
            # The noise variance is that at the mean weight, which a few precise rows dominate. The
            # geometric mean of the rows' variances is what stays fixed.
            old, new = (
                np.exp(np.log(each / each.mean()).mean())
                for each in (get_inference(frozen).sample.weights, precisions[frozen.used])
            )
            spec = scale_noise(freeze_spec(frozen), new / old)
        self.mean = _refit(self.mean, spec, None, precisions)

    def compute_offset(self) -> float:
        """The constant to add to the log variance so that standardized errors have variance 1.

        The errors are those within replicates, which a misspecified mean cannot inflate, or else
        the residuals, through the mean's estimate of scale.
        """
        if self.replicates:
            ratios = self.replicates.compute_ratios(self.log_variance, self.robust)
            rows = self.variance.used
            offset = np.log(np.average(ratios[rows], weights=self.replicates.weights[rows]))
        else:
            inference = get_inference(self.mean)
            scale = max(inference.scale, inference.sample.resolution)
            lower = self.compute_limits()[0]
            offset = 2 * np.log(scale) + np.log(inference.sample.weight_unit) - lower
        return float(offset)

    def compute_limits(self) -> tuple[float, float]:
        fitted = self.variance.single.fitted[self.variance.used]
        return float(fitted.min() - LOG_VARIANCE_MARGIN), float(fitted.max() + LOG_VARIANCE_MARGIN)

    def _adapt_step_size(self, difference: Floats) -> None:
        """Aitken's relaxation: the secant step, from the `difference` of the last two updates."""
        if np.nansum(self.update**2) > 0 and (norm := np.nansum(difference**2)) > 0:
            factor = float(-np.nansum(self.update * difference) / norm)
            # A negative factor means that the update grows in its own direction: no overshoot.
            factor = 1.5 if factor < 0 else min(max(factor, 0.5), 1.5)
            self.step_size = float(np.clip(factor * self.step_size, MIN_STEP_SIZE, 1))

    def _clip_log_variance(self) -> Floats:
        """The fitted log variance at every row, clipped to `compute_limits`."""
        return np.clip(self.variance.single.fitted, *self.compute_limits())


def _inherit_factors(settings: Settings, mean: FitResult) -> Settings:
    """Declare the mean's factors. A formula gets only those that it names."""
    if not isinstance(settings.model, (str, int)):
        return settings
    formula = get_formula(settings.model)
    names = [each.name for each in mean.design.variables if each.is_factor]
    names = [name for name in names if not formula or name in formula.variables]
    return settings._replace(factors=tuple(dict.fromkeys([*settings.factors, *names])))


def _refit(fitted: FitResult, spec: Spec, response: Floats | None, weights: Floats) -> FitResult:
    return replace(refit(fitted, spec=spec, response=response, weights=weights), spec=fitted.spec)
