"""The quantile of a band that covers the mean at many points at once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
lazy from scipy.special import fdtri, stdtrit

from modelrobust._inference.sample import Sample
from modelrobust._types import Floats


@dataclass(frozen=True)
class SimultaneousOptions:
    draw_count: int = 10_000  # the simulated coverage has a standard error of 0.2% at 95%
    block_draws: int = 500
    min_tail_draws: int = 100  # a level with fewer draws beyond it uses the bounds
    max_hat_rows: int = 1000  # training rows, for dense rows of H
    max_loadings: int = 500_000  # points times independent errors, for a simulation


OPTIONS = SimultaneousOptions()


def compute_simultaneous_quantile(
    sample: Sample, columns: Sequence[Floats], sampling_fractions: Floats, level: float, df: float
) -> float:
    """The `level` quantile of the largest |t| over the points, on `df` degrees of freedom.

    `sampling_fractions` are the points' sampling variances over their total variances. The quantile
    is simulated, or in large problems bounded by Šidák's inequality and Scheffé's.
    """
    _, first = np.unique(np.array(columns), axis=1, return_index=True)
    columns, fractions = [column[first] for column in columns], sampling_fractions[first]
    fitted, pointwise = sample.fitted, float(stdtrit(df, (1 + level) / 2))
    bound = float(stdtrit(df, (1 + level ** (1 / len(first))) / 2))
    is_model_alone = sample.mixing == 0 and sample.has_independent_errors
    if is_model_alone:
        bound = min(bound, float(np.sqrt(sample.rank * fdtri(sample.rank, df, level))))
    width = sample.rank if is_model_alone else sample.count
    if (
        len(first) * width > OPTIONS.max_loadings
        or width > OPTIONS.max_hat_rows
        or (1 - level) * OPTIONS.draw_count < OPTIONS.min_tail_draws - 0.5
        or not sample.has_independent_errors
    ):
        return bound
    if is_model_alone:
        loadings = fitted.fits.compute_model_basis(columns, fitted.threads)
    else:
        loadings = fitted.fits.compute_hat_rows(columns, fitted.threads) / np.sqrt(
            sample.working_weights
        )
    maxima = _simulate_maxima(loadings, np.minimum(fractions, 1), df)
    return float(np.clip(np.quantile(maxima, level), pointwise, max(bound, pointwise)))


def _simulate_maxima(loadings: Floats, fractions: Floats, df: float) -> Floats:
    """Draws of max |t|. Sampling errors are correlated through `loadings`, and biases are not."""
    rng, norms = np.random.default_rng(0), np.linalg.norm(loadings, axis=1)
    loadings = (loadings * (np.sqrt(fractions) / (norms + 1e-300))[:, None]).astype(np.float32)
    bias_stds = np.sqrt(1 - fractions, dtype=np.float32)[:, None]
    maxima = []
    for _ in range(OPTIONS.draw_count // OPTIONS.block_draws):
        shape = loadings.shape[1], OPTIONS.block_draws
        errors = loadings @ rng.standard_normal(shape, np.float32)
        if bias_stds.any():
            errors += bias_stds * rng.standard_normal(errors.shape, np.float32)
        maxima.append(np.abs(errors).max(axis=0))
    scales: Floats = np.sqrt(rng.chisquare(df, OPTIONS.draw_count) / df)
    return np.asarray(np.concatenate(maxima) / scales)
