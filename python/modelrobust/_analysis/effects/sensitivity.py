"""Which variables a fit, or its smooth, depends on."""

from collections.abc import Callable, Sequence

import numpy as np
lazy from scipy.special import fdtrc

from modelrobust._data.variable import NEW_LEVEL
from modelrobust._inference.mean_variance import Values, evaluate
from modelrobust._inference.sample import Sample, evaluate_model, select_spread_indices
from modelrobust._types import Floats


def compute_smooth_fractions(
    sample: Sample, significance_level: float, max_rows: int = 4000
) -> dict[str, float]:
    """The fraction of the smooth's variance that each variable explains alone, in descending order.

    It is the adjusted R² of the smooth's means in the variable's quantile bins, where significant.
    Only training rows are evaluated: away from them, the model and the smooth of correlated
    variables can both be large and cancel.
    """
    fitted, rows = sample.fitted, select_spread_indices(sample.count, max_rows)
    values = {
        each.name: np.full(len(rows), NEW_LEVEL) if each.is_random else column[rows]
        for each, column in zip(fitted.design.variables, sample.columns, strict=False)
    }
    link = sample.family.apply_link
    model = evaluate_model(fitted, fitted.design.encode_values(values))
    smooth = link(evaluate(fitted, values)[0]) - link(model)
    if not smooth.std() > sample.resolution:
        return {}
    smooth, fractions = (smooth - smooth.mean()) / smooth.std(), {}
    max_bins = int(min(2 * len(rows) ** 0.5, len(rows) / 2))
    for name in fitted.smooth_names:
        distinct, bins = np.unique(x := values[name], return_inverse=True)
        if len(distinct) > max_bins:
            quantiles = np.sort(x).searchsorted(x) * max_bins // len(x)
            bins = np.unique(quantiles, return_inverse=True)[1]
        counts = np.bincount(bins)
        explained = (np.bincount(bins, smooth) ** 2 / counts).sum() / len(rows)
        between_df, within_df = max(len(counts) - 1, 1), len(rows) - len(counts)
        ratio = explained * within_df / (between_df * max(1 - explained, 1e-15))
        if fdtrc(between_df, within_df, ratio) * len(fitted.smooth_names) < significance_level:
            fractions[name] = float(1 - (1 - explained) * (len(rows) - 1) / within_df)
    return dict(sorted(fractions.items(), key=lambda item: -item[1]))


def compute_effect_fractions(
    sample: Sample, predict: Callable[[Values], Floats], names: Sequence[str], max_rows: int = 400
) -> dict[str, float]:
    """Sobol's total effect of each of `names` on `predict`, normalised, in descending order.

    It is estimated on up to `max_rows` training rows, by permuting one variable at a time.
    """
    if len(names) == 1:
        return {names[0]: 1.0}
    rows = select_spread_indices(sample.count, max_rows)
    permuted = np.random.default_rng(0).permutation(rows)
    values = {
        name: np.concatenate([column[permuted if name == key else rows] for key in (None, *names)])
        for name, column in zip(sample.fitted.design.names, sample.columns, strict=False)
    }
    predictions = predict(values).reshape(len(names) + 1, -1)
    effects = np.nansum((predictions[1:] - predictions[0]) ** 2, axis=1)
    fractions = effects / (effects.sum() or 1.0)
    return {names[i]: float(fractions[i]) for i in np.argsort(-fractions, kind="stable")}
