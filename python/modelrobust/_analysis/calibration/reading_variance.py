"""The noise variance of a reading, relative to that of a training row of mean weight."""

from functools import cached_property

import numpy as np

from modelrobust._analysis.calibration.fit_set import FitSet
from modelrobust._fitting.run import run_core
from modelrobust._inference.mean_variance import Values
from modelrobust._results.fit_result import FitResult
from modelrobust._results.grids import find_smallest_positive
from modelrobust._specification.plan import build_plan
from modelrobust._specification.settings import check_settings
from modelrobust._types import Floats, Integers

WEIGHT_BANDWIDTH = 0.05  # of the smooth of the log weights, as a fraction of the range
MIN_LOG_WEIGHT_RANGE = 0.02  # below this the weights count as equal


class ReadingVariance:
    """Interpolates the training weights along variable `name`.

    The log weights are fitted by a linear model plus a smooth, on the variables or on their
    logarithms, whichever fits better. So weights such as 1 / x**2 are reproduced exactly.
    """

    def __init__(self, fit_set: FitSet, name: str) -> None:
        self._fit_set, self._name = fit_set, name
        self._fits, self._rows = fit_set.used_rows
        given, spread = fit_set.fitted.state.weights, fit_set.fit.spread
        self._weights = given[self._rows] if given.size else np.ones(len(self._rows))
        if spread:  # the mean's weights are the user's over the fitted variance
            values = fit_set.fitted.values | spread.fitted.values
            log_variance = spread.log_variance({key: x[self._rows] for key, x in values.items()})
            self._weights = self._weights * np.exp(log_variance - log_variance.max())
            self._weights *= spread.weight_unit / self._weights.mean()
        row_counts = np.maximum(np.bincount(self._fits, minlength=fit_set.count), 1)
        self.mean_weights = np.bincount(self._fits, self._weights, fit_set.count) / row_counts

    def compute_ratios(self, values: Values, fits: Integers) -> Floats:
        """The mean weight over the weight that the training rows imply at `values`."""
        is_in_mean = self._name in self._fit_set.fitted.design.names and len(self._rows)
        if not is_in_mean or np.ptp(np.log(self._weights)) < MIN_LOG_WEIGHT_RANGE:
            return np.ones(len(fits))
        log_ratios = []
        for is_log, model in enumerate(self._models):
            columns = model.design.encode_values(self._transform(values, fits, bool(is_log)))
            log_ratios.append(np.add(*model.fits.predict(columns, fits, model.threads)[:2]))
        raw_squares, log_squares = (model.residuals[0] ** 2 for model in self._models)
        prefers_log = np.bincount(self._fits, log_squares - raw_squares, self._fit_set.count) < 0
        selected = np.where(prefers_log[fits], log_ratios[1], log_ratios[0])
        return np.asarray(np.exp(np.nan_to_num(selected)))

    @cached_property
    def _log_floors(self) -> dict[str, Floats]:
        """By numeric variable and fit, the value that replaces 0; NaN if some are negative."""
        fitted, state = self._fit_set.fitted, self._fit_set.fitted.state
        return {
            variable.name: np.where(
                (state.lower[:, k] >= 0) & (state.upper[:, k] > 0),
                find_smallest_positive(state, k) / 4,
                np.nan,
            )
            for k, variable in enumerate(fitted.design.variables)
            if variable.kind != "factor"
        }

    def _transform(self, values: Values, fits: Integers, is_log: bool) -> Values:
        transformed = dict(values)
        for name, floors in self._log_floors.items() if is_log else ():
            x, floor = values[name], floors[fits]
            transformed[name] = np.where(np.isnan(floor), x, np.log(np.maximum(x, floor)))
        return transformed

    @cached_property
    def _models(self) -> list[FitResult]:
        """The fits of the log ratio: on the variables, and on their logarithms."""
        fitted, fits = self._fit_set.fitted, self._fits
        settings = check_settings(
            has_smooth=True,
            hatlink=False,
            smooth_over=(self._name,),
            bandwidth=WEIGHT_BANDWIDTH,
            mixing=1.0,
        )
        variables = tuple(each for each in fitted.design.variables if not each.is_random)
        names = tuple(each.name for each in variables)
        design, spec = build_plan(settings, "linear", names, True, variables)
        values = {name: x[self._rows] for name, x in fitted.values.items()}
        response, models = np.log(self.mean_weights[fits] / self._weights), []
        for is_log in (False, True):
            state = run_core(
                spec,
                design.encode_values(self._transform(values, fits, is_log)),
                [response],
                None,
                groups=fits,
                fit_count=self._fit_set.count,
                n_jobs=fitted.n_jobs,
                progress=False,
            )
            models.append(FitResult(design, spec, state, None, "log ratio", fitted.n_jobs))
        return models
