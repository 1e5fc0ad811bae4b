"""A designed experiment's coefficients in coded units."""

import numpy as np
lazy from scipy.special import comb, stdtr

from modelrobust._analysis.coding import infer_coding, is_designed
from modelrobust._analysis.equalities import find_mixture_names
from modelrobust._analysis.report import Section, format_number, format_pvalue
from modelrobust._analysis.space import VariableSpace
from modelrobust._inference.mean_variance import MeanVarianceFit
from modelrobust._results.selection import get_input_transform


def build_coded_section(fit: MeanVarianceFit) -> Section | None:
    """None unless the model is a hierarchical polynomial of a design that is not coded already."""
    fitted, inference, space = fit.mean, fit.inference, VariableSpace(fit)
    design, powers = fitted.design, fitted.spec.powers
    names = [
        each.name
        for each in design.variables
        if each.kind == "number" and np.ptp(space.ranges[each.name]) > 0
    ]
    if (
        fitted.spec.nonlinear
        or (fitted.spec.shrinks_terms and get_input_transform(fitted))
        or any(set(column.list_variables()) & set(names) for column in design.derived)
        or not is_designed(space, names)
        or find_mixture_names(fit)
    ):
        return None
    indices = [design.names.index(name) for name in names]
    centres, widths = np.zeros(powers.shape[1]), np.ones(powers.shape[1])
    centres[indices], widths[indices] = infer_coding(space, names)
    is_divisor = (powers[:, None] <= powers).all(axis=2)
    is_hierarchical = (is_divisor.sum(axis=0) == (powers + 1).prod(axis=1)).all()
    if not is_hierarchical or not (centres.any() or (widths != 1).any()):
        return None

    # Row s has each term's part in coded term s, by the binomial expansion of (centre + width z)^p.
    coded, natural = powers[:, None], powers[None]
    parts = comb(natural, coded) * centres ** np.maximum(natural - coded, 0) * widths**coded
    matrix, is_aliased = parts.prod(axis=2), fitted.single.aliased
    estimates = matrix @ fitted.single.params
    errors = np.linalg.norm(matrix[:, ~is_aliased] @ inference.params_root[~is_aliased], axis=1)
    errors[is_aliased] = np.nan
    df = inference.params_columns(0.95).get("df", inference.residual_df)
    with np.errstate(divide="ignore", invalid="ignore"):
        pvalues = 2 * stdtr(df, -np.abs(estimates / errors))
    rows = zip(design.terms, estimates, errors, pvalues, strict=True)
    body = (
        (term, f"{estimate:.6g}", format_number(se, ".4g"), format_pvalue(pvalue))
        for term, estimate, se, pvalue in rows
        if estimate or not np.isnan(se)
    )
    coding = ", ".join(
        f"({name} {'+' if centres[k] < 0 else '-'} {abs(centres[k]):g}) / {widths[k]:g}"
        for name, k in zip(names, indices, strict=True)
    )
    header = "term", "estimate", "std. error", "p-value"
    return Section("Coefficients in coded units", (f"Coding: {coding}.",), (header, *body))
