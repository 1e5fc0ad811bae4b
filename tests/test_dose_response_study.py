"""The dose-response study simulates and scores what it says."""

import numpy as np
import pytest
from dose_response import DOSES, TEST_DOSES, TRUTHS, make_draws, score_results
from scipy.interpolate import CubicSpline


@pytest.mark.parametrize("truth", TRUTHS)
def test_the_true_dose_halves_the_true_curve(truth):
    draws, true_doses = make_draws(truth, True, 5, 0)
    assert TRUTHS[truth](np.array([0, 1e15])) == pytest.approx([100, 0], abs=1e-3)
    for draw, dose in zip(draws, true_doses, strict=True):
        curve = CubicSpline(np.log(TEST_DOSES), draw.truth)
        assert curve(np.log(dose)) == pytest.approx(50, abs=0.01)
        means = np.append([100] * 3, curve(np.log(DOSES[3:])))
        assert np.count_nonzero(np.abs(draw.y - means) > 16) == 3


def test_a_failed_fit_counts_as_not_covering():
    draws, true_doses = make_draws("right", False, 2, 0)
    curves = np.array([draws[0].truth + 2, np.nan * draws[1].truth])
    doses = np.array([true_doses[0] * np.array([1.1, 0.9, 1.3]), [np.nan] * 3])
    scores = score_results(draws, true_doses, curves, doses)
    assert list(scores.values()) == pytest.approx([4, 10, 0.5, 40, 0.5])
