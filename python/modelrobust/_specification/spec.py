"""The specification that the core fits."""

from dataclasses import dataclass

from modelrobust._specification.nonlinear import NonlinearSpec
from modelrobust._types import Integers


@dataclass(frozen=True)
class Spec:
    """One kind of fit, over c numeric columns.

    Term t of the model is the product over k of ``column[k] ** powers[t, k]``. A row of zeros is
    the intercept and must come first. With an intercept the core centres the columns, so every
    factor of a term must be a term too. Factor levels and formula terms are columns of their own.
    """

    powers: Integers  # (p, c); p = 0 without a model
    smooth_columns: tuple[int, ...]  # d of them; none without a smooth
    screened_columns: tuple[int, ...]  # raw numeric variables, checked for mistyped values
    hatlink: bool  # smooth y and blend, rather than smooth the residuals and add
    loss: str
    tuning_constant: float | None  # None: the loss's own
    scale_rule: str
    degree: int
    kernel: str
    span: float | None
    bandwidth: tuple[float, ...] | None  # d values; None: select, unless there is a span
    shared_bandwidth: bool  # select one bandwidth for all variables
    mixing: float | None  # None: select; ignored without both a model and a smooth
    passes: int | None  # None: select
    criterion: str
    smooth_tol: float
    smoother: str = "local"
    log_columns: tuple[int, ...] | None = ()  # smoothed on a log scale; None: select
    # The next five concern the Gaussian process.
    shrinks_terms: bool = False  # model="auto"
    level_counts: tuple[int, ...] = ()  # of the factors whose indicators end a shrunk model
    smoothed_factors: tuple[int, ...] = ()  # columns whose levels may have curves of their own
    adjusted_terms: tuple[int, ...] = ()  # not functions of the smoothing variables alone
    smoother_params: tuple[tuple[str, tuple[float, ...]], ...] = ()  # empty: select
    nonlinear: NonlinearSpec | None = None  # then `powers` is a row of zeros for each parameter
    monotone: tuple[tuple[int, int], ...] = ()  # a column and 1 or -1; see _results/monotone.py
    family: str = "gaussian"  # "auto": each fit is binomial if its response is 0 or 1
    dispersion: float | None = None  # of counts and proportions; None: 1 unless the data show more
    # The errors. Rows that agree in the columns of a random effect share an intercept.
    random_effects: tuple[tuple[int, ...], ...] = ()
    autocorrelation: str = "none"  # or "required", "tested", "tested_if_evenly_spaced"
    time_column: int = 0
    series_columns: tuple[int, ...] = ()  # the model's factors, which separate tied times
