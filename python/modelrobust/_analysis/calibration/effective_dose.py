"""Effective doses, such as the EC50, from the whole fitted curve."""

from typing import Any

import numpy as np
import pandas as pd

from modelrobust._analysis.calibration.curves import list_dose_curves
from modelrobust._analysis.calibration.dose_response import DoseResponse, format_statuses
from modelrobust._analysis.calibration.fit_set import check_positive_below
from modelrobust._specification.settings import check_level


def estimate_effective_dose(
    fit: Any, percent: Any = 50, level: float = 0.95, *, variable: Any = None, fixed: Any = None
) -> pd.DataFrame:
    """Estimate the dose at which the fitted curve has made `percent` of its change.

    The change runs from the response at dose 0 to the asymptote, or to the response at the largest
    dose if the model has no asymptote. The curve includes the smooth. For a binomial fit it is the
    dose at which the probability is `percent`, such as the LD50.

    Parameters
    ----------
    fit : fitted estimator or ManyFits
    percent : float or sequence of float, default 50
        Between 0 and 100.
    level : float, default 0.95
        The confidence level.
    variable : str, optional
        The dose. The default is the only numeric variable that is not in `fixed`.
    fixed : mapping of name to value, optional
        Every other numeric variable's value. A factor that is not in it gets a row per level.

    Returns
    -------
    pandas.DataFrame
        `percent`, `estimate`, `lower`, `upper` and `status`, with a row per curve and percent,
        indexed by key and level. `status` is the last of these that applies:

        - "ok";
        - "extrapolated": the estimate is outside the positive doses that were tested;
        - "several": the curve passes that response more than once; the estimate is the first
          dose, and the interval spans them all;
        - "imprecise": on a log scale the interval would be wider than the tested doses' range; that
          of a step is cut to the tested doses beside it;
        - "incomplete": the data do not determine a plateau, so that side is unbounded;
        - "flat": the responses at the smallest and the largest dose do not differ at p = 0.001,
          nor by 4 standard errors at p = 0.01, so the estimate is NaN and the interval is
          (0, inf);
        - "failed": the fit failed, so all three are NaN.
    """
    percents = np.ravel(np.asarray(percent, dtype=object))
    for value in percents if len(percents) else [percent]:
        check_positive_below("percent", value, 100)
    check_level(level)
    curves, index = list_dose_curves(fit, variable, fixed)
    response = DoseResponse(curves)
    results = [response.estimate_doses(value / 100, level) for value in percents]
    columns: dict[str, Any] = {"percent": np.tile(percents.tolist(), len(curves))}
    for name in ("estimate", "lower", "upper", "status"):
        columns[name] = np.column_stack([getattr(result, name) for result in results]).ravel()
    columns["status"] = format_statuses(columns["status"])
    return pd.DataFrame(columns, index=None if index is None else index.repeat(len(percents)))
