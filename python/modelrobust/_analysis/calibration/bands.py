"""Curves tabulated with their interval bands: roots, and the intervals around them."""

import numpy as np
lazy from scipy.special import stdtrit

from modelrobust._analysis.calibration.curves import Curves
from modelrobust._analysis.calibration.roots import OPTIONS, find_roots, refine_roots
from modelrobust._analysis.log_scale import find_log_scale_fits
from modelrobust._types import Floats, Integers

MAX_MARGIN = 1e150  # replaces an infinite half-width, so that its square is finite


class TabulatedBands:
    """Row r of each table is curve `curve_ids[r]`, at its `nodes` and a margin on each side."""

    def __init__(self, curves: Curves, curve_ids: Integers, nodes: Floats, level: float) -> None:
        self.curves, self.curve_ids = curves, curve_ids
        is_log = find_log_scale_fits(curves.fit_set.fitted, curves.name)[curves.fits[curve_ids]]
        self._is_positive = is_log & (nodes[:, 0] >= 0)
        self.inner = slice(OPTIONS.margin_cells, -OPTIONS.margin_cells)
        self.x = self._add_margins(self._move_to_turning_points(nodes))
        band = curves.compute_intervals(self.x, curve_ids[:, None], level)
        self.mean, self.se = band["prediction"], band["se"]

        def square_margins(*bounds: Floats) -> Floats:
            return np.square(np.minimum(np.abs(np.array(bounds) - self.mean), MAX_MARGIN))

        # Squared half-widths (2, curves, nodes), below and above: of the mean, and of the noise.
        self._mean_squares = square_margins(band["lower"], band["upper"])
        new_squares = square_margins(band["new_lower"], band["new_upper"])
        self._noise_squares = np.maximum(new_squares - self._mean_squares, 0)
        fit_set, fits = curves.fit_set, curves.fits[curve_ids, None]
        if (codes := fit_set.fitted.state.family[fits]).any():
            # A count's quantiles do not scale with the replicates, but its variance does.
            variances = fit_set.compute_family_variances(self.mean, fits)
            squares = stdtrit(fit_set.residual_df[fits], (1 + level) / 2) ** 2 * variances
            self._noise_squares = np.where(codes, squares, self._noise_squares)

    def get_margins(
        self, is_above: Integers, rows: Integers, nodes: Integers, ratio: Floats
    ) -> Floats:
        """Half-widths for a reading with `ratio` times the noise variance of the mean weight."""
        at = is_above, rows, nodes
        return np.sqrt(self._mean_squares[at] + ratio * self._noise_squares[at])

    def find_roots(self, rows: Integers, readings: Floats) -> tuple[Integers, Integers, Floats]:
        """Each root of each reading on its row: the reading's index, the cell and the root."""
        inner = np.full(self.mean.shape, np.nan)
        inner[:, self.inner] = self.mean[:, self.inner]
        # A reading that misses a turning point or an end of the range by rounding alone reaches it.
        low, high = (extreme.reduce(inner, axis=1)[rows] for extreme in (np.fmin, np.fmax))
        nearest, rounding = np.clip(readings, low, high), np.spacing(np.maximum(-low, high))
        tolerance = OPTIONS.range_tolerance * (high - low) + 256 * rounding
        readings = np.where(np.abs(nearest - readings) <= tolerance, nearest, readings)
        return find_roots(self.curves.predict, self.curve_ids, self.x, inner, rows, readings)

    def find_interval_ends(
        self, rows: Integers, cells: Integers, roots: Floats, y: Floats, ratios: Floats, step: int
    ) -> Floats:
        """The first x below (step -1) or above (step 1) each root at which the band excludes `y`.

        If there is none it is infinite, or 0 on a log scale. Half-widths are linear in each cell.
        """
        first_nodes = cells + (step > 0)
        found, node = self._find_excluding_nodes(rows, first_nodes, y, ratios, step)
        ends = np.where(self._is_positive[rows] & (step < 0), 0.0, step * np.inf)
        rows, roots, y, ratios = rows[found], roots[found], y[found], ratios[found]
        sign, nodes = np.sign(y - self.mean[rows, node]), np.array([node - step, node])
        margins = self.get_margins((sign > 0).astype(np.int64), rows, nodes, ratios)
        (a, b), (f_a, f_b) = self.x[rows, nodes], sign * (y - self.mean[rows, nodes]) - margins
        slopes, ids = (margins[0] - margins[1]) / (a - b), self.curve_ids[rows]

        def compute_excess(x: Floats, i: Integers) -> Floats:
            margin: Floats = margins[1, i] + slopes[i] * (x - b[i])
            return sign[i] * (y[i] - self.curves.predict(x, ids[i])) - margin

        is_own_cell = node == first_nodes[found]
        a = np.where(is_own_cell, roots, a)
        f_a = np.where(is_own_cell, -margins[1] - slopes * (roots - b), f_a)
        ends[found] = np.clip(
            refine_roots(compute_excess, a, b, f_a, f_b), *np.sort([a, b], axis=0)
        )
        return ends

    def _find_excluding_nodes(
        self, rows: Integers, first_nodes: Integers, y: Floats, ratios: Floats, step: int
    ) -> tuple[Integers, Integers]:
        """Scan outwards in growing blocks. Returns the entries that have such a node, and it."""
        result, active = np.full(len(rows), -1), np.arange(len(rows))
        last_node, scanned_count = self.x.shape[1] - 1, 0
        while len(active):
            width = max(min(4 + scanned_count, OPTIONS.max_batch_nodes // len(active)), 1)
            nodes = first_nodes[active, None] + step * (scanned_count + np.arange(width))
            nodes, row = np.clip(nodes, 0, last_node), rows[active, None]
            deviations = y[active, None] - self.mean[row, nodes]
            is_above = (deviations > 0).astype(np.int64)
            excludes = np.abs(deviations) > self.get_margins(
                is_above, row, nodes, ratios[active, None]
            )
            is_found = excludes.any(axis=1)
            result[active[is_found]] = nodes[is_found, excludes[is_found].argmax(axis=1)]
            active = active[~is_found & (nodes[:, -1] != (last_node if step > 0 else 0))]
            scanned_count += width
        found = np.flatnonzero(result >= 0)
        return found, result[found]

    def _move_to_turning_points(self, x: Floats) -> Floats:
        """Otherwise two roots on either side of a peak could share a cell, and both be missed."""
        with np.errstate(divide="ignore", invalid="ignore"):
            slopes = np.diff(self.curves.predict(x, self.curve_ids[:, None])) / np.diff(x)
        before, after, middles = slopes[:, :-1], slopes[:, 1:], x[:, :-1] + np.diff(x) / 2
        turns = np.sign(before) * np.sign(after) < 0
        fractions = before[turns] / (before[turns] - after[turns])
        x[:, 1:-1][turns] = middles[:, :-1][turns] + fractions * np.diff(middles)[turns]
        return x

    def _add_margins(self, x: Floats) -> Floats:
        """Wider cells for one range on each side; on a log scale, those below approach 0."""
        lower, upper, counts = x[:, :1], x[:, -1:], np.arange(1, OPTIONS.margin_cells + 1)
        steps = (upper - lower) * (counts / OPTIONS.margin_cells) ** 2
        towards_zero = np.where(lower > 0, lower * np.exp(-(counts**2) / 64), np.nan)
        below = np.where(self._is_positive[:, None], towards_zero, lower - steps)
        return np.hstack([below[:, ::-1], x, upper + steps])
