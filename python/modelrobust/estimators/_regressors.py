"""The estimators. Each is one fit of a model, a smooth or both, with its own defaults."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from modelrobust._formula.models import Model
from modelrobust._types import Floats
from modelrobust.estimators._base import Estimator

Names = Sequence[Hashable] | str | None


@dataclass(kw_only=True, eq=False, repr=False)
class _Model:
    model: Model = "auto"
    factors: Names = None


@dataclass(kw_only=True, eq=False, repr=False)
class _Family:
    family: str = "auto"
    dispersion: str | float = "auto"


@dataclass(kw_only=True, eq=False, repr=False)
class _Errors:
    random_effects: Names = None
    autocorrelation: Hashable = "auto"


@dataclass(kw_only=True, eq=False, repr=False)
class _Smooth:
    smooth_over: Names = None
    bandwidth: str | float | Sequence[float] | Floats = "auto"
    passes: str | int = "auto"
    criterion: str = "auto"
    degree: int = 1
    kernel: str = "gaussian"
    span: float | None = None
    smooth_tol: float = 1e-4
    smoother: str = "auto"
    smoother_params: dict[str, Any] | None = None
    input_transform: str | dict[Any, str] | None = "auto"
    monotone: dict[Any, str] | None = None


@dataclass(kw_only=True, eq=False, repr=False)
class _Loss:
    loss: str = "squared"
    tuning_constant: float | None = None
    scale_rule: str = "adjusted"


@dataclass(kw_only=True, eq=False, repr=False)
class ORMRR(Estimator, _Family, _Errors, _Loss, _Smooth, _Model):
    """Outlier-resistant model-robust regression: a robust model plus a robust smooth.

    The smooth is a Gaussian process, fitted jointly with the model, or a local polynomial L of the
    model's residuals: ``P β + λ L (y - P β)``.

    Parameters
    ----------
    model : "auto", "linear", "interaction", "quadratic", a degree or formula, default "auto"
        "auto" is a quadratic or, with few rows or many columns, a linear model, whose terms are
        shrunk as far as the data do not support them. A formula is a right-hand side such as
        ``"x1 + I(x1**2) + C(block)"``. A nonlinear model of `modelrobust.models` is accepted too.
    factors : column names, optional
        Columns to treat as text columns are. The Gaussian process may give each level a curve.
    smooth_over : column names, optional
        The smoothing variables. None means the model's numeric and time variables.
    smoother : {"auto", "local", "gp"}, default "auto"
        "auto" is local for many evenly spread rows in up to three variables, and else the Gaussian
        process. Any of `bandwidth`, `passes`, `criterion`, `degree`, `kernel` and `span` implies
        "local".
    smoother_params : dict, optional
        The Gaussian process's hyperparameters, as in `smoother_params_`. None selects them.
    input_transform : "auto", None or a dict such as ``{"dose": "log"}``, default "auto"
        The variables to smooth on a log scale, which accepts zeros. "auto" selects them, unless a
        bandwidth, a span or a criterion is given.
    bandwidth : "auto", "shared", a float or a float per variable, default "auto"
        As a fraction of each variable's range. "shared" selects one for all variables.
    mixing : "auto" or a float from 0 to 1, default "auto"
        λ, the fraction of the smooth that is used.
    passes : "auto" or an int, default "auto"
        How many times to smooth the residuals. "auto" means 1 when a bandwidth, a span or a
        criterion is given.
    criterion : {"auto", "press", "press*", "press**", "gcv", "aicc"}, default "auto"
        What selects the bandwidth and λ.
    degree : {0, 1, 2}, default 1
        The local polynomial's degree.
    kernel : {"gaussian", "uniform", "epanechnikov", "quartic", "tricube"}, default "gaussian"
    span : float, optional
        The fraction of the rows in each neighbourhood, instead of a bandwidth.
    smooth_tol : float, default 1e-4
        The largest error of fast summation in a fitted value, as a fraction of the smoothed
        vector's standard deviation. 0 sums exactly.
    monotone : dict, optional
        "increasing" or "decreasing" by variable, such as ``{"dose": "decreasing"}``. Each fitted
        curve along that variable is replaced by its isotonic regression.
    loss : {"squared", "huber", "bisquare", "mm"}, default "huber"
    tuning_constant : float, optional
        The loss's constant, in scales; for "mm", that of its last stage.
    scale_rule : {"adjusted", "mad"}, default "adjusted"
        "adjusted" leaves the p - 1 smallest residuals out of the median that gives the scale.
    family : {"auto", "gaussian", "binomial", "poisson", "gamma"}, default "auto"
        The response's distribution, with a logit or log link. y is then a proportion or a rate, and
        `sample_weight` its trials or exposure. "auto" is binomial for a 0/1 response, unless a
        bandwidth, a span or a criterion is given, and else Gaussian.
    dispersion : "auto" or a float, default "auto"
        The variance of counts or proportions over their family's. "auto" is 1 unless the data show
        more. Other families always estimate it.
    random_effects : list of column names and tuples of them, optional
        Each entry gives the rows that share its values a random intercept, estimated by REML:
        ``["block", ("block", "plot")]`` nests plots in blocks.
    autocorrelation : "auto", None or a column name, default "auto"
        The column along which errors are AR(1), at any spacing. "auto" tests a time column, or a
        sole smoothing variable that is evenly spaced; in `LinearModel`, or with a setting of the
        local smoother, it means None.
    n_jobs : int, optional
        The number of threads; by default, the cores that the process may use.
    progress : "auto" or bool, default "auto"
        "auto" shows a bar on a terminal or in a notebook once a fit has run for two seconds.

    Attributes
    ----------
    model_ : str, int or nonlinear model
        `model`, with "auto" resolved.
    terms_ : list of str
        The model's terms, intercept first.
    params_, params_se_ : ndarray of shape (n_terms,)
        The coefficients and their standard errors. `params_cov_` is their covariance matrix.
    smooth_over_ : list of str
        The smoothing variables.
    smoother_ : {"local", "gp"} or None
    smoother_params_ : dict or None
        The Gaussian process's hyperparameters.
    input_transform_ : dict
        The variables that are smoothed on a log scale.
    bandwidth_ : ndarray of shape (n_smoothing_variables,)
        For the Gaussian process, the joint term's length scales.
    mixing_ : float
    passes_ : int
    fitted_, residuals_, robust_weights_ : ndarray of shape (n_samples,)
        In input order; NaN for a row with a missing value.
    edf_, scale_ : float
        The trace of the hat matrix, and the error's standard deviation at the mean weight.
    variance_components_ : pandas.Series
        The variance of each random effect, and the residual variance.
    autocorrelation_ : float
        The errors' correlation at the median time step; 0 for independent errors.
    family_ : str
    dispersion_ : float
        Var y = `dispersion_` V(mean) / weight, with V the family's variance function.
    converged_ : bool
        Whether the robust iterations converged.
    status_ : str
        "ok", or why the data do not determine a nonlinear model.
    """

    mixing: str | float = "auto"
    loss: str = "huber"


@dataclass(kw_only=True, eq=False, repr=False)
class MRR(Estimator, _Family, _Errors, _Smooth, _Model):
    """Model-robust regression (MRR2): least squares plus a smooth of its residuals.

    Parameters
    ----------
    model, factors, smooth_over, bandwidth, mixing, passes, criterion, degree, kernel, span
    smoother, smoother_params, input_transform, smooth_tol, monotone
    family, dispersion, random_effects, autocorrelation, n_jobs, progress
        As in `ORMRR`, which also lists the attributes.
    """

    mixing: str | float = "auto"


@dataclass(kw_only=True, eq=False, repr=False)
class Hatlink(Estimator, _Family, _Loss, _Smooth, _Model):
    """A blend of the model and a smooth of y (MRR1): ``(1 - λ) P β + λ L y``.

    Parameters
    ----------
    loss : {"squared", "huber", "bisquare", "mm"}, default "squared"
    model, factors, smooth_over, bandwidth, mixing, passes, criterion, degree, kernel, span
    input_transform, smooth_tol, monotone, tuning_constant, scale_rule, family, dispersion
    n_jobs, progress
        As in `ORMRR`, which also lists the attributes. The smoother is always the local one.
    """

    _hatlink: ClassVar[bool] = True

    mixing: str | float = "auto"


@dataclass(kw_only=True, eq=False, repr=False)
class LocalRegression(Estimator, _Family, _Loss, _Smooth):
    """Kernel, local linear or local quadratic regression, plain or robust; loess with a span.

    Parameters
    ----------
    loss : {"squared", "huber", "bisquare"}, default "squared"
    smooth_over, bandwidth, passes, criterion, degree, kernel, span, smooth_tol, monotone
    input_transform, tuning_constant, scale_rule, family, dispersion, n_jobs, progress
        As in `ORMRR`, which also lists the attributes. The smoother is always the local one.
    """


@dataclass(kw_only=True, eq=False, repr=False)
class LinearModel(Estimator, _Family, _Errors, _Loss, _Model):
    """A model alone, linear or, despite the name, nonlinear (`modelrobust.models`).

    It is fitted by ordinary or weighted least squares, M-regression or MM-regression.

    Parameters
    ----------
    model : "auto", "linear", "interaction", "quadratic", a degree or a formula, default "linear"
        Or a nonlinear model of `modelrobust.models`.
    loss : {"squared", "huber", "bisquare", "mm"}, default "squared"
    family : {"auto", "gaussian", "binomial", "poisson", "gamma"}, default "gaussian"
        With the last three it is a generalized linear model.
    dispersion : "auto" or a float, default 1
    factors, tuning_constant, scale_rule, n_jobs, progress
    random_effects, autocorrelation
        As in `ORMRR`, which also lists the attributes.
    """

    _has_smooth: ClassVar[bool] = False

    model: Model = "linear"
    family: str = "gaussian"
    dispersion: str | float = 1.0
