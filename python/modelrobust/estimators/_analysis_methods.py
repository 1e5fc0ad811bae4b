"""The analysis methods that every estimator has."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError

from modelrobust._analysis.diagnostics.residuals import compute_diagnostics
from modelrobust._analysis.diagnostics.summary import summarize
from modelrobust._analysis.effects.decomposition import compute_terms, get_term_labels
from modelrobust._analysis.quantiles.prediction import (
    compute_quantiles,
    make_quantile_frame,
    read_levels,
)
from modelrobust._analysis.report import Summary
from modelrobust._analysis.surfaces.gradient import compute_gradient
from modelrobust._data.table import as_table
from modelrobust._data.vectors import read_weights
from modelrobust._inference.intervals import Inference
from modelrobust._inference.mean_variance import get_mean_variance_fit
from modelrobust._types import Floats


class AnalysisMethods:
    """Uncertainty and diagnostics, computed when first asked for."""

    def predict_frame(
        self, X: Any, level: float = 0.95, sample_weight: Any = None, *, simultaneous: bool = False
    ) -> pd.DataFrame:
        """Predict with standard errors and intervals.

        Parameters
        ----------
        X : array or table of shape (n_samples, n_features)
            The training columns; a table's are matched by name.
        level : float, default 0.95
            The intervals' confidence level.
        sample_weight : array-like of shape (n_samples,), optional
            The weights of the new observations; by default, the mean training weight.
        simultaneous : bool, default False
            If true, `lower` and `upper` cover the means of all the rows at once.

        Returns
        -------
        DataFrame with a row per row of X
            `prediction` is `model_part` plus `smooth_part`, and `se` is its standard error. `lower`
            and `upper` bound the mean, and also allow for the smooth's bias. `new_lower` and
            `new_upper` bound a new observation. In an automatic fit they follow the errors' spread.
            `supported` is false away from the data, and where the prediction is not estimable; the
            intervals are then unbounded.
        """
        fit, table = get_mean_variance_fit(self), as_table(X)
        weights, index = read_weights(sample_weight, {"X": table})
        columns = fit.predictions(fit.read(table), level, weights, simultaneous)
        return pd.DataFrame(columns, index=index, copy=False)

    def predict_quantiles(self, X: Any, quantiles: Any, sample_weight: Any = None) -> pd.DataFrame:
        """Predict quantiles of a new observation, following the errors' shape and spread.

        The curves never cross, and stay positive for a positive, skewed response. Rows that a
        robust loss down-weights count as part of the distribution.

        Parameters
        ----------
        X : array or table of shape (n_samples, n_features)
            The training columns; a table's are matched by name.
        quantiles : float or array-like of shape (n_quantiles,)
            Distinct probabilities strictly between 0 and 1, such as ``[0.05, 0.5, 0.95]``.
        sample_weight : array-like of shape (n_samples,), optional
            The weights of the new observations; by default, the mean training weight.

        Returns
        -------
        DataFrame with a row per row of X
            A column per quantile, labelled by its probability; NaN for a row with a missing value.
        """
        fit, table, levels = get_mean_variance_fit(self), as_table(X), read_levels(quantiles)
        weights, index = read_weights(sample_weight, {"X": table})
        result = compute_quantiles(fit, fit.read(table), levels, weights)
        return make_quantile_frame(result, index, levels)

    def predict_terms(self, X: Any) -> pd.DataFrame:
        """Split each prediction into a term per variable.

        Parameters
        ----------
        X : array or table of shape (n_samples, n_features)
            The training columns; a table's are matched by name.

        Returns
        -------
        DataFrame with a row per row of X
            `intercept`, a column per variable and `interaction`, which sum to the prediction (on
            the link scale, for a binomial, Poisson or Gamma fit). A variable's term is its partial
            dependence, centred over the training rows, and `interaction` is the remainder: 0 for an
            additive fit. A variable that has one of those two names gets a trailing underscore.
        """
        fitted, table = get_mean_variance_fit(self).mean, as_table(X)
        terms = compute_terms(fitted, fitted.design.read(table))
        return pd.DataFrame(terms, table.row_labels, get_term_labels(fitted.design.names))

    def gradient(self, X: Any) -> pd.DataFrame:
        """Differentiate the fitted surface.

        Parameters
        ----------
        X : array or table of shape (n_samples, n_features)
            The training columns; a table's are matched by name.

        Returns
        -------
        DataFrame with a row per row of X
            The derivative in each variable that is not a factor, in the units of X and y (per
            second for a time).
        """
        fit, table = get_mean_variance_fit(self), as_table(X)
        columns = compute_gradient(fit.mean, fit.read(table))
        return pd.DataFrame(columns, index=table.row_labels, copy=False)

    def diagnostics(self) -> pd.DataFrame:
        """Compute the diagnostics of the training rows.

        Returns
        -------
        DataFrame with a row per training row
            `fitted`, `residual`, `standardized` (the residual over its own standard deviation),
            `studentized` (the error of predicting the row from the others, over its standard
            error), `leverage`, the robust `weight`, and `outlier` (studentized beyond 3, or more
            with few degrees of freedom; or left out for a mistyped regressor).
        """
        fit = get_mean_variance_fit(self)
        columns = compute_diagnostics(fit.inference)
        return pd.DataFrame(columns, index=fit.mean.index, copy=False)

    def summary(self) -> Summary:
        """Describe the fit in words.

        Returns
        -------
        Summary
            Text when printed, tables in a notebook.
        """
        return summarize(get_mean_variance_fit(self), type(self).__name__)

    def params_table(self, level: float = 0.95) -> pd.DataFrame:
        """Tabulate the coefficients with their tests and intervals.

        Parameters
        ----------
        level : float, default 0.95
            The intervals' confidence level.

        Returns
        -------
        DataFrame with a row per term
            `estimate`, `se`, `t`, `pvalue`, `lower` and `upper`.
        """
        return get_mean_variance_fit(self).inference.params_table(level)

    @property
    def params_se_(self) -> Floats:
        """The standard errors of `params_`; NaN for an aliased term."""
        return self._get_inference().params_se

    @property
    def params_cov_(self) -> Floats:
        """The covariance matrix of `params_`."""
        root = self._get_inference().params_root
        with np.errstate(invalid="ignore"):  # an infinite variance has NaN covariances
            covariance: Floats = root @ root.T
        return covariance

    def _get_inference(self) -> Inference:
        """For properties. `dir` evaluates them, and expects an AttributeError on failure."""
        try:
            fit = get_mean_variance_fit(self)
        except ValueError as error:  # a failed group of fit_many
            raise NotFittedError(str(error)) from None
        return fit.inference
