"""Is the user's model wrong?

The test never looks at the selected bandwidth, so selection cannot bias it. It spans the smooth
departures from the model by cosines, in bands from coarse to fine, each twice as large as the last.
Each band has an F test against all that the coarser bands leave. Under a right model with normal
errors these tests are exactly independent, so Fisher's rule combines them. A robust fit puts its
scores ψ(r) in place of the residuals. For another family these are score tests on the
working residuals of the model alone, and chi-squared tests if the dispersion is known.
Autocorrelation and random effects are whitened out first.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement, islice
from typing import Any

import numpy as np
lazy from scipy.special import chdtrc, fdtrc

from modelrobust._fitting.run import refit, run_core
from modelrobust._inference.intervals import Inference, get_inference
from modelrobust._inference.mean_variance import get_mean_variance_fit
from modelrobust._inference.sample import (
    Sample,
    find_replicate_groups,
    select_spread_indices,
)
from modelrobust._inference.whitening import compute_gram_matrix
from modelrobust._results.family import get_family
from modelrobust._results.fit_result import FitResult
from modelrobust._types import Floats, Integers

MAX_COSINES = 254  # seven bands: 2, 4, ..., 128
MIN_COSINES = 30
MIN_FAMILY_COSINES = 6
MAX_OPERATIONS = 2e9  # rows times squared cosines; beyond it the finest bands are omitted
RANK_TOLERANCE = 1e-10  # on a cosine's squared norm outside the earlier terms; see _compute_gains
Frequency = dict[int, int]  # half cycles along each variable that a cosine involves


@dataclass(frozen=True)
class PureError:
    """The classical F test of the least-squares model against the means of the replicates."""

    statistic: float
    pvalue: float
    df: tuple[int, int]


@dataclass(frozen=True)
class LackOfFit:
    """A small `pvalue` says that the model misses some smooth shape.

    Under a right model `statistic` is chi-squared on `df` degrees of freedom. `pure_error` is
    None unless some rows repeat the same settings, and the errors are independent.
    """

    statistic: float
    pvalue: float
    df: int
    pure_error: PureError | None


def lack_of_fit(fit: Any) -> LackOfFit:
    """Test a fit's model against the model plus a smooth of any width.

    Parameters
    ----------
    fit : estimator
        A fitted estimator that has a model.

    Returns
    -------
    LackOfFit
        The combined test, and the pure-error test if rows are replicated.
    """
    inference = get_mean_variance_fit(fit).inference
    if not inference.sample.has_model:
        raise ValueError("lack_of_fit tests a model, and this fit has none: use MRR or ORMRR.")
    if (result := compute_lack_of_fit(inference)) is None:
        raise ValueError(
            "The model leaves nothing to test: it needs at least two more rows, and one more "
            "distinct setting of a numeric variable, than it has terms."
        )
    return result


def compute_lack_of_fit(inference: Inference) -> LackOfFit | None:
    """The test of a fit that has a model; None if it leaves nothing to test."""
    sample = inference.sample
    variables, is_variance_known = inference.fitted.spec.smooth_columns, False
    if sample.family:
        if sample.count <= sample.rank:
            return None
        is_variance_known = inference.interval_df > inference.residual_df
        model_alone = _fit_model_alone(inference.fitted)
        inference = get_inference(model_alone)
        sample = inference.sample
        errors, weights = model_alone.fits.get_working_rows(model_alone.threads)
        scores = residuals = errors * np.sqrt(weights.mean() / model_alone.single.dispersion)
    else:
        scores, residuals = _compute_scores(sample)
    residual_df = sample.count - sample.rank
    max_cosines = MAX_COSINES
    while max_cosines > MIN_COSINES and sample.count * max_cosines**2 > MAX_OPERATIONS:
        max_cosines = max_cosines // 2 - 1
    max_cosines = min(
        max_cosines, residual_df if is_variance_known else 2 * residual_df // 3 or residual_df - 1
    )
    if sample.family:  # a score is about normal only if it sums many informative rows
        information = np.minimum(weights / sample.fitted.single.dispersion, 1).sum()
        max_cosines = min(max_cosines, max(MIN_FAMILY_COSINES, int(information / 2)))
    if max_cosines < 1:
        return None

    products = _compute_gram_matrix(inference, variables, max_cosines, scores, residuals)
    remainder = _project_out_model(products, sample.rank)
    pvalues = list(
        _generate_band_pvalues(
            remainder[:-1, :-1],
            np.diag(products)[-len(remainder) :],
            max_cosines,
            None if is_variance_known else residual_df,
        )
    )
    if not pvalues:
        return None
    statistic = abs(2 * float(np.log(np.maximum(pvalues, 1e-300)).sum()))
    df = 2 * len(pvalues)
    pure_error = _test_pure_error(
        sample, residuals, remainder[-1, -1], residual_df, is_variance_known
    )
    return LackOfFit(statistic, float(chdtrc(df, statistic)), df, pure_error)


def _fit_model_alone(fitted: FitResult) -> FitResult:
    """The same family's fit without the smooth, at the same dispersion."""
    if not fitted.smooth_names:
        return fitted
    spec = replace(
        fitted.spec,
        smooth_columns=(),
        smoother="local",
        shrinks_terms=False,
        bandwidth=None,
        span=None,
        monotone=(),
        family=get_family(fitted).name.lower(),
        dispersion=fitted.single.dispersion,
    )
    return refit(fitted, spec=spec)


