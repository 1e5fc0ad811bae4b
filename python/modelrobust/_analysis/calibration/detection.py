"""The decision, detection and quantification limits of a calibration curve."""

from typing import Any

import numpy as np
import pandas as pd
lazy from scipy.special import stdtrit

from modelrobust._analysis.calibration.bands import TabulatedBands
from modelrobust._analysis.calibration.curves import list_dose_curves
from modelrobust._analysis.calibration.fit_set import check_positive_below
from modelrobust._analysis.calibration.reading_variance import ReadingVariance
from modelrobust._analysis.calibration.roots import OPTIONS
from modelrobust._analysis.calibration.tested_doses import TestedDoses
from modelrobust._inference.distribution import ResponseDistribution
from modelrobust._results.family import Family
from modelrobust._types import Flags, Floats

LIMITS = ("decision", "detection", "quantification")


def estimate_detection_limits(
    fit: Any,
    *,
    error_rate: float = 0.05,
    max_cv: float = 0.1,
    replicates: int = 1,
    variable: Any = None,
    fixed: Any = None,
) -> pd.DataFrame:
    """Estimate the smallest doses that a calibration can tell from a blank, detect and quantify.

    Parameters
    ----------
    fit : fitted estimator or ManyFits
    error_rate : float, default 0.05
        The rate of false positives at the decision limit, and of false negatives at the detection
        limit.
    max_cv : float, default 0.1
        The coefficient of variation of a back-calculated dose at the quantification limit.
    replicates : int, default 1
        The number of observations that a reading is the mean of.
    variable, fixed
        As in `estimate_effective_dose`.

    Returns
    -------
    pandas.DataFrame
        A row per curve and limit, indexed by key, level and `limit`: "decision", "detection" or
        "quantification". `estimate` is the dose, `response` the fit there, and `definition` states
        what the limit means. `status` is "ok", "extrapolated" (below the smallest tested dose),
        "not reached" (up to the largest dose) or "failed".
    """
    check_positive_below("error_rate", error_rate, 0.5)
    check_positive_below("max_cv", max_cv)
    check_positive_below("replicates", replicates, np.inf)
    curves, index = list_dose_curves(fit, variable, fixed)
    fit_set, level = curves.fit_set, 1 - 2 * error_rate
    variance = ReadingVariance(fit_set, curves.name)
    doses, is_failed = np.full((len(curves), len(LIMITS)), np.nan), np.ones(len(curves), bool)
    bounds = 0.0, fit_set.fitted.state.upper[:, curves.column]
    for batch, nodes in curves.generate_grids(OPTIONS.min_cells, bounds):
        bands = TabulatedBands(curves, batch, nodes, level)
        if np.isnan(bands.mean[:, bands.inner.start]).all():
            raise ValueError(
                f"The model is undefined at {curves.name} = 0, so it has no blank: use a model "
                "such as mr.models.LogLogistic4, or input_transform."
            )
        ratios = variance.compute_ratios(*curves.get_values(bands.x, batch[:, None]))
        ratios = ratios.reshape(bands.x.shape) / replicates
        quantiles = stdtrit(fit_set.residual_df[curves.fits[batch]], 1 - error_rate)
        weights = variance.mean_weights[curves.fits[batch], None] / ratios
        doses[batch] = _find_limits(bands, ratios, weights, error_rate, max_cv * quantiles)
        is_failed[batch] = False

    conditions = {
        "failed": is_failed[:, None],
        "not reached": np.isnan(doses),
        "extrapolated": doses < TestedDoses(curves).lowest[:, None],
    }
    status = np.select(list(conditions.values()), list(conditions), "ok")
    definitions = [
        f"{100 * error_rate:g}% of blanks read beyond it",
        f"{100 * (1 - error_rate):g}% of readings pass the decision limit",
        f"smallest dose read back with a CV of {100 * max_cv:g}%",
    ]
    frame = pd.DataFrame(
        {
            "limit": np.tile(LIMITS, len(curves)),
            "estimate": doses.ravel(),
            "response": curves.predict(doses, np.arange(len(curves))[:, None]).ravel(),
            "status": status.ravel(),
            "definition": np.tile(definitions, len(curves)),
        },
        index=None if index is None else index.repeat(len(LIMITS)),
    )
    return frame.set_index("limit", append=index is not None)


