"""The content of `summary()`."""

from itertools import compress

import numpy as np
lazy from scipy.special import stdtr

from modelrobust._analysis.diagnostics.coded_terms import build_coded_section
from modelrobust._analysis.diagnostics.diagnostic_messages import generate_cautions, get_row_labels
from modelrobust._analysis.diagnostics.error_structure import build_error_section
from modelrobust._analysis.diagnostics.lack_of_fit import LackOfFit, compute_lack_of_fit
from modelrobust._analysis.diagnostics.options import OPTIONS
from modelrobust._analysis.diagnostics.residuals import compute_diagnostics
from modelrobust._analysis.diagnostics.smooth_description import describe_smooth
from modelrobust._analysis.effects.description import describe_effects
from modelrobust._analysis.local_smoother import describe_settings
from modelrobust._analysis.report import Section, Summary, format_number, format_pvalue
from modelrobust._inference.distribution import ResponseDistribution
from modelrobust._inference.intervals import Inference, get_inference
from modelrobust._inference.mean_variance import LogVarianceModel, MeanVarianceFit
from modelrobust._inference.sample import Sample
from modelrobust._results.arrays import RowStatus
from modelrobust._results.selection import get_input_transform


def summarize(fit: MeanVarianceFit, title: str) -> Summary:
    inference = fit.inference
    sample, rows = inference.sample, compute_diagnostics(inference)
    test = compute_lack_of_fit(inference) if sample.has_model else None
    sections = [_build_overview(inference, title, fit.spread is None)]
    if sample.has_smooth:
        sentences = describe_smooth(inference, test), describe_settings(fit.mean)
        sections.append(Section("Smooth", sentences))
    effects = Section("Effects", *describe_effects(fit))
    sections.insert(1 if sample.is_model_shrunk else len(sections), effects)
    if sample.has_model:
        sections.append(Section("Lack of fit", _describe_test(sample, test)))
        sections.append(_build_coefficients(inference))
        sections += filter(None, [build_coded_section(fit)])
    if not sample.has_independent_errors:
        sections.append(build_error_section(inference))
    if fit.spread:
        sections.append(_build_variance(fit.spread))
    sections.append(_build_outliers(inference, rows))
    if cautions := tuple(generate_cautions(inference, rows["studentized"][sample.rows])):
        sections.append(Section("Cautions", cautions))
    return Summary(tuple(sections))


def _build_overview(inference: Inference, title: str, is_homoscedastic: bool) -> Section:
    fitted, sample = inference.fitted, inference.sample
    status = fitted.single.row_status
    reasons = {RowStatus.MISSING: "with missing values", RowStatus.ZERO_WEIGHT: "with weight 0"}
    counts = {reason: np.count_nonzero(status == code) for code, reason in reasons.items()}
    excluded = "".join(f"; {n:,} {reason} left out" for reason, n in counts.items() if n)
    low, high = inference.error_std.min(), inference.error_std.max()
    std = f"{low:.4g} to {high:.4g}, which the intervals follow" if low < high else f"{low:.4g}"
    error = f"Error standard deviation {std}." if is_homoscedastic else ""
    return Section(
        f"{title} of {fitted.response_name} on {', '.join(fitted.design.names)}",
        (
            f"{sample.count:,} rows{excluded}. Model: {_get_model_name(inference)}. "
            f"Loss: {fitted.spec.loss}.",
            f"Degrees of freedom: {inference.edf:,.1f} used, {inference.residual_df:,.1f} left.",
            _describe_family(inference)
            if sample.family
            else error + _describe_r_squared(inference),
        ),
    )


def _describe_family(inference: Inference) -> str:
    sample, dispersion = inference.sample, inference.fitted.single.dispersion
    family, weights = sample.family, sample.weights * sample.weight_unit
    mean = np.average(sample.response, weights=weights * sample.final_weights)
    deviances, null_deviances = (
        ResponseDistribution(
            family, family.clip_means(means), weights, np.ones(1)
        ).compute_deviances(sample.response)
        for means in (sample.fitted_values, np.full(1, mean))
    )
    source = "estimated" if inference.interval_df == inference.residual_df else "fixed"
    if source == "fixed" and inference.fitted.spec.dispersion is None:
        source = "the data show no more"
    text = (
        f"Family: {family.name.lower()}, {family.link_name} link. Dispersion {dispersion:.4g} "
        f"({source}). Deviance {deviances.sum():,.2f}."
    )
    if not (total := null_deviances @ sample.final_weights) > sample.resolution:
        return text
    suffix = "" if sample.fitted.spec.loss == "squared" else ", by the robust weights"
    return f"{text} Deviance explained {1 - deviances @ sample.final_weights / total:.1%}{suffix}."


def _describe_r_squared(inference: Inference) -> str:
    """R² about the weighted mean, or about 0 if the model cannot fit a constant."""
    sample = inference.sample
    weights = sample.weights * sample.final_weights
    is_centred = not sample.has_model or _spans_constant(sample)
    origin = np.average(sample.response, weights=weights) if is_centred else 0.0
    if not (total := (sample.response - origin) ** 2 @ weights) > 0:
        return ""
    suffix = "" if sample.fitted.spec.loss == "squared" else ", by the robust weights"
    r_squared = 1 - sample.residuals**2 @ weights / total
    text = f" {'' if is_centred else 'Uncentred '}R² {r_squared:.4f}{suffix}."
    if inference.residual_df > OPTIONS.min_residual_fraction:
        adjusted = 1 - (1 - r_squared) * (sample.count - is_centred) / inference.residual_df
        text += f" Adjusted R² {adjusted:.4f}."
    # Leave-one-out errors would omit the selection of a smooth, a shrinkage or a transform.
    is_selected = sample.mixing or sample.is_model_shrunk or get_input_transform(sample.fitted)
    if is_selected or not sample.has_independent_errors:
        return text
    if (fractions := 1 - inference.leverage).min() > OPTIONS.min_residual_fraction:
        predicted = 1 - (sample.residuals / fractions) ** 2 @ weights / total
        text += f" Predicted R² {predicted:.4f}{suffix}."
    return text