def _compute_scores(sample: Sample) -> tuple[Floats, Floats]:
    """The robust scores and the residuals about the model's fixed terms, in a common unit."""
    if sample.has_independent_errors:
        residuals = sample.model_residuals
        scores = residuals * sample.model_weights
    else:
        # The robust weights concern only the errors: the levels' effects and the smooth stay whole.
        basis = sample.fitted.fits.compute_model_basis(sample.columns, sample.fitted.threads)
        departures = sample.fitted_values - basis @ np.linalg.lstsq(basis, sample.fitted_values)[0]
        residuals = departures + sample.residuals
        scores = departures + sample.residuals * sample.model_weights
    is_resolved = np.abs(residuals) > sample.resolution
    factors = is_resolved / (np.abs(residuals * np.sqrt(sample.weights)).max() or 1.0)
    return scores * factors, residuals * factors


def _generate_frequencies(levels: list[int]) -> Iterator[Frequency]:
    """Cosines from coarse to fine, but none too fine for a variable's number of levels."""
    varying = [k for k, count in enumerate(levels) if count > 1]
    for order in range(1, sum(levels) - len(levels) + 1):
        for axes in combinations_with_replacement(varying, order):
            frequency = Counter(axes)
            if all(cycles < levels[k] for k, cycles in frequency.items()):
                yield frequency


def _compute_gram_matrix(
    inference: Inference, smooth_columns: tuple[int, ...], max_cosines: int, *vectors: Floats
) -> Floats:
    """The Gram matrix of the model's terms, the cosines and the vectors, after whitening."""
    sample, fitted = inference.sample, inference.fitted
    grouping = {k for effect in fitted.spec.random_effects for k in effect}
    numeric = [
        k
        for k, each in enumerate(fitted.design.variables)
        if not each.is_factor and (k not in grouping or fitted.spec.powers[:, k].any())
    ]
    tested_columns = smooth_columns or tuple(numeric)
    variables = [sample.columns[k] for k in tested_columns]
    levels = [len(np.unique(x[select_spread_indices(len(x), 20_000)])) for x in variables]
    knots = [np.unique(np.quantile(x, np.linspace(0, 1, 9))) for x in variables]
    no_rows = [column[:0] for column in sample.columns]
    rank = fitted.fits.compute_model_basis(no_rows, 1).shape[1]
    frequencies = list(islice(_generate_frequencies(levels), max_cosines + rank))
    max_cycles = [
        max((frequency.get(k, 0) for frequency in frequencies), default=0)
        for k in range(len(variables))
    ]

    size = rank + len(frequencies) + len(vectors)

    def build_vectors(part: slice | Integers) -> Floats:
        # Octiles are evenly spaced in angle, so a skewed variable is resolved where it is dense.
        angles = [
            np.interp(x[part], at, np.linspace(0, np.pi, len(at)))
            for x, at in zip(variables, knots, strict=True)
        ]
        cosines = [
            np.polynomial.chebyshev.chebvander(np.cos(angle), cycles).T
            for angle, cycles in zip(angles, max_cycles, strict=True)
        ]
        terms = fitted.fits.compute_model_basis([column[part] for column in sample.columns], 1)
        block = np.ones((size, len(terms)))
        block[:rank] = terms.T
        for row, frequency in zip(block[rank:], frequencies, strict=False):
            for k, cycles in frequency.items():
                row *= cosines[k][cycles]
        block[-len(vectors) :] = [vector[part] for vector in vectors]
        return block

    phi = _estimate_autocorrelation(sample, tested_columns)
    return compute_gram_matrix(inference, phi, build_vectors, size)