def _find_limits(
    bands: TabulatedBands,
    ratios: Floats,
    weights: Floats,
    error_rate: float,
    max_relative_margins: Floats,
) -> Floats:
    """The three limits of each curve.

    `ratios` and `weights` are a reading's relative variance and its total weight at each node.
    """
    x, mean = bands.x[:, bands.inner], bands.mean[:, bands.inner]
    rows, nodes = np.arange(len(x))[:, None], np.arange(bands.x.shape[1])[bands.inner]
    sign = np.where(mean[:, -1:] < mean[:, :1], -1, 1)
    is_rising, signal = (sign > 0).astype(np.int64), sign * (mean - mean[:, :1])
    away, back = (
        bands.get_margins(side, rows, nodes, ratios[:, bands.inner])
        for side in (is_rising, 1 - is_rising)
    )
    # To first order a back-calculated dose has the relative margin (the reading's) / (x f'(x)).
    slopes = np.gradient(signal, axis=1) / np.gradient(x, axis=1)
    precision = max_relative_margins[:, None] * x * slopes - (away + back) / 2
    excesses = np.array([signal - away[:, :1], signal - back - away[:, :1], precision])
    state, fits = bands.curves.fit_set.fitted.state, bands.curves.fits[bands.curve_ids]
    for family in (Family.BINOMIAL, Family.POISSON):
        if (selected := state.family[fits] == family).any():
            tables = np.broadcast_arrays(
                bands.mean, weights, state.dispersion[fits, None], bands.se
            )
            excesses[:2, selected] = _compute_count_excesses(
                family, np.array(tables)[:, selected, bands.inner], sign[selected] > 0, error_rate
            )
    limits = np.column_stack([_find_first_crossing(x, excess) for excess in excesses])
    return np.maximum.accumulate(limits, axis=1)


def _compute_count_excesses(
    family: Family, tables: Floats, is_rising: Flags, error_rate: float
) -> Floats:
    """Two tables that turn positive at the decision limit and at the detection limit.

    They use the counts' own distribution, since a blank has too few events for a normal one.
    `tables` holds the means, weights, dispersions and standard errors, each (curves, nodes).
    """

    def build_distribution(columns: Floats) -> ResponseDistribution:
        means, weights, dispersions, se = columns.reshape(4, -1)
        distribution = ResponseDistribution.build(family, means, weights, dispersions)
        return distribution.add_mean_variance(se**2)

    means, blanks = tables[0], build_distribution(tables[..., 0])
    low, high = (blanks.compute_quantiles(p)[:, None] for p in (error_rate, 1 - error_rate))
    critical = np.broadcast_to(np.where(is_rising, high, low), means.shape)
    probabilities = build_distribution(tables).compute_probability_range(critical.ravel())
    below, up_to = np.reshape(probabilities, (2, *means.shape))
    distance = np.where(is_rising, 1, -1) * (means - critical)
    distance -= np.maximum(distance[:, :1], 0)  # the blank's mean may exceed its own quantile
    return np.array([distance, error_rate - np.where(is_rising, up_to, 1 - below)])


def _find_first_crossing(x: Floats, excess: Floats) -> Floats:
    """The first x of each row at which `excess`, linear between nodes, is positive; or NaN."""
    rows, right = np.arange(len(x)), np.argmax(excess[:, 1:] > 0, axis=1) + 1
    (a, b), (f_a, f_b) = (table[rows, [right - 1, right]] for table in (x, excess))
    with np.errstate(all="ignore"):
        return np.asarray(np.where(f_b > 0, b - f_b * (b - a) / (f_b - f_a), np.nan))
