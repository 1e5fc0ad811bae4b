"""Resolve `random_effects` and `autocorrelation` against the training columns."""

from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from modelrobust._data.column import factorize
from modelrobust._data.table import Table
from modelrobust._formula.encoder import FeatureEncoder
from modelrobust._formula.models import NonlinearModel
from modelrobust._formula.terms import get_formula
from modelrobust._specification.settings import Settings


def list_structure_names(settings: Settings) -> tuple[str, ...]:
    """The columns that the two parameters name."""
    names = tuple(name for effect in settings.random_effects for name in effect)
    if settings.autocorrelation is None or settings.autocorrelation == "auto":
        return names
    return (*names, settings.autocorrelation)


def find_grouping_names(
    settings: Settings, count_distinct: Callable[[Sequence[str]], int]
) -> set[str]:
    """The columns of `random_effects` that only group rows, and so get no term in the model.

    A named model keeps an inner column of a tuple whose values recur in several outer levels, as
    a whole-plot treatment's do. `count_distinct(names)` counts their combinations of values.
    """
    effects, formula = settings.random_effects, get_formula(settings.model)
    regressors = {*(formula.variables if formula else ()), *(settings.smooth_over or ())}
    single = {effect[0] for effect in effects if len(effect) == 1}
    names = set(single)
    for effect in effects:
        if not single.intersection(effect):
            names.add(effect[0])
        for name in set(effect) - names - set(settings.factors):
            if formula or count_distinct([name]) == count_distinct(effect):
                names.add(name)
    return names - regressors


def count_combinations(table: Table, names: Sequence[str]) -> int:
    """The number of distinct combinations of these columns' values in complete rows."""
    codes = pd.DataFrame(
        {name: factorize(table.column(table.get_position(name)), name)[0] for name in names}
    )
    return len(codes[(codes >= 0).all(axis=1)].drop_duplicates())


def build_structure_fields(
    settings: Settings, design: FeatureEncoder, smoothed: Sequence[str]
) -> dict[str, Any]:
    """The fields of `Spec` that describe the errors."""
    if list_structure_names(settings):
        _check_estimator(settings)
    mode, time_name = _select_autocorrelation(settings, design, smoothed)
    if mode == "none" and not settings.random_effects:
        return {}
    return {
        "random_effects": tuple(
            tuple(map(design.names.index, effect)) for effect in settings.random_effects
        ),
        "autocorrelation": mode,
        "time_column": design.names.index(time_name),
        "series_columns": tuple(
            index for index, each in enumerate(design.variables) if each.is_fixed_factor
        ),
    }


def _check_estimator(settings: Settings) -> None:
    if settings.family not in ("auto", "gaussian"):
        raise ValueError(
            f"random_effects and autocorrelation need a Gaussian response, not "
            f"family={settings.family!r}: make the grouping column a factor instead."
        )
    if isinstance(settings.model, NonlinearModel):
        raise ValueError(
            "random_effects and autocorrelation need a model that is linear in its parameters: "
            "use a formula, or fit each level with the nonlinear model's by=."
        )
    is_model_alone = not settings.has_smooth or settings.mixing == 0
    if not (is_model_alone or (_is_automatic(settings) and settings.mixing in (None, 1))):
        raise ValueError(
            "random_effects and autocorrelation need LinearModel or an automatic smooth: leave "
            "smoother, smoother_params and the local smoother's settings (bandwidth, span, "
            "criterion, passes, degree, kernel) at their defaults, and mixing at 'auto', 0 or 1."
        )


def _is_automatic(settings: Settings) -> bool:
    is_nonlinear = isinstance(settings.model, NonlinearModel)
    return not (settings.smoother == "local" or settings.smoother_params or is_nonlinear)


def _select_autocorrelation(
    settings: Settings, design: FeatureEncoder, smoothed: Sequence[str]
) -> tuple[str, str]:
    """The value of `Spec.autocorrelation`, and the name of the time column."""
    if settings.autocorrelation not in (None, "auto"):
        variable = design.get_variable(settings.autocorrelation)
        if variable.is_factor:
            raise ValueError(
                f"autocorrelation names {variable.name!r}, which is a factor or a random effect: "
                "name a column of numbers, dates or durations."
            )
        return "required", variable.name
    if settings.autocorrelation and settings.mixing is None and _is_automatic(settings):
        for variable in design.variables:
            if variable.kind in ("time", "duration"):
                return "tested", variable.name
        if len(smoothed) == 1:
            return "tested_if_evenly_spaced", smoothed[0]
    return "none", design.names[0]