def _estimate_autocorrelation(sample: Sample, smooth_columns: tuple[int, ...]) -> float:
    """φ with a smooth allowed. Without one, φ rises until it hides any lack of fit."""
    fitted = sample.fitted
    allows_smooth = sample.has_smooth and fitted.spec.mixing != 0
    if allows_smooth or not (sample.is_autocorrelated and smooth_columns):
        return fitted.single.autocorrelation
    spec = replace(
        fitted.spec,
        smooth_columns=smooth_columns,
        smoother="gp",
        bandwidth=None,
        span=None,
        mixing=None,
        passes=None,
        criterion="auto",
        autocorrelation="required",
    )
    state = run_core(
        spec, sample.columns, [sample.response], sample.weights, n_jobs=1, progress=False
    )
    return float(state.autocorrelation[0])


def _project_out_model(products: Floats, terms: int) -> Floats:
    """The Gram matrix of the other columns, once the first `terms` are regressed out."""
    across = products[:terms, terms:]
    explained: Floats = across.T @ np.linalg.solve(products[:terms, :terms], across)
    return products[terms:, terms:] - explained


def _compute_gains(products: Floats, norms: Floats, max_cosines: int) -> list[float]:
    """The scores' sum of squares that each cosine adds, by Cholesky elimination in order.

    A pivot is the squared norm of a combination of cosines, and its rounding error grows with the
    squared coefficients. A cosine whose pivot is not far above that error is omitted.
    """
    products, coefficients = products.copy(), np.eye(len(products))
    gains: list[float] = []
    for k in range(len(products) - 1):
        pivot, combination = products[k, k], coefficients[k, : k + 1]
        if len(gains) < max_cosines and pivot > RANK_TOLERANCE * (combination**2 @ norms[: k + 1]):
            column = products[k + 1 :, k] / np.sqrt(pivot)
            products[k + 1 :, k + 1 :] -= np.outer(column, column)
            coefficients[k + 1 :, : k + 1] -= np.outer(column / np.sqrt(pivot), combination)
            gains.append(column[-1] ** 2)
    return gains


def _generate_band_pvalues(
    products: Floats, norms: Floats, max_cosines: int, residual_df: int | None
) -> Iterator[float]:
    """`products` is the Gram matrix of the cosines and then the scores.

    `residual_df` is None if the scores are known to have variance 1.
    """
    gains, unexplained = _compute_gains(products, norms, max_cosines), max(products[-1, -1], 0.0)
    start = 0
    while start < len(gains):
        band = gains[start : 2 * start + 2]
        start += len(band)
        if residual_df is None:
            yield float(chdtrc(len(band), sum(band)))
            continue
        unexplained -= sum(band)
        ratio = sum(band) / len(band) / max(unexplained / (residual_df - start), 1e-200)
        yield float(fdtrc(len(band), residual_df - start, ratio))


def _test_pure_error(
    sample: Sample, residuals: Floats, total: float, residual_df: int, is_variance_known: bool
) -> PureError | None:
    """`total` is the weighted sum of squares of `residuals` about the least-squares model."""
    if not sample.has_independent_errors:
        return None
    groups = find_replicate_groups(sample.columns[: len(sample.fitted.design.variables)])
    within_df = sample.count - int(groups.max()) - 1
    between_df = int(residual_df - within_df)
    if within_df == 0 or between_df <= 0:
        return None
    weights = sample.working_weights
    means = np.bincount(groups, weights * residuals) / np.bincount(groups, weights)
    within = float(weights @ (residuals - means[groups]) ** 2)
    if is_variance_known:
        between = float(max(total - within, 0))
        return PureError(
            between / between_df, float(chdtrc(between_df, between)), (between_df, within_df)
        )
    ratio = float(max(total - within, 0) / between_df / max(within / within_df, 1e-200))
    return PureError(ratio, float(fdtrc(between_df, within_df, ratio)), (between_df, within_df))
