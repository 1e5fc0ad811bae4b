"""The error message for each status of a failed fit."""

from modelrobust._formula.encoder import FeatureEncoder
from modelrobust._results.arrays import FitStatus

_MESSAGES = {
    FitStatus.NO_ROWS: "No rows are usable: each has a missing value or a weight of zero.",
    FitStatus.INFINITE_RESPONSE: "y holds an infinity: correct it, or make it missing (NaN).",
    FitStatus.BAD_WEIGHT: "sample_weight holds a negative or infinite weight: use 0 or more.",
    FitStatus.EXTREME_RESPONSE: "The largest |y| is outside 1e-100 to 1e150: change its unit.",
    FitStatus.SPAN_TOO_SMALL: "The span holds fewer than two rows: widen it.",
    FitStatus.UNDEFINED_MODEL: "The model or its derivative is not finite in some row at the "
    "starting values: change start, or leave those rows out.",
    FitStatus.CORRELATED_FAMILY: "y is 0 or 1, and so binomial, but random_effects and "
    "autocorrelation need a Gaussian response: make the grouping column a factor, or pass "
    "family='gaussian'.",
    FitStatus.NOT_FINITE: "The arithmetic overflowed: change the units, or lower the degree.",
}
RESPONSE_RANGES = {
    "binomial": "proportions from 0 to 1, with the trials in sample_weight",
    "poisson": "counts or rates of 0 or more",
    "gamma": "values above 0",
}


def format_failure(design: FeatureEncoder, status: int, detail: int) -> str:
    """The cause of a failure, and its remedy."""
    if status == FitStatus.INFINITE_COLUMN:
        return design.format_infinity_message(detail)
    if status == FitStatus.RESPONSE_OUT_OF_RANGE:
        return f"y is outside the range of its family at position {detail} of the data."
    if status == FitStatus.NEGATIVE_DOSE:
        return (
            f"Column {design.names[detail]!r} has a negative value, but the model needs doses of 0 "
            "or more: pass the doses, not their logarithms."
        )
    if status == FitStatus.TOO_FEW_ROWS:
        subject = "1 sample (usable row) is" if detail == 1 else f"{detail} usable rows are"
        if not design.terms:
            return f"Too few rows: {subject} not enough to smooth."
        return (
            f"Too few rows: {subject} not enough for a model of {len(design.terms)} terms. "
            "Use more rows or a simpler model."
        )
    if status == FitStatus.TIED_TIMES:
        return (
            f"autocorrelation: column {design.names[detail]!r} has tied values within one series. "
            "Average the tied rows, or name the column that separates the series in random_effects."
        )
    if status == FitStatus.UNIDENTIFIED_EFFECT and detail < 0:
        return (
            "autocorrelation cannot be estimated: no two rows are in one series, that is, share "
            "the levels of all random_effects (or, at tied times, of all factors)."
        )
    if status == FitStatus.UNIDENTIFIED_EFFECT:
        return (
            f"The variance of random_effects[{detail}] cannot be estimated: it has one level, a "
            "level for each row, or only levels that the model or another entry has. Remove it."
        )
    return _MESSAGES[FitStatus(status)]
