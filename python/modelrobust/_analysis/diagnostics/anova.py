"""The sequential analysis of variance of a fit."""

import re
from typing import Any

import numpy as np
import pandas as pd
lazy from scipy.special import fdtrc

from modelrobust._analysis.diagnostics.diagnostic_messages import get_row_labels
from modelrobust._analysis.diagnostics.residuals import compute_diagnostics
from modelrobust._data.table import format_list
from modelrobust._formula.terms import get_formula
from modelrobust._inference.intervals import Inference
from modelrobust._inference.mean_variance import get_mean_variance_fit
from modelrobust._inference.sample import find_replicate_groups
from modelrobust._results.fit_result import FitResult
from modelrobust._types import Flags, Floats
from modelrobust._warnings import warn

RANK_TOLERANCE = 1e-9  # on the fraction of a term's norm outside the earlier terms
DEGREE_LABELS = {1: "linear", 2: "quadratic", 3: "cubic"}
RESERVED_LABELS = (
    *DEGREE_LABELS.values(),
    "interaction",
    "smooth",
    "residual",
    "lack_of_fit",
    "pure_error",
)


def compute_anova(fit: Any) -> pd.DataFrame:
    """Split the response's variation between the model's terms, the smooth and the residual.

    The sums of squares are sequential, and weighted by the sample weights. A robust fit's table
    leaves out the rows that `diagnostics` flags, with a warning.

    Parameters
    ----------
    fit : fitted estimator
        With a model that is linear in its parameters, and independent Gaussian errors.

    Returns
    -------
    DataFrame
        `df`, `sum_sq`, `mean_sq`, `f_value` and `pvalue`. The rows are each factor, `linear`,
        `interaction` and `quadratic`, or a formula's terms; `smooth`, if the estimator has one;
        `residual`; and with replicates its two parts, `lack_of_fit` and `pure_error`.
    """
    inference = get_mean_variance_fit(fit).inference
    fitted, sample = inference.fitted, inference.sample
    if not sample.has_model or fitted.spec.nonlinear:
        raise ValueError(
            "compute_anova needs a model that is linear in its parameters, such as "
            'model="quadratic" or a formula. lack_of_fit also tests a nonlinear one.'
        )
    if sample.family:
        raise ValueError(
            f"compute_anova needs a Gaussian response, not a {sample.family.name.lower()} one: use "
            "params_table and lack_of_fit."
        )
    if not sample.has_independent_errors:
        raise ValueError(
            "compute_anova assumes independent errors, and this fit has random effects or "
            "autocorrelation: use params_table, or fit the blocks as factors."
        )
    is_kept = _find_kept_rows(inference)
    columns = [column[is_kept] for column in sample.columns]
    response, weights = sample.response[is_kept], sample.weights[is_kept] * sample.weight_unit
    rows, df, total = _decompose_model(fitted, columns, response, weights)

    if sample.has_smooth:
        smooth_df = float(np.clip(inference.edf - sample.rank, 0, df)) if sample.mixing else 0
        gain = max(total - float(sample.residuals[is_kept] ** 2 @ weights), 0) if smooth_df else 0
        rows["smooth"], df, total = (smooth_df, gain), df - smooth_df, total - gain
    denominators = dict.fromkeys(rows, "residual")
    rows["residual"] = df, total
    pure_df, within = _compute_pure_error(fitted, columns, response, weights)
    if pure_df:
        rows["lack_of_fit"] = max(df - pure_df, 0), max(total - within, 0)
        rows["pure_error"], denominators["lack_of_fit"] = (pure_df, within), "pure_error"

    table = pd.DataFrame(rows.values(), pd.Index(rows, name="source"), ["df", "sum_sq"])
    table["mean_sq"] = table["sum_sq"] / table["df"].where(table["df"] > 0)
    errors = table.reindex(table.index.map(denominators)).set_axis(table.index)
    table["f_value"] = table["mean_sq"] / errors["mean_sq"]
    table["pvalue"] = fdtrc(table["df"], errors["df"], table["f_value"])
    return table


def _find_kept_rows(inference: Inference) -> Flags:
    """The used rows, without a robust fit's outliers."""
    fitted, sample = inference.fitted, inference.sample
    if fitted.spec.loss == "squared":
        return np.ones(sample.count, bool)
    is_outlier = compute_diagnostics(inference)["outlier"] & fitted.used
    if is_outlier.any():
        labels = get_row_labels(fitted, np.flatnonzero(is_outlier))
        warn(f"The analysis of variance leaves out the outliers in rows {format_list(labels)}.")
    return np.asarray(~is_outlier[sample.rows])


