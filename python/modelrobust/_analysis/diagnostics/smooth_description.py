"""The summary's account of what the smooth adds to the model."""

import numpy as np

from modelrobust._analysis.diagnostics.lack_of_fit import LackOfFit
from modelrobust._analysis.diagnostics.options import OPTIONS
from modelrobust._analysis.effects.sensitivity import compute_smooth_fractions
from modelrobust._inference.intervals import Inference
from modelrobust._inference.sample import Sample
from modelrobust._results.selection import get_smoother_name


def describe_smooth(inference: Inference, test: LackOfFit | None) -> str:
    """It claims that the model is wrong, or adequate, only if the test agrees."""
    is_rejected = test is not None and test.pvalue < OPTIONS.significance_level
    fitted, sample = inference.fitted, inference.sample
    if sample.mixing == 0:
        if fitted.spec.mixing is not None:
            return "The smooth is switched off (mixing 0): this is the model alone."
        if is_rejected:
            return "No smooth was added, but the test below suggests that the model misses a shape."
        return "The smooth did not help: the data show no clear departure from the model."
    if not sample.has_model:
        return f"The smooth is the whole fit.{_describe_dependence(sample)}"

    gain = _compute_gain(inference)
    # A 0/1 response's residuals hardly shrink, however wrong the model.
    if gain is not None and gain < OPTIONS.min_smooth_gain and not (is_rejected and sample.family):
        text = "The smooth adds little."
    elif is_rejected:
        text = "The smooth helped: the model misses part of the shape."
    elif test is None:
        text = "A smooth was added, but the need for it could not be tested."
    else:
        text = "A smooth was added, but the test below does not confirm that it is needed."
    if gain is not None:
        text += (
            f" With {inference.edf:,.1f} degrees of freedom against the model's {sample.rank:,}, "
            f"the spread of the residuals is {abs(gain):.0%} {'lower' if gain >= 0 else 'higher'}."
        )
    return text + _describe_dependence(sample)


def _compute_gain(inference: Inference) -> float | None:
    """The relative fall in the residuals' deviation from that of the model fitted alone.

    None if the fit does not determine the residuals of the model alone.
    """
    fitted, sample = inference.fitted, inference.sample
    is_joint = get_smoother_name(fitted) == "gp"
    if sample.is_model_shrunk or not sample.has_independent_errors or (is_joint and sample.family):
        return None
    # Both variances use the final weights, so that outliers count in neither.
    weights = sample.weights * sample.final_weights
    roots = np.sqrt(weights / sample.family.compute_unit_variances(sample.fitted_values))
    model_residuals, residuals = roots * sample.model_residuals, roots * sample.residuals
    if is_joint:  # refit the coefficients, which were estimated together with the smooth
        basis = roots[:, None] * fitted.fits.compute_model_basis(sample.columns, fitted.threads)
        model_residuals -= basis @ np.linalg.lstsq(basis, model_residuals)[0]
    before = model_residuals @ model_residuals / max(sample.count - sample.rank, 1)
    after = residuals @ residuals / max(inference.residual_df, 1e-9)
    return float(1 - np.sqrt(after / before)) if before > sample.resolution**2 else 0.0


def _describe_dependence(sample: Sample) -> str:
    """A sentence with a leading space; empty if no variable alone explains much of the smooth."""
    if len(names := sample.fitted.smooth_names) == 1:
        return f" It varies with {names[0]}."
    fractions = compute_smooth_fractions(sample, OPTIONS.significance_level)
    named = [
        f"{name} ({fraction:.0%}{'' if rank else ' of its variance'})"
        for rank, (name, fraction) in enumerate(fractions.items())
        if fraction >= OPTIONS.min_effect_fraction
    ]
    return f" It varies with {', '.join(named)}." if named else ""
