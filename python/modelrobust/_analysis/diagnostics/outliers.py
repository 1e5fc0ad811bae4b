"""Outliers, judged by the error of predicting each row from the others."""

from collections.abc import Callable
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np
lazy from scipy.special import fdtrc, stdtrit

from modelrobust._analysis.diagnostics.options import OPTIONS
from modelrobust._inference.intervals import Inference
from modelrobust._inference.sample import find_replicate_groups
from modelrobust._results.selection import get_input_transform
from modelrobust._types import Flags, Floats, Integers

# From the rows that may be used to predict, to each row's error over its standard deviation at an
# error variance of 1, and the sum of squares and degrees of freedom that remain without that row.
type Deletion = Callable[[Flags], tuple[Floats, Floats, Floats]]


class OutlierTest:
    """Each used row's `studentized` leave-one-out error, and whether it `is_outlier`.

    Under least squares this is the externally studentized residual. A robust fit also keeps its
    clear outliers out of the other rows' predictions and scale, so that none masks another.
    """

    def __init__(self, inference: Inference) -> None:
        self.inference, self.sample = inference, inference.sample
        sample, relative_std = self.sample, inference.error_std / (inference.scale or np.inf)
        self.roots = np.sqrt(sample.weights) / np.where(relative_std > 0, relative_std, 1)
        # With the smooth's bias as in a Bayesian interval, a residual's variance is 1 - H_ii.
        fractions = np.maximum(inference.residual_variance_fraction, 1 - inference.leverage)
        self.errors = _divide_by_root(self.roots * sample.residuals, fractions)
        is_refitted = (
            sample.mixing == 0
            and sample.has_independent_errors
            and not get_input_transform(sample.fitted)
            # Unshrunk, the quadratic terms would excuse any error at a remote row.
            and (not sample.is_model_shrunk or self._is_design)
            and 2 * (sample.count - sample.rank) > inference.residual_df  # false if shrunk far
            and sample.count * sample.rank**2 <= OPTIONS.max_refit_operations
        )
        self._delete: Deletion = self._refit_model if is_refitted else self._keep_fit

        is_clean = ~self._find_candidates()
        while True:
            self.studentized, df, self.std = self._studentize(is_clean)
            limits = _compute_limits(df, OPTIONS.exclusion_probability)
            if not (readmitted := ~is_clean & ~(np.abs(self.studentized) > limits)).any():
                break
            is_clean |= readmitted
        self.limits = _compute_limits(df, OPTIONS.outlier_probability)
        self.is_outlier: Flags = np.abs(self.studentized) > self.limits
        if self._groups is not None and self._groups.max() + 1 < sample.count:
            self.is_outlier &= self._find_attributable(is_clean, df)

    @cached_property
    def _groups(self) -> Integers | None:
        """Each row's setting in a small design; None for other data."""
        sample = self.sample
        groups = find_replicate_groups(sample.columns[: len(sample.fitted.design.variables)])
        return groups if groups.max() < OPTIONS.max_design_points else None

    @cached_property
    def _is_design(self) -> bool:
        """Whether the settings are few, with about two rows or more per level of each variable."""
        sample = self.sample
        return self._groups is not None and all(
            2 * len(np.unique(sample.columns[k])) <= sample.count + 1
            for k in sample.fitted.spec.screened_columns
        )

    @cached_property
    def _basis(self) -> Floats:
        """The weighted terms of the model and, in a small design, those that it clearly omits."""
        sample, fitted = self.sample, self.sample.fitted
        basis = self.roots[:, None] * fitted.fits.compute_model_basis(
            sample.columns, fitted.threads
        )
        numeric = [sample.columns[k] for k in fitted.spec.screened_columns]
        if not self._is_design or not 0 < len(numeric) <= OPTIONS.max_term_variables:
            return basis
        scaled = [np.ones(sample.count), *((x - x.mean()) / (np.ptp(x) or 1) for x in numeric)]
        cubics = [a * b * c for a, b, c in combinations_with_replacement(scaled, 3)]
        return _add_omitted_terms(basis, (self.roots * cubics).T, self.roots * sample.residuals)

    def _find_candidates(self) -> Flags:
        """The rows that a robust fit rejects, but no more than the distinct settings can spare."""
        sample, sizes = self.sample, np.abs(self.errors)
        candidates = sizes > OPTIONS.outlier_limit * max(self.inference.scale, sample.resolution)
        if sample.fitted.spec.loss == "squared":
            return np.zeros_like(candidates)
        spare_count = sample.count - sample.rank
        if (groups := self._groups) is not None:
            counts = np.bincount(groups)
            is_minority = 2 * np.bincount(groups, candidates) <= counts
            candidates &= (is_minority | (counts == 1))[groups]
            if (counts == 1)[groups[candidates]].any():
                spare_count = len(counts) - sample.rank
        rows = np.flatnonzero(candidates)
        max_count = max(spare_count - OPTIONS.min_spare_rows, 0) // 2
        candidates[rows[np.argsort(-sizes[rows], kind="stable")[max_count:]]] = False
        return candidates

    def _studentize(self, is_clean: Flags) -> tuple[Floats, Floats, Floats]:
        errors, self._sums, df = self._delete(is_clean)
        self._deleted_errors = errors
        variances = np.where(df > 0.5, np.maximum(self._sums, 0) / np.maximum(df, 0.5), np.inf)
        # With exact data, errors far below a robust fit's scale are those of its solver.
        is_robust = self.sample.fitted.spec.loss != "squared"
        floor = max(
            self.sample.resolution, is_robust * OPTIONS.min_scale_ratio * self.inference.scale
        )
        std = np.maximum(np.sqrt(variances), floor)
        return errors / std, df, std

    def _keep_fit(self, is_clean: Flags) -> tuple[Floats, Floats, Floats]:
        squares, count = self.errors**2 * is_clean, np.count_nonzero(is_clean)
        # The errors share the model's terms in full, and the smooth's in part.
        df = count - (self.sample.rank + self.inference.edf) / 2 - is_clean
        return self.errors, (squares.sum() - squares) / np.maximum(count - is_clean, 1) * df, df

    def _refit_model(self, is_clean: Flags) -> tuple[Floats, Floats, Floats]:
        """Exact deletion from the least-squares fit of the model to the clean rows."""
        basis = self._basis
        eigenvalues, vectors = np.linalg.eigh(basis[is_clean].T @ basis[is_clean])
        # A row that alone determines a term gets a huge leverage, and is readmitted.
        basis = (
            basis @ vectors / np.sqrt(np.maximum(eigenvalues, 1e-14 * eigenvalues.max(initial=0)))
        )
        residuals = self.roots * self.sample.residuals
        residuals -= basis @ (residuals[is_clean] @ basis[is_clean])
        leverage = np.einsum("ij,ij->i", basis, basis)
        errors = _divide_by_root(residuals, 1 + np.where(is_clean, -leverage, leverage))
        sums = residuals[is_clean] @ residuals[is_clean] - errors**2 * is_clean
        return errors, sums, np.count_nonzero(is_clean) - basis.shape[1] - 1.0 * is_clean

    def _find_attributable(self, is_clean: Flags, df: Floats) -> Flags:
        """Whether a row's error is its own, rather than a lack of fit of the model.

        A replicated row must differ from its replicates. Any other must stand out from the lack of
        fit that remains without it, which the replicates' small pure error would dilute.
        """
        groups, weights, y = self._groups, self.roots**2, self.sample.residuals
        assert groups is not None
        kept = weights * is_clean
        totals, sums = np.bincount(groups, kept)[groups], np.bincount(groups, kept * y)[groups]
        is_replicated = np.bincount(groups, is_clean)[groups] > is_clean
        others = np.where(is_replicated, totals - kept, 1)
        differences = (y - (sums - kept * y) / others) / np.sqrt(1 / weights + 1 / others)
        # Identical rows are copies, which say nothing about each other.
        is_copy = np.abs(differences) <= self.sample.resolution
        is_distinct = is_copy | (np.abs(differences) > OPTIONS.replicate_limit * self.std)

        pure_sum = kept @ (y - sums / np.maximum(totals, 1e-300)) ** 2
        misfit_df = df - np.count_nonzero(is_clean) + len(np.unique(groups[is_clean]))
        misfit_variance = (self._sums - pure_sum) / np.maximum(misfit_df, 0.5)
        stands_out = self._deleted_errors**2 > OPTIONS.outlier_limit**2 * misfit_variance
        return np.asarray(np.where(is_replicated, is_distinct, stands_out & (misfit_df > 1.5)))


