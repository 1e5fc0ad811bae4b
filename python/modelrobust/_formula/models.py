"""Nonlinear mean models, as immutable descriptions. `modelrobust.models` exports them."""

import math
from collections.abc import Hashable, Iterable, Mapping
from numbers import Real
from typing import Any, ClassVar, Never

from modelrobust._data.table import format_list
from modelrobust._formula.expression import parse_expression

Bounds = Mapping[str, tuple[float | None, float | None]]


class NonlinearModel:
    """What the models share: fixed parameters, and a curve for each level of a factor."""

    parameters: tuple[str, ...]
    positive: ClassVar[tuple[str, ...]] = ()  # parameters that are fitted as logarithms
    variables: tuple[str, ...]  # the curve's inputs
    fixed: dict[str, float]
    by: str | None
    shared: tuple[str, ...]

    def __init_subclass__(cls) -> None:
        if cls.__module__ != __name__:
            raise TypeError("A model cannot be subclassed: write its mean as a Nonlinear.")

    def _initialize(
        self,
        fixed: Mapping[str, float] | None,
        by: Hashable,
        shared: Iterable[str] | None,
        **attributes: Any,
    ) -> None:
        vars(self).update(attributes)
        values = _read_numbers("fixed", {} if fixed is None else fixed)
        names = (shared,) if isinstance(shared, str) else tuple(() if shared is None else shared)
        self._check_names("fixed", values)
        self._check_names("shared", names)
        for name in self.positive:
            if values.get(name, 1) <= 0:
                raise ValueError(f"fixed[{name!r}] must be positive, not {values[name]}.")
        if len(values) == len(self.parameters):
            raise ValueError("fixed names every parameter: leave at least one to estimate.")
        if isinstance(by, (list, tuple, set)):
            raise ValueError(f"by must be one column name, not {by!r}.")
        if by is None and names:
            raise ValueError("shared needs by, the factor whose levels share those parameters.")
        if by is not None and str(by) in self.variables:
            raise ValueError(f"by={by!r} is a variable of the curve: name another column.")
        ordered = tuple(name for name in self.parameters if name in names)
        vars(self).update(fixed=values, by=None if by is None else str(by), shared=ordered)

    def _check_names(self, argument: str, names: Iterable[str]) -> None:
        if unknown := [name for name in names if name not in self.parameters]:
            raise ValueError(
                f"{argument} names {format_list(unknown)}, but the parameters of "
                f"{type(self).__name__} are {format_list(self.parameters)}."
            )

    def get_arguments(self) -> dict[str, Any]:
        """The constructor's arguments that are not at their defaults."""
        arguments = {"fixed": dict(self.fixed), "by": self.by, "shared": list(self.shared)}
        return {name: value for name, value in arguments.items() if value}

    def __repr__(self) -> str:
        (_, first), *others = self.get_arguments().items()
        keywords = "".join(f", {name}={value!r}" for name, value in others)
        return f"{type(self).__name__}({first!r}{keywords})"

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and repr(other) == repr(self)

    def __hash__(self) -> int:
        return hash((self.parameters, self.variables))

    def __setattr__(self, name: str, value: Any) -> Never:
        raise AttributeError(f"{type(self).__name__} is immutable: create another to set {name}.")


Model = str | int | NonlinearModel


class BuiltinModel(NonlinearModel):
    """A curve in one variable that finds its own starting values."""

    # The parameter in each slot of cpp/mean_models/builtin_curve.hpp; None for an unused slot.
    slots: ClassVar[tuple[str | None, ...]]
    has_log_input: ClassVar[bool] = True
    variable: str

    def __init__(
        self,
        variable: Hashable,
        *,
        fixed: Mapping[str, float] | None = None,
        by: Hashable = None,
        shared: Iterable[str] | None = None,
    ) -> None:
        if not isinstance(variable, (str, int)):
            raise ValueError(f"variable must be a column name, not {type(variable).__name__}.")
        self._initialize(fixed, by, shared, variable=str(variable), variables=(str(variable),))

    def get_arguments(self) -> dict[str, Any]:
        return {"variable": self.variable} | super().get_arguments()


class LogLogistic4(BuiltinModel):
    """The Hill curve: ``bottom + (top - bottom) / (1 + (ec50 / x)**hill)``, for x ≥ 0.

    The fit has ``bottom < top``, so a falling curve has ``hill < 0``.

    Parameters
    ----------
    variable : str
        The column that holds x.
    fixed : dict, optional
        Parameters that are not estimated, with their values.
    by : str, optional
        A factor. Each level gets its own parameters, named as in ``ec50[level]``.
    shared : list of str, optional
        The parameters that all levels of `by` share.
    """

    parameters = slots = ("bottom", "top", "ec50", "hill")
    positive = ("ec50",)


class LogLogistic5(BuiltinModel):
    """``bottom + (top - bottom) / (1 + (location / x)**hill)**asymmetry``, for x ≥ 0.

    Parameters
    ----------
    variable, fixed, by, shared
        As in `LogLogistic4`.
    """

    parameters = slots = ("bottom", "top", "location", "hill", "asymmetry")
    positive = ("location", "asymmetry")


