"""Whether a fit treats a variable on a logarithmic scale."""

import re

import numpy as np

from modelrobust._results.fit_result import FitResult
from modelrobust._types import Flags


def find_log_scale_fits(fitted: FitResult, name: str) -> Flags:
    """For each fit, whether its model or its input transform takes the variable's logarithm."""
    if name not in fitted.design.names:
        return np.zeros(len(fitted.state.status), bool)
    column = fitted.design.names.index(name)
    pattern = re.compile(rf"\blog(2|10|1p)?\(`?{re.escape(name)}`?( ?\+ ?[\d.e-]+)?\)")
    texts = (text for derived in fitted.design.derived for text in derived.expressions)
    is_in_model = any(pattern.search(text) for text in texts)
    if (curve := fitted.spec.nonlinear) and curve.has_log_input:
        is_in_model = curve.input_columns[0] == column
    return np.asarray((fitted.state.log_floors[:, column] > 0) | is_in_model)
