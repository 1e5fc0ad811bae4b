"""What all the estimators share: fitting, predicting and the fitted attributes."""

import copy
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, RegressorMixin

from modelrobust._fitting.fit_warnings import emit_fit_warnings
from modelrobust._fitting.run import fit_one
from modelrobust._formula.models import Model
from modelrobust._results.curves import STATUS_MESSAGES, get_curve_status
from modelrobust._results.failures import format_failure
from modelrobust._results.family import Family, compute_dispersions, get_family
from modelrobust._results.fit_result import FitResult, get_fit_result
from modelrobust._results.selection import (
    get_input_transform,
    get_smooth_arguments,
    get_smoother_name,
    get_smoother_params,
)
from modelrobust._results.single_fit import make_read_only
from modelrobust._results.variance_components import get_effect_variances
from modelrobust._specification.settings import Settings, check_settings
from modelrobust._types import Floats
from modelrobust.estimators._analysis_methods import AnalysisMethods
from modelrobust.estimators._score import compute_r_squared

MAX_HAT_ROWS = 20_000  # 3.2 GB

_PARAMETERS = frozenset(Settings._fields) - {"has_smooth", "hatlink"}
_cached_settings = lru_cache(maxsize=64, typed=True)(check_settings)


@dataclass(kw_only=True, eq=False, repr=False)
class Estimator(AnalysisMethods, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn regressor whose parameters are its dataclass fields."""

    _has_smooth: ClassVar[bool] = True
    _hatlink: ClassVar[bool] = False

    n_jobs: int | None = None
    progress: str | bool = "auto"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the estimator. After an error or an interrupt it is unchanged.

        Rows with a missing value are left out, with a warning.

        Parameters
        ----------
        X : array or table of shape (n_samples, n_features)
            A NumPy array, or a pandas, Polars or Arrow table.
        y : array-like of shape (n_samples,)
            The response.
        sample_weight : array-like of shape (n_samples,), optional
            Relative precisions, not counts; for a binomial or Poisson family, the trials or the
            exposure. A row of weight 0 is predicted but not used.

        Returns
        -------
        self
        """
        fitted = fit_one(self._settings(), X, y, sample_weight)
        emit_fit_warnings(fitted)
        self._fitted = fitted
        return self

    def predict(self, X: Any) -> Floats:
        """Predict the mean response.

        Parameters
        ----------
        X : array or table of shape (n_samples, n_features)
            The training columns; a table's are matched by name.

        Returns
        -------
        ndarray of shape (n_samples,)
            NaN for a row with a missing value.
        """
        fitted = get_fit_result(self)
        return fitted.predict(fitted.design.encode(X), None)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute R² over the complete rows, with a warning if there are others.

        Parameters
        ----------
        X : array or table of shape (n_samples, n_features)
            The training columns; a table's are matched by name.
        y : array-like of shape (n_samples,)
            The response.
        sample_weight : array-like of shape (n_samples,), optional
            The weights of the squared errors.

        Returns
        -------
        float
        """
        return compute_r_squared(self, X, y, sample_weight)

    def hat_matrix(self) -> Floats:
        """Compute the dense H with ``fitted_ = H @ y``, for up to 20,000 rows.

        The selected parameters and the robust weights are treated as fixed.

        Returns
        -------
        ndarray of shape (n_samples, n_samples)
            An unused row has a column of zeros, and one with a missing value a row of NaN.
        """
        fitted = get_fit_result(self)
        used, row_count = fitted.used, len(fitted.used)
        if row_count > MAX_HAT_ROWS:
            raise ValueError(
                f"hat_matrix() is limited to {MAX_HAT_ROWS:,} rows; this fit has {row_count:,}. "
                "For its diagonal use diagnostics(), and for its trace edf_."
            )
        dense = fitted.fits.compute_hat_rows(None, fitted.threads)
        if used.all():
            return dense
        missing = np.isnan(fitted.single.fitted)
        hat = np.zeros((row_count, row_count))
        hat[missing] = np.nan
        hat[np.ix_(used, used)] = dense
        if (predicted_only := ~used & ~missing).any():
            targets = list(fitted.single.columns[:, predicted_only])
            hat[np.ix_(predicted_only, used)] = fitted.fits.compute_hat_rows(
                targets, fitted.threads
            )
        return hat

    def get_selected_params(self) -> dict[str, Any]:
        """Return the constructor arguments that repeat this fit's choices on other data.

        Returns
        -------
        dict
            Every parameter, with what the fit selected in place of "auto".
        """
        fit = get_fit_result(self)
        fit.require_success()
        parameters: dict[str, Any] = self.get_params(deep=False)
        if "mean" in parameters:  # a DualModel
            parts = {name: getattr(self, f"{name}_") for name in ("mean", "variance")}
            return parameters | {
                name: type(part)(**part.get_selected_params()) for name, part in parts.items()
            }
        selected: dict[str, Any] = (
            get_smooth_arguments(fit) if fit.smooth_names else {"model": fit.design.model}
        )
        if family := get_family(fit):
            selected["family"] = self.family_
            if family != Family.GAMMA:
                selected["dispersion"] = self.dispersion_
        elif parameters["family"] == "auto":
            selected["family"] = "gaussian"
        return {name: selected.get(name, value) for name, value in parameters.items()}

    @property
    def model_(self) -> Model | None:
        """The model that was fitted: `model`, with "auto" resolved."""
        return get_fit_result(self).design.model

    @property
    def terms_(self) -> list[str]:
        """The model's terms, intercept first, or the parameters of a nonlinear model."""
        return list(get_fit_result(self).design.terms)

    @property
    def params_(self) -> Floats:
        """The coefficient of each term, in the user's units; 0 for an aliased term."""
        return get_fit_result(self).single.params

    @property
    def smooth_over_(self) -> list[str]:
        """The smoothing variables, in the order of `bandwidth_`."""
        return list(get_fit_result(self).smooth_names)

    @property
    def bandwidth_(self) -> Floats:
        """The bandwidth of each smoothing variable, as a fraction of its range; NaN with a span."""
        return get_fit_result(self).single.bandwidth

    @property
    def mixing_(self) -> float:
        """λ, the fraction of the smooth that is used."""
        return get_fit_result(self).single.mixing

    @property
    def passes_(self) -> int:
        """How many times the smoother was applied."""
        return get_fit_result(self).single.passes

    @property
    def smoother_(self) -> str | None:
        """The smoother that was used, "local" or "gp"; None for a model alone."""
        return get_smoother_name(get_fit_result(self))

    @property
    def smoother_params_(self) -> dict[str, Any] | None:
        """The Gaussian process's hyperparameters; None for another smoother."""
        return get_smoother_params(get_fit_result(self))

    @property
    def input_transform_(self) -> dict[str, str]:
        """The variables that are smoothed on a log scale, such as ``{"dose": "log"}``."""
        return get_input_transform(get_fit_result(self))

    @property
    def fitted_(self) -> Floats:
        """The fitted value of each input row; NaN for a row with a missing value."""
        return get_fit_result(self).single.fitted

    @property
    def residuals_(self) -> Floats:
        """y minus `fitted_`."""
        return make_read_only(get_fit_result(self).residuals[0])

    @property
    def robust_weights_(self) -> Floats:
        """Each row's weight in the last robust stage: near 0 for an outlier."""
        return make_read_only(get_fit_result(self).robust_weights[0])

    @property
    def edf_(self) -> float:
        """The effective degrees of freedom, tr H."""
        return float(get_fit_result(self).edf_and_scale[0][0])

    @property
    def scale_(self) -> float:
        """The error's standard deviation at the mean weight; robust under a robust loss."""
        return float(get_fit_result(self).edf_and_scale[1][0])

    @property
    def variance_components_(self) -> pd.Series[float]:
        """The variance of each random effect, then the residual variance at the mean weight."""
        variances = get_effect_variances(get_fit_result(self))
        values = [*(each[0] for each in variances.values()), self.scale_**2]
        return pd.Series(values, [*variances, "residual"], name="variance")

    @property
    def autocorrelation_(self) -> float:
        """φ, the correlation of AR(1) errors at the median time step; 0 for independent errors."""
        return get_fit_result(self).single.autocorrelation

    @property
    def family_(self) -> str:
        """The family that was fitted: `family`, with "auto" resolved."""
        return get_family(get_fit_result(self)).name.lower()

    @property
    def dispersion_(self) -> float:
        """Var y over the family's variance function, at weight 1; `scale_` squared if Gaussian."""
        return float(compute_dispersions(get_fit_result(self))[0])

    @property
    def converged_(self) -> bool:
        """Whether the robust iterations converged."""
        return get_fit_result(self).single.converged

    @property
    def status_(self) -> str:
        """Either "ok", or why the data do not determine a nonlinear model; as in `table()`."""
        fitted = get_fit_result(self)
        if status := fitted.single.status:
            return format_failure(fitted.design, status, fitted.single.status_detail)
        return STATUS_MESSAGES[get_curve_status(fitted).item()]

    @property
    def n_features_in_(self) -> int:
        """The number of columns of X."""
        return len(get_fit_result(self).design.inputs)

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The names of the columns of X, if it was a table."""
        design = get_fit_result(self).design
        if not design.named:
            raise AttributeError("feature_names_in_ exists only after a fit to a table.")
        return np.array(design.inputs, dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _settings(self) -> Settings:
        # Not vars(self): a subclass's __init__ may leave a field at the class's default.
        names = self.__dataclass_fields__
        parameters = {name: getattr(self, name) for name in names if name in _PARAMETERS}
        try:
            return _cached_settings(self._has_smooth, self._hatlink, **parameters)
        except TypeError:  # a list or an array cannot be a key of the cache
            return check_settings(self._has_smooth, self._hatlink, **parameters)

    def _with_fit(self, fitted: FitResult) -> Self:
        """A copy of this estimator that holds the given fit."""
        estimator = copy.copy(self)
        estimator._fitted = fitted
        return estimator
