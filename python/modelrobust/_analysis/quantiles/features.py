"""The variables along which the errors' distribution may change, with a basis for each."""

from typing import NamedTuple

import numpy as np
lazy from scipy.special import chdtrc

from modelrobust._analysis.quantiles.options import OPTIONS
from modelrobust._types import Floats


class Feature(NamedTuple):
    """Curves are linear between the knots, and constant beyond them."""

    column: int
    knots: Floats
    knot_basis: Floats  # (knots, terms), centred over the rows and scaled by the prior amplitudes
    row_basis: Floats  # (rows, terms)


def make_feature(index: int, column: Floats, is_factor: bool) -> Feature:
    """Indicators of a factor's levels; else cosines of the mean of the rank and the value."""
    if is_factor:
        levels, counts = np.unique(column, return_counts=True)
        levels = levels[np.argsort(-counts, kind="stable")[: OPTIONS.max_levels]]
        knots = np.unique([levels - 1, levels, levels + 1])  # any other level has no indicator
        basis = 1.0 * np.equal.outer(knots, levels)
    else:
        ordered = np.sort(column)
        indices = np.linspace(0, len(column) - 1, OPTIONS.knot_count).round().astype(np.int64)
        knots = np.unique(ordered[indices])
        ranks = np.searchsorted(ordered, knots) + np.searchsorted(ordered, knots, "right")
        position = (_rescale(ranks) + _rescale(knots)) / 2
        orders = np.arange(1, min(OPTIONS.term_count, len(knots)))
        cosines = np.cos(np.pi * np.outer(position, orders)) * orders**-OPTIONS.term_decay
        basis = np.column_stack([4 * position, cosines])
    fractions = np.interp(column, knots, np.arange(len(knots)))
    left = np.minimum(fractions.astype(np.int64), len(knots) - 2)
    rows = basis[left] + (fractions - left)[:, None] * np.diff(basis, axis=0)[left]
    means = rows.mean(axis=0)
    return Feature(index, knots, basis - means, rows - means)


def select_features(columns: list[Floats], is_factor: list[bool], errors: Floats) -> list[Feature]:
    """Features for the columns on which the errors' ranks depend most, without duplicates."""
    ranks = _compute_ranks(errors)
    bins = [
        np.unique(column, return_inverse=True)[1]
        if factor
        else (_compute_ranks(column) * 8).astype(np.int64)
        for column, factor in zip(columns, is_factor, strict=True)
    ]
    order = [index for index, each in enumerate(bins) if np.ptp(each) > 0]
    if len(order) > OPTIONS.feature_count:
        order.sort(key=lambda index: _test_dependence(bins[index], ranks))
    selected: list[int] = []
    for index in order:
        is_new = not any(np.array_equal(bins[index], bins[each]) for each in selected)
        if is_new and len(selected) < OPTIONS.feature_count:
            selected.append(index)
    return [make_feature(index, columns[index], is_factor[index]) for index in selected]


def _compute_ranks(values: Floats) -> Floats:
    """In (0, 1); ties share their mean rank."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks: Floats = (np.cumsum(counts) - counts / 2)[inverse] / len(values)
    return ranks


def _test_dependence(bins: np.ndarray, ranks: Floats) -> tuple[float, float]:
    """The p-value of rank tests of location and spread across `bins`, and minus the statistic."""
    counts, statistic = np.bincount(bins), 0.0
    for scores in (ranks - 0.5, (ranks - 0.5) ** 2):
        sums = np.bincount(bins, scores - scores.mean())
        statistic += np.sum(sums**2 / np.maximum(counts, 1)) / (scores.var() + 1e-12)
    return float(chdtrc(2 * (np.count_nonzero(counts) - 1), statistic)), -statistic


def _rescale(ordered: np.ndarray) -> Floats:
    scaled: Floats = (ordered - ordered[0]) / (ordered[-1] - ordered[0])
    return scaled
