"""All fits share a factor's levels, but each may predict only those that it has rows of."""

from dataclasses import replace

import numpy as np

from modelrobust._data.table import format_list
from modelrobust._formula.encoder import FeatureEncoder
from modelrobust._results.arrays import is_used
from modelrobust._results.fit_result import FitResult
from modelrobust._types import Flags, Floats, Integers
from modelrobust._warnings import warn


class SeenLevels:
    """The factor levels that occur in the used rows of each fit."""

    def __init__(self, fitted: FitResult) -> None:
        self._encoder, state = fitted.design, fitted.state
        self._seen: dict[int, Flags] = {}  # by the factor's column: (fits, levels)
        for position, variable in enumerate(self._encoder.variables):
            if variable.levels and not variable.is_random:
                responses, rows = np.nonzero(is_used(state.row_status))
                fits = state.groups[rows] if state.groups.size else responses
                codes = state.columns[position, rows]
                known = (fits >= 0) & ~np.isnan(codes)
                seen = np.zeros((len(state.status), len(variable.levels)), dtype=bool)
                seen[fits[known], codes[known].astype(np.int64)] = True
                seen[state.status != 0] = True  # their predictions are NaN anyway
                self._seen[position] = seen

    def get_encoder(self, fit: int) -> FeatureEncoder:
        """The encoder, with the levels that this fit lacks marked as absent."""
        variables = list(self._encoder.variables)
        for position, seen in self._seen.items():
            absent = tuple(variables[position].levels[k] for k in np.flatnonzero(~seen[fit]))
            variables[position] = variables[position]._replace(absent=absent)
        return replace(self._encoder, variables=tuple(variables))

    def mask_unseen_levels(self, numbers: list[Floats], fits: Integers) -> Integers:
        """Each row's fit, or -1 with a warning if that fit has not seen the row's level."""
        for position, seen in self._seen.items():
            codes = np.nan_to_num(numbers[position]).astype(np.int64)
            unseen = ~seen[fits, codes] & (fits >= 0) & ~np.isnan(numbers[position])
            if unseen.any():
                variable = self._encoder.variables[position]
                levels = [variable.levels[code] for code in np.unique(codes[unseen])]
                warn(
                    f"Column {variable.name!r} holds {format_list(levels)} in rows whose own fit "
                    "has not seen that level, so their predictions are NaN."
                )
                fits = np.where(unseen, -1, fits)
        return fits
