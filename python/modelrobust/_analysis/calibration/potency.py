"""Relative potency, and a Wald test that the curves are parallel in log dose."""

from typing import Any

import numpy as np
import pandas as pd
lazy from scipy.special import fdtrc, stdtrit

from modelrobust._analysis.calibration.curves import list_dose_curves
from modelrobust._analysis.calibration.dose_response import (
    ANCHOR_COUNT,
    FAR,
    ZERO,
    DoseResponse,
    DoseStatus,
    EffectiveDoses,
    format_statuses,
)
from modelrobust._data.table import format_list
from modelrobust._specification.settings import check_level
from modelrobust._types import Floats, Integers

# A difference whose variance is below this fraction of its two terms' variances is 0 by the
# model's construction, as that of a shared parameter is.
MIN_VARIANCE_FRACTION = 1e-6


def estimate_relative_potency(
    fit: Any, reference: Any, level: float = 0.95, *, variable: Any = None, fixed: Any = None
) -> pd.DataFrame:
    """Estimate each curve's ED50 over that of the reference curve.

    Parameters
    ----------
    fit : fitted estimator or ManyFits
    reference : level or key
        A level of one of the fit's factors, which is compared within each fit; or the key of one
        fit of a `ManyFits`.
    level, variable, fixed
        As in `estimate_effective_dose`.

    Returns
    -------
    pandas.DataFrame
        A row per curve, indexed by key and level. `estimate` is below 1 for a curve that needs a
        smaller dose than the reference; `lower` and `upper` bound it. `parallelism_pvalue` tests
        that the two curves have the same zero-dose response, asymptote and ED75 / ED25, and is NaN
        if the model makes them so. `status` is the more severe of the two ED50s' statuses,
        or "not parallel" if that p-value is below `1 - level`: the ratio then depends on the
        response level.
    """
    check_level(level)
    curves, index = list_dose_curves(fit, variable, fixed)
    if index is None:
        raise ValueError(
            "Relative potency needs several curves: fit a model with a factor, as by= gives, "
            "or use fit_many."
        )
    references, response = _find_references(index, reference), DoseResponse(curves)
    has_reference, own = references >= 0, response.ids
    references = np.where(has_reference, references, own)
    doses = [response.estimate_doses(fraction, level) for fraction in (0.25, 0.5, 0.75)]
    points, features, gradients = _linearize_features(response, doses)

    # Each block has a curve's points, and then its reference's.
    ids = np.repeat(np.column_stack([own, references]), points.shape[1], axis=1)
    covariance = response.compute_covariance(np.hstack([points, points[references]]), ids)
    zeros = np.zeros_like(gradients)
    terms = np.block([gradients, zeros]), np.block([zeros, gradients[references]])
    with np.errstate(all="ignore"):
        own_variance, reference_variance, variance = (
            each @ covariance @ each.mT for each in (*terms, terms[0] - terms[1])
        )
        # Welch and Satterthwaite's degrees of freedom, between separate fits.
        a, b = own_variance[:, 0, 0], reference_variance[:, 0, 0]
        welch_df = (a + b) ** 2 / (a**2 / response.df + b**2 / response.df[references])
        df = np.where(curves.fits == curves.fits[references], response.df, welch_df)
        margin = stdtrit(df, (1 + level) / 2) * np.sqrt(np.maximum(variance[:, 0, 0], 0))
        status = np.maximum(doses[1].status, doses[1].status[references])
        status[~has_reference] = DoseStatus.FAILED
        is_unbounded = np.isnan(margin) | (status >= DoseStatus.IMPRECISE)
        errors = doses[1].interpolation_error
        margin = np.sqrt(margin**2 + errors**2 + errors[references] ** 2)
        factor = np.exp(np.where(is_unbounded, np.inf, margin))
        factor[references == own] = 1
        differences = features - features[references]
        estimate = np.where(has_reference, np.exp(differences[:, 0]), np.nan)
        scales = np.sqrt(np.diagonal(own_variance + reference_variance, axis1=1, axis2=2))
    pvalue = _compute_wald_pvalues(differences[:, 1:], variance[:, 1:, 1:], scales[:, 1:], df)
    pvalue = np.where(is_unbounded, np.nan, pvalue)
    is_flat = status == DoseStatus.FLAT
    columns = {
        "estimate": estimate,
        "lower": np.where(is_flat, 0, estimate / factor),
        "upper": np.where(is_flat, np.inf, estimate * factor),
        "parallelism_pvalue": pvalue,
        "status": np.where(pvalue < 1 - level, "not parallel", format_statuses(status)),
    }
    return pd.DataFrame(columns, index=index)


def _find_references(index: pd.Index, reference: Any) -> Integers:
    """For each label, the position of the one that has `reference` instead; -1 if there is none.

    `reference` replaces the last level of the index that has it. A tuple is a whole label.
    """
    if isinstance(reference, tuple) and reference in index.tolist():
        return np.full(len(index), index.tolist().index(reference))
    labels = [index.get_level_values(k) for k in range(index.nlevels)]
    for k in reversed(range(index.nlevels)):
        if pd.api.types.is_scalar(reference) and reference in labels[k]:
            replaced = [*labels[:k], pd.Index([reference] * len(index)), *labels[k + 1 :]]
            positions = pd.MultiIndex.from_arrays(labels).get_indexer(
                pd.MultiIndex.from_arrays(replaced)
            )
            return np.asarray(positions, np.int64)
    raise ValueError(
        f"reference must be one of {format_list(labels[-1].unique().tolist())}, not {reference!r}."
    )


def _linearize_features(
    response: DoseResponse, doses: list[EffectiveDoses]
) -> tuple[Floats, Floats, Floats]:
    """Each curve's 7 doses, its 4 features, and their gradients (4, 7) in the responses there.

    The features are log ED50, log(ED75 / ED25), the zero-dose response and the asymptote.
    """
    points = np.column_stack([response.anchors, *(each.estimate for each in doses)])
    log_gradients = np.zeros((len(doses), *points.shape))
    for k, each in enumerate(doses):
        log_gradients[k][:, [*range(ANCHOR_COUNT), ANCHOR_COUNT + k]] = each.gradient
    unit = np.broadcast_to(np.eye(points.shape[1])[:, None], (points.shape[1], *points.shape))
    with np.errstate(all="ignore"):
        low, middle, high = np.log(points[:, ANCHOR_COUNT:]).T
        gradients = [log_gradients[1], log_gradients[2] - log_gradients[0], unit[ZERO], unit[FAR]]
        features = np.column_stack([middle, high - low, response.responses[:, [ZERO, FAR]]])
    return points, features, np.stack(gradients, axis=1)


def _compute_wald_pvalues(
    differences: Floats, covariance: Floats, scales: Floats, df: Floats
) -> Floats:
    """F tests that the differences are 0, in the directions in which the model lets them vary."""
    is_known = np.isfinite(covariance).all(axis=(1, 2)) & np.isfinite(differences).all(axis=1)
    scales = np.where(scales > 0, scales, np.inf)
    with np.errstate(all="ignore"):
        scaled = covariance / scales[..., None] / scales[:, None]
        variances, axes = np.linalg.eigh(np.where(is_known[:, None, None], scaled, 0))
        is_free = variances > MIN_VARIANCE_FRACTION
        squares = np.vecmat(differences / scales, axes) ** 2 / variances
        rank = is_free.sum(axis=1)
        return np.asarray(fdtrc(rank, df, np.sum(squares, axis=1, where=is_free) / rank))
