"""The exact Gaussian process in dense NumPy, written from its definition."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve

type Floats = NDArray[np.float64]

MAX_COSINES = 24
SPECTRUM = (9.0 + np.arange(1, MAX_COSINES + 1) ** 2) ** -3


class DenseProcess:
    """y = terms @ beta + process + noise, with a flat prior on beta.

    `params` is a `smoother_params` dict whose `rank_fraction` is 0. Text columns are factors.
    """

    def __init__(
        self,
        X: pd.DataFrame,
        terms: Floats,
        params: Mapping[str, Any],
        weights: Floats | None = None,
    ) -> None:
        self.X, self.terms, self.params = X, terms, params
        self.weights = np.ones(len(X)) if weights is None else weights / weights.mean()
        sites = X.groupby(list(X)).ngroup().to_numpy()
        self.covariance = self.compute_covariance(X, X)
        site_weights = pd.Series(self.weights).groupby(sites).transform("mean").to_numpy()
        site_variances = params.get("replicate_variance", 0) / site_weights
        self.covariance += site_variances * (sites[:, None] == sites)
        self.covariance[np.diag_indices(len(X))] += params["noise_variance"] / self.weights
        self.factor = cho_factor(self.covariance)
        solved_terms = cho_solve(self.factor, terms)
        self.coefficient_covariance = np.linalg.inv(terms.T @ solved_terms)
        self.coefficient_map = self.coefficient_covariance @ solved_terms.T

    def compute_covariance(self, left: pd.DataFrame, right: pd.DataFrame) -> Floats:
        """The prior covariance of the joint term, the curves and the shrunk terms."""
        squared_distance = np.zeros((len(left), len(right)))
        covariance = np.zeros_like(squared_distance)
        for name, column in self.X.items():
            first, second = left[name].to_numpy(), right[name].to_numpy()
            length = self.params["length_scales"].get(name, np.inf)
            term_variance = self.params.get("term_variances", {}).get(name, 0)
            if not pd.api.types.is_numeric_dtype(column):
                is_equal = first[:, None] == second
                squared_distance += ~is_equal / length**2
                covariance += term_variance * is_equal
                continue
            lower, extent = column.min(), np.ptp(column)
            squared_distance += (np.subtract.outer(first, second) / (extent * length)) ** 2
            frequencies = np.arange(1, min(column.nunique() - 1, MAX_COSINES) + 1)
            curve_variance = self.params.get("curve_variances", {}).get(name, 0)
            amplitudes = np.sqrt(curve_variance * 2 * SPECTRUM[frequencies - 1] / SPECTRUM.sum())
            term_scale = np.sqrt(term_variance / self.X.drop_duplicates()[name].var(ddof=0))
            first, second = (
                np.c_[
                    amplitudes
                    * np.cos(
                        np.pi * np.outer(0.2 + 0.6 * ((x - lower) / extent).clip(0, 1), frequencies)
                    ),
                    term_scale * (x - column.mean()),
                ]
                for x in (first, second)
            )
            covariance += first @ second.T
        t = np.sqrt(5 * squared_distance)
        return covariance + self.params["joint_variance"] * (1 + t + t**2 / 3) * np.exp(-t)

    def predict(self, y: Floats, X: pd.DataFrame, terms: Floats) -> Floats:
        """The posterior mean. For the identity matrix as `y` it is the hat matrix."""
        coefficients = self.coefficient_map @ y
        dual = cho_solve(self.factor, y - self.terms @ coefficients)
        return terms @ coefficients + self.compute_covariance(X, self.X) @ dual

    def compute_variances(self, X: pd.DataFrame, terms: Floats) -> Floats:
        """The posterior variance of the mean."""
        cross = self.compute_covariance(X, self.X)
        kriging = cho_solve(self.factor, cross.T).T
        remainder = terms - kriging @ self.terms
        explained = (kriging * cross).sum(axis=1)
        of_terms = (remainder @ self.coefficient_covariance * remainder).sum(axis=1)
        return self.compute_covariance(X, X).diagonal() - explained + of_terms
