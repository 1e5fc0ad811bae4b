"""A fit's variables as a search space: which are fixed, and the bounds of the others."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from modelrobust._data.table import format_list
from modelrobust._data.variable import NEW_LEVEL, Variable
from modelrobust._inference.mean_variance import MeanVarianceFit, Values
from modelrobust._types import Floats


class VariableSpace:
    """The variables of one or more means and their variance models, within their common range."""

    def __init__(self, *fits: MeanVarianceFit) -> None:
        self.variables: dict[str, Variable] = {}
        self.ranges: dict[str, tuple[float, float]] = {}
        for fit in fits:
            for result in fit.fits:
                for variable in result.design.variables:
                    self._add_variable(variable, result.get_range(variable.name), fit is fits[0])
        self._fits = fits

    def _add_variable(
        self, variable: Variable, limits: tuple[float, float], is_first: bool
    ) -> None:
        known = self.variables.setdefault(name := variable.name, variable)
        lower, upper = self.ranges.setdefault(name, limits)
        if is_first or (known.is_factor and variable.is_factor):
            return
        if known.kind != variable.kind:
            raise ValueError(
                f"Column {name!r} is a {known.kind} in one fit and a {variable.kind} in another: "
                "give the fits the same factors."
            )
        self.ranges[name] = max(lower, limits[0]), min(upper, limits[1])
        if self.ranges[name][0] > self.ranges[name][1]:
            raise ValueError(f"The fits have no values of {name!r} in common.")

    def recode_values(self, values: dict[str, Floats], fit: MeanVarianceFit) -> dict[str, Floats]:
        """The values with the codes that one of the fits gives to its factors' levels."""
        for variable in fit.mean.design.variables:
            known = self.variables[variable.name]
            if (variable.levels, variable.absent) != (known.levels, known.absent):
                codes, inverse = np.unique(values[known.name], return_inverse=True)
                recoded = variable.encode(known.decode(codes)) if len(codes) else codes
                values = values | {known.name: np.nan_to_num(recoded, nan=NEW_LEVEL)[inverse]}
        return values

    def make_label(self, label: str) -> str:
        """A result's column label, with a trailing underscore if it is a variable's name."""
        return self.make_label(f"{label}_") if label in self.variables else label

    def get_variable(self, name: object, argument: str) -> Variable:
        """The variable called `name`, which the user passed in `argument`."""
        if str(name) not in self.variables:
            raise ValueError(
                f"{argument} names {name!r}, which is not a variable of the fit: "
                f"use {format_list(list(self.variables))}."
            )
        return self.variables[str(name)]

    def get_training_values(self, name: str) -> Floats:
        """A variable's encoded values at the rows that the mean used."""
        return next(
            result.values[name][fit.inference.sample.rows]
            for fit in self._fits
            for result in fit.fits
            if name in result.design.names
        )

    def is_binary(self, name: str) -> bool:
        """Whether the variable is a boolean or a number whose training values are 0 and 1."""
        if self.variables[name].kind != "number" or self.ranges[name] != (0, 1):
            return False
        return bool(np.isin(self.get_training_values(name), (0, 1)).all())

    def find_binary_names(self, names: Sequence[str], bounds: Any) -> list[str]:
        """The binary variables among `names`, except the numbers that `bounds` makes continuous."""
        bounded = set(map(str, _normalize_bounds(names, bounds)))
        return [
            name
            for name in filter(self.is_binary, names)
            if name not in bounded or self.variables[name].source_type == "boolean"
        ]

    def get_boolean_defaults(self) -> dict[str, float]:
        """False for each boolean, for the analyses that need continuous variables."""
        names = [name for name, each in self.variables.items() if each.source_type == "boolean"]
        return {name: self.ranges[name][0] for name in names}

    def describe_defaults(self, fixed: Any) -> tuple[str, ...]:
        """A sentence for each factor that `fixed` omits, with the level that it gets."""
        given, sentences = self.encode_fixed(fixed), []
        for name, code in self.resolve_fixed(fixed).items():
            variable = self.variables[name]
            if name in given or not variable.is_factor:
                continue
            if variable.is_random:
                sentences.append(f"{name} is a random effect: this is the population mean.")
            elif len(variable.levels) - len(variable.absent) > 1:
                sentences.append(
                    f"{name} is fixed at its first level, {variable.decode(code)[0]!r}, and not "
                    "optimised: name another level in fixed to compare."
                )
        return tuple(sentences)

    def encode_fixed(self, fixed: Any) -> dict[str, Floats]:
        """Encode the user's `fixed`: one value or several for each name."""
        if fixed is None:
            return {}
        if not hasattr(fixed, "items") and not hasattr(fixed, "columns"):
            raise TypeError('fixed must map names to values, such as {"temp": 175}.')
        keys = (
            fixed.keys()
            if hasattr(fixed, "keys")
            else getattr(fixed, "column_names", fixed.columns)
        )
        return {str(key): self.get_variable(key, "fixed").encode(fixed[key]) for key in keys}

    def resolve_fixed(self, fixed: Any) -> dict[str, float]:
        """One value for each variable in `fixed`, each factor (its first level) and constant."""
        resolved = {
            name: NEW_LEVEL if self.variables[name].is_random else lower
            for name, (lower, upper) in self.ranges.items()
            if self.variables[name].is_factor or lower == upper
        }
        for name, numbers in self.encode_fixed(fixed).items():
            if len(numbers) != 1 or not np.isfinite(numbers[0]):
                raise ValueError(f"fixed must give one finite value for {name!r}.")
            resolved[name] = float(numbers[0])
        return resolved

    def get_free_names(self, fixed: Mapping[str, Any]) -> list[str]:
        if not (names := [name for name in self.variables if name not in fixed]):
            raise ValueError("No numeric variable is left to vary: remove one from fixed.")
        return names

    def resolve_bounds(self, names: Sequence[str], bounds: Any) -> tuple[Floats, Floats]:
        """The lower and upper bounds of `names`; the data's range where `bounds` gives none."""
        limits = np.array([self.ranges[name] for name in names])
        for name, pair in _normalize_bounds(names, bounds).items():
            variable = self.get_variable(name, "bounds")
            if variable.name not in names:
                raise ValueError(f"bounds names {name!r}, which is fixed: remove it from bounds.")
            if np.ndim(pair) != 1 or len(pair) != 2:
                raise ValueError(f"bounds for {name!r} must be (lower, upper), not {pair!r}.")
            row = limits[names.index(variable.name)]
            for side, value in enumerate(pair):
                if value is not None:
                    row[side] = variable.encode(value)[0]
            if not (np.isfinite(row).all() and row[0] < row[1]):
                raise ValueError(f"bounds for {name!r} must be finite, with lower < upper.")
        return limits[:, 0], limits[:, 1]

    def decode_point(self, values: Values) -> pd.Series[Any]:
        """One point in the user's types and units."""
        names = [name for name in self.variables if name in values]
        decoded = [self.variables[name].decode(values[name])[0] for name in names]
        is_numeric = all(self.variables[name].kind == "number" for name in names)
        return pd.Series(decoded, index=names, dtype=np.float64 if is_numeric else object)

    def decode_table(self, values: Values) -> pd.DataFrame:
        """Points in the user's types and units, a row each."""
        columns = {name: each.decode(values[name]) for name, each in self.variables.items()}
        return pd.DataFrame(columns).infer_objects()


def _normalize_bounds(names: Sequence[str], bounds: Any) -> dict[Any, Any]:
    """Convert each accepted form of `bounds` to a mapping from name to pair."""
    if bounds is None or hasattr(bounds, "items"):
        return {} if bounds is None else dict(bounds.items())
    if len(names) == 1 and np.ndim(bounds) == 1:
        return {names[0]: bounds}
    if np.ndim(bounds) != 2 or len(bounds) != len(names):
        raise ValueError(
            f"bounds must map names to (lower, upper), or list one each for {format_list(names)}."
        )
    return dict(zip(names, bounds, strict=True))
