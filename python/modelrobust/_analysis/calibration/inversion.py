"""Calibration: the values of one variable that give a reading."""

from typing import Any

import numpy as np
import pandas as pd

from modelrobust._analysis.calibration.bands import TabulatedBands
from modelrobust._analysis.calibration.curves import Curves
from modelrobust._analysis.calibration.fit_set import FitSet
from modelrobust._analysis.calibration.reading_variance import ReadingVariance
from modelrobust._analysis.calibration.roots import OPTIONS
from modelrobust._analysis.log_scale import find_log_scale_fits
from modelrobust._data.table import as_table, check_row_alignment, format_list
from modelrobust._data.vectors import read_vector
from modelrobust._inference.sample import find_replicate_groups
from modelrobust._specification.settings import check_level
from modelrobust._types import Flags, Floats, Integers

STATUSES = np.array(["ok", "several", "open", "not reached", "missing"], dtype=object)


def invert(
    fit: Any,
    y: Any,
    *,
    variable: Any = None,
    fixed: Any = None,
    bounds: Any = None,
    interval: str = "new",
    level: float = 0.95,
    replicates: Any = 1,
    sample_weight: Any = None,
    groups: Any = None,
) -> pd.DataFrame:
    """Find every value of `variable` at which the fit equals each reading in `y`.

    Parameters
    ----------
    fit : fitted estimator or ManyFits
    y : float or array-like of shape (n_readings,)
        The readings; NaN for a missing one.
    variable : str, optional
        The variable to solve for. The default is the only numeric one that is not in `fixed`.
    fixed : mapping or table, optional
        Every other variable's value: one, or one per reading.
    bounds : (lower, upper), optional
        The search range. The default is the range of the data.
    interval : {"new", "mean"}, default "new"
        Whether a reading is a new observation or a true mean.
    level : float, default 0.95
        The confidence level.
    replicates : int or array-like of shape (n_readings,), default 1
        The number of observations that each reading is the mean of.
    sample_weight : float or array-like of shape (n_readings,), optional
        The weight of one such observation, in the unit of the training weights. The default is the
        weight that the training rows imply at the root.
    groups : key, or array or table of shape (n_readings,), optional
        For a `ManyFits`, the key of each reading's fit. By default every fit inverts every reading,
        and the result is indexed by key.

    Returns
    -------
    pandas.DataFrame
        A row for each root, and one for each reading without a root. `reading` is the position
        in `y`, and `y` its value. `lower` and `upper` enclose the values around `estimate` that
        are consistent with the reading. `status` is one of:

        - "ok": the only root;
        - "several": one of the reading's roots;
        - "open": the only root, and `lower` or `upper` is infinite (or 0, on a log scale);
        - "not reached": no root within `bounds`, so the estimate is NaN. Wider bounds extrapolate;
        - "missing": the reading or one of its fixed values is missing, or it has no fit.
    """
    if interval not in ("new", "mean"):
        raise ValueError(f'interval must be "new" or "mean", not {interval!r}.')
    check_level(level)
    fit_set = FitSet(fit)
    y = np.atleast_1d(y) if np.isscalar(y) else y
    readings = read_vector(y, "y")
    if np.isinf(readings).any():
        raise ValueError("y holds an infinity: correct it, or make it missing (NaN).")
    fixed = fit_set.encode_fixed(fixed)
    name, factors = fit_set.resolve_variable(variable, fixed)
    if factors:
        raise ValueError(f"To solve for {name!r}, give {format_list(factors)} in fixed.")
    for key, numbers in fixed.items():
        if len(numbers) not in (1, len(readings)) or np.isinf(numbers).any():
            raise ValueError(
                f"fixed must give {key!r} one finite value, "
                f"or one for each of {len(readings)} readings."
            )

    # A query is a reading on one fit: `positions` are the queries' indices in y.
    positions, fits = _assign_fits(fit, fit_set, y, groups)

    def select(numbers: Floats) -> Floats:
        return np.broadcast_to(numbers, len(readings))[positions]

    fixed = {key: select(numbers) for key, numbers in fixed.items()}
    ratios = select((interval == "new") / _read_positive(replicates, "replicates", y))
    weights = None
    if sample_weight is not None:
        weights = select(_read_positive(sample_weight, "sample_weight", y))
    fits = fit_set.mask_unusable_fits(fixed, fits)
    is_complete = np.isfinite(np.stack([readings[positions], *fixed.values()])).all(axis=0) & (
        fits >= 0
    )
    queries = Curves(fit_set, name, fits, fixed)
    limits = _resolve_bounds(fit_set, name, bounds)
    index, roots = _solve(queries, is_complete, readings[positions], ratios, weights, limits, level)

    reaches_zero = find_log_scale_fits(fit_set.fitted, name)[fits[index]] & (roots[1] == 0)
    is_open = np.isinf(roots).any(axis=0) | reaches_zero
    index, roots, status = _add_statuses(is_complete, index, roots, is_open)
    decoded = map(fit_set.space.variables[name].decode, roots)
    columns = {"reading": positions[index], "y": readings[positions[index]]}
    columns |= dict(zip(("estimate", "lower", "upper"), decoded, strict=True))
    frame = pd.DataFrame(columns | {"status": status})
    if fit_set.keys is not None and groups is None:
        frame.index = fit_set.keys.take(index // max(len(readings), 1))
    elif isinstance(y, pd.Series):
        frame.index = y.index.take(positions[index])
    return frame


def _read_positive(data: Any, argument: str, y: Any) -> Floats:
    """One positive number, or one for each reading."""
    if np.isscalar(data):
        data = [data]
    else:
        check_row_alignment({"y": as_table(y, "y"), argument: as_table(data, argument)})
    numbers = read_vector(data, argument)
    if not ((numbers > 0) & np.isfinite(numbers)).all():
        raise ValueError(f"{argument} must be positive and finite.")
    return numbers


def _assign_fits(source: Any, fit_set: FitSet, y: Any, groups: Any) -> tuple[Integers, Integers]:
    """Each query's index in `y`, and its fit or -1."""
    table = as_table(y, "y")
    if groups is None:
        fits, positions = np.indices((fit_set.count, table.row_count)).reshape(2, -1)
        return positions, fits
    if fit_set.keys is None:
        raise ValueError("groups applies to the result of fit_many, not to a single fit.")
    return np.arange(table.row_count), source._get_fit_indices(table, groups)


def _resolve_bounds(fit_set: FitSet, name: str, bounds: Any) -> tuple[float, float] | None:
    """None stands for each fit's own range. One bound that is None is that of all the fits."""
    state, column = fit_set.fitted.state, fit_set.fitted.design.names.index(name)
    ends = np.fmin.reduce(state.lower[:, column]), np.fmax.reduce(state.upper[:, column])
    fit_set.space.ranges[name] = float(ends[0]), float(ends[1])
    (lower,), (upper,) = fit_set.space.resolve_bounds([name], bounds)
    if lower == upper:
        raise ValueError(f"Cannot solve for {name!r}: it is constant in the data.")
    return None if bounds is None else (lower, upper)


def _solve(
    queries: Curves,
    is_complete: Flags,
    y: Floats,
    ratios: Floats,
    weights: Floats | None,
    bounds: tuple[float, float] | None,
    level: float,
) -> tuple[Integers, Floats]:
    """Each root's query, and its estimate, lower and upper bound (3, roots).

    A query's noise variance is `ratios / weights` times that of weight 1.
    """
    # Queries with the same fit and fixed values share a curve.
    complete, fit_set = np.flatnonzero(is_complete), queries.fit_set
    keys = [x[complete] for x in (queries.fits.astype(np.float64), *queries.fixed.values())]
    _, first, curve_ids = np.unique(find_replicate_groups(keys), True, return_inverse=True)
    fixed = {key: numbers[complete[first]] for key, numbers in queries.fixed.items()}
    curves = Curves(fit_set, queries.name, queries.fits[complete[first]], fixed)

    variance = ReadingVariance(fit_set, queries.name)
    solutions = [(np.empty(0, np.int64), np.empty((3, 0)))]
    for batch, nodes in curves.generate_grids(OPTIONS.min_cells, bounds):
        bands, members = TabulatedBands(curves, batch, nodes, level), np.isin(curve_ids, batch)
        rows = np.searchsorted(batch, curve_ids[members])
        found, cells, roots = bands.find_roots(rows, y[complete[members]])
        index, rows = complete[members][found], rows[found]
        if weights is None:
            ratio = variance.compute_ratios(*queries.get_values(roots, index))
        else:
            ratio = variance.mean_weights[queries.fits[index]] / weights[index]
        arguments = rows, cells, roots, y[index], ratios[index] * ratio
        ends = [bands.find_interval_ends(*arguments, step) for step in (-1, 1)]
        solutions.append((index, np.array([roots, *ends])))
    index, roots = (np.concatenate(parts, axis=-1) for parts in zip(*solutions, strict=True))
    return index, roots


def _add_statuses(
    is_complete: Flags, index: Integers, roots: Floats, is_open: Flags
) -> tuple[Integers, Floats, np.ndarray]:
    """Add an entry for each query without a root, and sort by query."""
    root_counts = np.bincount(index, minlength=len(is_complete))
    unsolved = np.flatnonzero(root_counts == 0)
    root_status = np.select([root_counts[index] > 1, is_open], [1, 2], 0)
    status = STATUSES[np.append(root_status, np.where(is_complete[unsolved], 3, 4))]
    index = np.append(index, unsolved)
    roots = np.hstack([roots, np.full((3, len(unsolved)), np.nan)])
    order = np.argsort(index, kind="stable")
    return index[order], roots[:, order], status[order]