def _decompose_model(
    fitted: FitResult, columns: list[Floats], response: Floats, weights: Floats
) -> tuple[dict[str, tuple[float, float]], float, float]:
    """Each source's degrees of freedom and sum of squares, and then the residual's."""
    sources = _group_terms(fitted)
    constant = np.ones(len(response))
    matrix = np.array([*_build_terms(fitted, columns), constant, response]) * np.sqrt(weights)
    *terms, constant, remainder = np.linalg.qr(matrix.T, mode="r").T
    basis = np.empty((0, len(remainder)))

    def extend_basis(vectors: list[Floats]) -> tuple[float, float]:
        nonlocal basis, remainder
        count = len(basis)
        for vector in vectors:
            rest = vector - basis @ vector @ basis
            rest -= basis @ rest @ basis
            if (norm := np.linalg.norm(rest)) > RANK_TOLERANCE * np.linalg.norm(vector):
                basis = np.vstack([basis, rest / norm])
        effects = basis[count:] @ remainder
        remainder = remainder - effects @ basis[count:]
        return len(effects), float(effects @ effects)

    if not fitted.spec.powers[0].any():
        extend_basis([constant])
    elif blend := _find_mixture_sources(fitted, sources):
        extend_basis([constant])
        sources = {"linear": [k for label in blend for k in sources.pop(label)]} | sources
    rows = {label: extend_basis([terms[k] for k in each]) for label, each in sources.items()}
    return rows, len(response) - len(basis), float(remainder @ remainder)


def _compute_pure_error(
    fitted: FitResult, columns: list[Floats], response: Floats, weights: Floats
) -> tuple[int, float]:
    """The residual's degrees of freedom and sum of squares, once each setting has its own mean.

    As in rsm, runs in different blocks are replicates, after the model's terms for the blocks. A
    smooth may differ between levels, so with one the factors are part of the setting.
    """
    variables = fitted.design.variables
    numeric = [x for x, each in zip(columns, variables, strict=False) if not each.is_factor]
    is_pooled = numeric and not fitted.single.mixing
    groups = find_replicate_groups(numeric if is_pooled else columns[: len(variables)])
    totals = np.bincount(groups, weights)

    def remove_means(x: Floats) -> Floats:
        return np.asarray(
            np.sqrt(weights) * (x - (np.bincount(groups, weights * x) / totals)[groups])
        )

    terms = np.array([x / (np.abs(x).max() or 1) for x in _build_terms(fitted, columns)])
    left, sizes, _ = np.linalg.svd(np.array([*map(remove_means, terms)]).T, full_matrices=False)
    basis, errors = left[:, sizes > RANK_TOLERANCE * np.sqrt(totals.sum())], remove_means(response)
    errors -= basis @ (errors @ basis)
    return len(groups) - len(totals) - basis.shape[1], float(errors @ errors)


def _find_mixture_sources(fitted: FitResult, sources: dict[str, list[int]]) -> list[str]:
    """The first-order terms, if they sum to a constant: only their differences can be tested."""
    numeric = {each.name for each in fitted.design.variables if not each.is_factor}
    names = [label for label in sources if label.strip("`") in numeric]
    rows = np.array([fitted.values[name.strip("`")][fitted.used] for name in names]).T
    if len(names) < 2:
        return []
    sums = rows @ np.linalg.lstsq(rows, np.ones(len(rows)))[0]
    return names if np.allclose(sums, 1, rtol=0, atol=0.02) else []


def _build_terms(fitted: FitResult, columns: list[Floats]) -> list[Floats]:
    """The terms' values. One whose divisors precede it is centred, which keeps the spans."""
    centred = [column - column.mean() if np.ptp(column) else 0 * column for column in columns]
    spanned: set[tuple[int, ...]] = set()
    terms = []
    for powers in fitted.spec.powers:
        (used,) = powers.nonzero()
        divisors = (tuple(powers - (np.arange(len(powers)) == k)) for k in used)
        if is_centred := spanned.issuperset(divisors):
            spanned.add(tuple(powers))
        terms.append(term := np.ones(len(columns[0])))
        for k in used:
            term *= (centred if is_centred else columns)[k] ** powers[k]
    return terms


def _group_terms(fitted: FitResult) -> dict[str, list[int]]:
    """The indices of the terms of each source, in the table's order; without the intercept."""
    design, formula = fitted.design, get_formula(fitted.design.model)
    sources: dict[str, list[int]] = {}
    # A factor's columns are named by its text and a level in brackets.
    patterns = {
        ":".join(part.text for part in term): ":".join(
            re.escape(part.text) + r"(\[.*\])?" for part in term
        )
        for term in sorted(formula.terms if formula else (), key=len, reverse=True)
    }
    added_factors = []
    for index, (name, powers) in enumerate(zip(design.terms, fitted.spec.powers, strict=True)):
        if not powers.any():
            continue
        matches = (key for key, each in patterns.items() if re.fullmatch(each, name, re.DOTALL))
        label, column = next(matches, None), int(powers.argmax()) - len(design.variables)
        if label is None and column < 0:
            degree = int(powers.sum())
            is_product = degree == 2 and powers.max() == 1
            label = "interaction" if is_product else DEGREE_LABELS.get(degree, f"degree_{degree}")
        elif label is None:
            label = design.derived[column].list_variables()[0]
            added_factors.append(label := label + "_" * (label in RESERVED_LABELS))
        elif label in RESERVED_LABELS:
            label += "_"
        sources.setdefault(label, []).append(index)
    return dict(sorted(sources.items(), key=lambda item: item[0] not in added_factors))
