"""Which pairs of variables interact."""

from itertools import combinations

import numpy as np

from modelrobust._analysis.effects.decomposition import Decomposition, select_midpoints
from modelrobust._analysis.effects.options import OPTIONS
from modelrobust._types import Floats


def find_interacting_pairs(decomposition: Decomposition) -> list[tuple[int, int]]:
    """The indices of the pairs that interact most, strongest first.

    A pair's strength is a quarter of the mean square of the prediction's second difference, when
    both variables take their values from another row: for independent variables, the variance of
    all the interactions that contain the pair. Only pairs of the variables whose first differences
    depart most from their terms' are measured.
    """
    sample, terms = decomposition.sample, decomposition.sample_terms
    variable_count, sample_count = sample.shape
    if variable_count < 2 or decomposition.variances[-1] <= decomposition.min_variance:
        return []
    rows = np.resize(select_midpoints(sample_count, OPTIONS.pair_rows), OPTIONS.pair_rows)
    donors = np.random.default_rng(0).permutation(rows)
    original = decomposition.sample_predictions[rows]
    changes = decomposition.predict_substituted(
        sample,
        np.tile(rows, variable_count),
        np.repeat(np.arange(variable_count), len(rows)),
        sample[:, donors].ravel(),
    ).reshape(variable_count, -1)
    changes -= original
    departures = _compute_mean_square(changes - (terms[:, donors] - terms[:, rows]))
    candidates = np.argsort(-departures, kind="stable")[: OPTIONS.pair_variables]
    pairs = list(combinations(sorted(candidates.tolist()), 2))

    points = np.tile(sample[:, None, rows], (1, len(pairs), 1))
    for position, pair in enumerate(pairs):
        points[pair, position] = sample[np.ix_(pair, donors)]
    joint = decomposition.predict_rows(points.reshape(variable_count, -1)).reshape(len(pairs), -1)
    strengths = _compute_mean_square(joint - original - changes[pairs, :].sum(axis=1)) / 4
    strongest = np.argsort(-strengths, kind="stable")[: OPTIONS.max_pairs]
    return [pairs[index] for index in strongest if strengths[index] > decomposition.min_variance]


def _compute_mean_square(differences: Floats) -> Floats:
    """The mean square along axis 1, with 0 for a point at which the formula is undefined."""
    return np.asarray(np.nansum(differences**2, axis=1) / differences.shape[1])
