"""Grids along one variable that resolve each fit's curve, over any number of decades."""

from dataclasses import dataclass

import numpy as np

from modelrobust._results.arrays import BatchFitArrays, is_used
from modelrobust._specification.spec import Spec
from modelrobust._types import Floats, Integers

KNEE_FRACTION = 0.25  # of the range: nodes are geometric below it, and equally spaced above
ZERO_SHIFT_FRACTION = 1 / 16  # of the smallest positive value: the resolution near 0
CELLS_PER_LENGTH_SCALE = 8  # so that no cell has two turning points; also per factor of e
MAX_CELLS = 2**16  # limits time and memory for a very narrow smooth


def list_used_rows(state: BatchFitArrays) -> tuple[Integers, Integers]:
    """The fit and the row of every use of a row by a successful fit."""
    responses, rows = np.nonzero(is_used(state.row_status))
    fits = state.groups[rows] if state.groups.size else responses
    is_valid = state.status[fits] == 0
    return fits[is_valid], rows[is_valid]


def find_smallest_positive(state: BatchFitArrays, column: int) -> Floats:
    """Each fit's smallest positive value in a column; infinite if it has none."""
    fits, rows = list_used_rows(state)
    x, smallest = state.columns[column, rows], np.full(len(state.status), np.inf)
    np.minimum.at(smallest, fits, np.where(x > 0, x, np.inf))
    return smallest


def _invert_softplus(z: Floats) -> Floats:
    return np.asarray(np.log(np.expm1(z)))


@dataclass(frozen=True)
class Grids:
    """For each fit, x = lower - shift + knee * log(1 + exp(t)) at equal steps of t.

    A fit's grid depends on that fit alone, so that it is the same inside a batch and out of it.
    """

    lower: Floats
    upper: Floats
    knee: Floats
    shift: Floats
    t_lower: Floats
    t_range: Floats
    cell_counts: Integers  # powers of 2; 0 for a failed fit or an empty range

    def make_nodes(self, fits: Integers, cell_count: int) -> Floats:
        """The nodes (len(fits), cell_count + 1), from `lower` to `upper`."""
        f = fits[:, None]
        t = self.t_lower[f] + self.t_range[f] * np.linspace(0, 1, cell_count + 1)
        nodes: Floats = self.lower[f] + (self.knee[f] * np.log1p(np.exp(t)) - self.shift[f])
        nodes[:, 0], nodes[:, -1] = self.lower[fits], self.upper[fits]
        return nodes

    def find_nearest_nodes(self, fits: Integers, x: Floats) -> Integers:
        """The index of the node nearest to each x, which must be within its fit's range."""
        t = _invert_softplus((x - self.lower[fits] + self.shift[fits]) / self.knee[fits])
        fraction = np.clip((t - self.t_lower[fits]) / self.t_range[fits], 0, 1)
        return np.asarray(np.rint(fraction * self.cell_counts[fits]), np.int64)


def make_grids(
    spec: Spec,
    state: BatchFitArrays,
    column: int,
    min_cells: int,
    bounds: tuple[Floats | float, Floats | float] | None = None,
) -> Grids:
    """Each fit's grid over `bounds`, or else over its data's range in `column`."""
    data_range = state.lower[:, column], state.upper[:, column]
    lower, upper = (np.broadcast_to(end, len(state.status)) for end in bounds or data_range)
    is_valid = (state.status == 0) & (upper > lower)
    width = np.where(is_valid, upper - lower, np.nan)
    zero_shift = ZERO_SHIFT_FRACTION * find_smallest_positive(state, column)
    shift = np.select([lower > 0, lower == 0], [lower, zero_shift], np.inf)
    shift = np.clip(shift, 1e-200 * width, 8 * width)  # from 8 widths on, the steps are equal
    knee = KNEE_FRACTION * width
    t_lower = _invert_softplus(shift / knee)
    t_range = _invert_softplus((shift + width) / knee) - t_lower

    length_scale = np.ones(len(width))  # in units of the knee
    if column in spec.smooth_columns:
        bandwidth = state.bandwidth[:, spec.smooth_columns.index(column)]
        fraction = spec.span / 4 if spec.span else bandwidth
        smooth_scale = fraction * (data_range[1] - data_range[0]) / knee
        length_scale = np.where((state.mixing > 0) & (smooth_scale > 0), smooth_scale, 1)
    required = CELLS_PER_LENGTH_SCALE * t_range / np.minimum(length_scale, 1)
    rounded = 2 ** np.ceil(np.log2(np.clip(required, min_cells, MAX_CELLS)))
    cell_counts = np.where(is_valid, rounded, 0).astype(np.int64)
    return Grids(lower, upper, knee, shift, t_lower, t_range, cell_counts)