class Weibull(BuiltinModel):
    """``bottom + (top - bottom) * exp(-(x / location)**shape)``, for x ≥ 0 and any `shape`.

    Parameters
    ----------
    variable, fixed, by, shared
        As in `LogLogistic4`.
    """

    parameters = slots = ("bottom", "top", "location", "shape")
    positive = ("location",)


class BrainCousens(BuiltinModel):
    """Hormesis: ``bottom + (top - bottom + hormesis * x) / (1 + (x / location)**slope)``, x ≥ 0.

    Parameters
    ----------
    variable, fixed, by, shared
        As in `LogLogistic4`.
    """

    parameters = ("bottom", "top", "hormesis", "location", "slope")
    slots = ("bottom", "top", "location", "slope", "hormesis")
    positive = ("location",)


class MichaelisMenten(BuiltinModel):
    """Saturation: ``vmax * x / (km + x)``.

    Parameters
    ----------
    variable, fixed, by, shared
        As in `LogLogistic4`.
    """

    parameters = ("vmax", "km")
    slots = (None, "vmax", "km", None)
    positive = ("km",)
    has_log_input = False


class ExponentialDecay(BuiltinModel):
    """``plateau + (initial - plateau) * exp(-rate * x)``.

    Parameters
    ----------
    variable, fixed, by, shared
        As in `LogLogistic4`.
    """

    parameters = ("plateau", "initial", "rate")
    slots = ("plateau", "initial", None, "rate")
    has_log_input = False


class Gompertz(BuiltinModel):
    """Growth: ``asymptote * exp(-exp(-rate * (x - inflection)))``.

    Parameters
    ----------
    variable, fixed, by, shared
        As in `LogLogistic4`.
    """

    parameters = ("asymptote", "rate", "inflection")
    slots = (None, "asymptote", "inflection", "rate")
    has_log_input = False


class Nonlinear(NonlinearModel):
    """Any expression of parameters and columns. It is compiled, and never run as Python.

    Parameters
    ----------
    expression : str
        In the arithmetic of formulas, such as ``"b1 * (1 - exp(-b2 * x))"``.
    start : dict
        Each parameter's starting value, in the order of `terms_`. Other names are columns.
    bounds : dict, optional
        ``(lower, upper)`` by parameter, with None for no bound.
    fixed, by, shared
        As in `LogLogistic4`. A fixed parameter needs no starting value.
    """

    expression: str
    start: dict[str, float]
    bounds: dict[str, tuple[float, float]]

    def __init__(
        self,
        expression: str,
        start: Mapping[str, float],
        bounds: Bounds | None = None,
        *,
        fixed: Mapping[str, float] | None = None,
        by: Hashable = None,
        shared: Iterable[str] | None = None,
    ) -> None:
        if not isinstance(expression, str):
            raise ValueError(f"expression must be text, such as 'a * x**b', not {expression!r}.")
        names, values = parse_expression(expression).variables, _read_numbers("start", start)
        if not values:
            raise ValueError("start is empty: give a starting value for each parameter.")
        parameters = tuple(values | _read_numbers("fixed", {} if fixed is None else fixed))
        if unused := [name for name in parameters if name not in names]:
            raise ValueError(f"{expression!r} does not use the parameters {format_list(unused)}.")
        variables = tuple(name for name in names if name not in parameters)
        vars(self).update(expression=expression, start=values, parameters=parameters)
        self._initialize(fixed, by, shared, variables=variables)
        if not isinstance(bounds, Mapping | None):
            raise ValueError(f"bounds must be a dict such as {{'b': (0, None)}}, not {bounds!r}.")
        self._check_names("bounds", bounds or {})
        initial = values | self.fixed
        vars(self)["bounds"] = {
            name: _read_bounds(name, pair, initial[name]) for name, pair in (bounds or {}).items()
        }

    def get_arguments(self) -> dict[str, Any]:
        bounds = {
            name: tuple(None if math.isinf(bound) else bound for bound in pair)
            for name, pair in self.bounds.items()
        }
        arguments = {"expression": self.expression, "start": dict(self.start)}
        return arguments | ({"bounds": bounds} if bounds else {}) | super().get_arguments()


def _read_numbers(argument: str, values: Any) -> dict[str, float]:
    if not hasattr(values, "items"):
        raise ValueError(f"{argument} must be a dict of numbers by parameter, not {values!r}.")
    for name, value in values.items():
        if not (isinstance(value, Real) and math.isfinite(value)):
            raise ValueError(f"{argument}[{name!r}] must be a finite number, not {value!r}.")
    return {str(name): float(value) for name, value in values.items()}


def _read_bounds(name: str, pair: Any, start: float) -> tuple[float, float]:
    try:
        lower, upper = pair
        lower = -math.inf if lower is None else float(lower)
        upper = math.inf if upper is None else float(upper)
    except TypeError, ValueError:
        raise ValueError(f"bounds[{name!r}] must be (lower, upper), not {pair!r}.") from None
    if not lower <= start <= upper:
        raise ValueError(f"The start of {name!r}, {start}, is outside its bounds {pair!r}.")
    return lower, upper