def _spans_constant(sample: Sample) -> bool:
    """True with an intercept, or with terms that combine to one, as in `0 + factor`."""
    if not sample.fitted.spec.powers[0].any():
        return True
    basis = sample.fitted.fits.compute_model_basis(sample.columns, sample.fitted.threads)
    constant = np.ones(sample.count)
    return bool(np.allclose(basis @ np.linalg.lstsq(basis, constant)[0], constant, rtol=1e-7))


def _get_model_name(inference: Inference) -> str:
    model = inference.fitted.design.model
    name = f"polynomial of degree {model}" if isinstance(model, int) else str(model or "none")
    return f"{name}, with shrunk terms" if inference.sample.is_model_shrunk else name


def _describe_test(sample: Sample, test: LackOfFit | None) -> tuple[str, ...]:
    if test is None:
        if all(variable.is_factor for variable in sample.fitted.design.variables):
            return ("Not tested: the test needs a numeric variable.",)
        return ("Not tested: too few rows, or distinct numeric values, remain beyond the model.",)
    outcome = "Significant" if test.pvalue < OPTIONS.significance_level else "Not significant"
    pvalue = format_pvalue(test.pvalue, "p = ")
    sentence = f"{outcome} against smooth departures from the model ({pvalue})."
    if sample.family or not (pure := test.pure_error):
        return (sentence,)
    return (
        sentence,
        f"Least squares against pure error: F = {pure.statistic:.3g} on {pure.df[0]:,} and "
        f"{pure.df[1]:,} degrees of freedom ({format_pvalue(pure.pvalue, 'p = ')}).",
    )


def _build_coefficients(inference: Inference) -> Section:
    fitted, sample = inference.fitted, inference.sample
    sentences: tuple[str, ...] = ()
    if sample.is_model_shrunk:
        if sample.rank > OPTIONS.max_listed_shrunk_terms:
            sentence = (
                f"params_table() has the {len(fitted.design.terms):,} coefficients. Their terms "
                "can be collinear, so judge a variable by its effect above."
            )
            return Section("Coefficients", (sentence,))
        sentences = (
            "Terms can be collinear, so a large p-value does not show that a variable has no "
            "effect.",
        )
    columns = inference.params_columns(0.95)
    formats = {"estimate": ".6g", "se": ".4g", "pvalue": "", "lower": ".5g", "upper": ".5g"}
    formats |= {"df": ".4g"} if "df" in columns else {}
    cells = [
        [format_number(x, spec) if spec else format_pvalue(x) for x in columns[key].tolist()]
        for key, spec in formats.items()
    ]
    if curve := fitted.spec.nonlinear:
        pvalues = list(formats).index("pvalue")
        cells[pvalues] = np.where(curve.is_fixed, "fixed", cells[pvalues]).tolist()
    header = ("term", "estimate", "std. error", "p-value", "95% lower", "95% upper", "df")
    body = zip(fitted.design.terms, *cells, strict=True)
    is_listed = ~fitted.single.aliased | bool(fitted.spec.nonlinear)
    table = (header[: len(formats) + 1], *compress(body, is_listed))
    return Section("Coefficients", sentences, table)


def _build_variance(variance: LogVarianceModel) -> Section:
    inference = get_inference(variance.fitted)
    sample = inference.sample
    std = np.exp((sample.fitted_values + variance.offset) / 2)
    smooth = f"plus a smooth (mixing {sample.mixing:.3g})" if sample.mixing else "with no smooth"
    return Section(
        "Spread",
        (
            f"The error's standard deviation runs from {std.min():.4g} to {std.max():.4g} over "
            f"the data. Model of the log variance: {_get_model_name(inference)}, {smooth}.",
        ),
        _build_coefficients(inference).table if sample.has_model else (),
    )


def _build_outliers(inference: Inference, rows: dict[str, np.ndarray]) -> Section:
    flagged = np.flatnonzero(rows["outlier"])
    rule = f"studentized residual beyond {OPTIONS.outlier_limit:g}, or more in a small sample"
    if not len(flagged):
        return Section("Outliers", (f"None: no {rule}.",))
    order = np.argsort(-np.abs(rows["studentized"][flagged]), kind="stable")
    worst, count = flagged[order[: OPTIONS.max_listed_outliers]], inference.sample.count
    rate = 2 * stdtr(max(inference.residual_df - 1, 1), -OPTIONS.outlier_limit)
    sentence = (
        f"{len(flagged):,} of {count:,} rows ({rule}); normal errors would give "
        f"about {count * min(rate, OPTIONS.outlier_probability):,.1f}."
    )
    if len(worst) < len(flagged):
        sentence += f" These are the worst {len(worst)}; diagnostics() has them all."
    columns = (
        get_row_labels(inference.fitted, worst),
        [f"{value:.6g}" for value in inference.fitted.single.response[worst]],
        [f"{value:.6g}" for value in rows["fitted"][worst]],
        [f"{value:.3g}" for value in rows["studentized"][worst]],
        [f"{value:.2f}" for value in rows["weight"][worst]],
    )
    header = ("row", inference.fitted.response_name, "fitted", "studentized", "weight")
    return Section("Outliers", (sentence,), (header, *zip(*columns, strict=True)))