def _add_omitted_terms(basis: Floats, candidates: Floats, residuals: Floats) -> Floats:
    """Append each significant candidate that explains more than the deletion of any one row."""
    norms = np.square(candidates).sum(axis=0)
    basis = np.linalg.qr(basis)[0]
    for _ in range(OPTIONS.max_omitted_terms):
        residuals = residuals - basis @ (residuals @ basis)
        candidates = candidates - basis @ (basis.T @ candidates)
        squares, df = np.square(candidates).sum(axis=0), len(basis) - basis.shape[1] - 1
        is_new = squares > OPTIONS.min_residual_fraction * norms
        gains = (residuals @ candidates) ** 2 / np.where(is_new, squares, np.inf)
        row_gains = _divide_by_root(residuals, 1 - np.square(basis).sum(axis=1)) ** 2
        if df < 1 or gains.max() <= row_gains.max() * (1 + 1e-6):
            break
        ratio = gains.max() * df / max(residuals @ residuals - gains.max(), 1e-12 * gains.max())
        if fdtrc(1, df, ratio) * np.count_nonzero(is_new) > OPTIONS.significance_level:
            break
        best = gains.argmax()
        basis = np.column_stack([basis, candidates[:, best] / np.sqrt(squares[best])])
    return basis


def _divide_by_root(residuals: Floats, fractions: Floats) -> Floats:
    """0 for an interpolated row."""
    roots = np.sqrt(np.maximum(fractions, OPTIONS.min_residual_fraction))
    return np.where(fractions > OPTIONS.min_residual_fraction, residuals / roots, 0.0)


def _compute_limits(df: Floats, probability: float) -> Floats:
    """The two-sided t quantile, but at least the outlier limit. `df` has at most two values."""
    extremes = np.maximum([df.min(), df.max()], 0.5)
    low, high = np.maximum(stdtrit(extremes, 1 - probability / 2), OPTIONS.outlier_limit)
    return np.asarray(np.where(df == df.min(), low, high))
