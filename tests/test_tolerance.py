"""Fast summation keeps `smooth_tol` (a slice of bench/tolerance.py), and `edf_` stays close."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from tolerance import Case, compute_relative_errors
from workloads import DESIGNS, Workload

import modelrobust as mr
from modelrobust.selection import criterion_value


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize(
    "settings",
    [
        {"d": 1, "n": 2000, "bandwidth": 0.02, "degree": 2},
        {"d": 1, "n": 2000, "bandwidth": 0.1, "robust": True},
        {"d": 2, "n": 4000, "bandwidth": 0.08},
        {"d": 2, "n": 2000, "bandwidth": 0.2, "passes": 3},
        {"d": 3, "n": 4000, "bandwidth": 0.3, "degree": 0},
        {"d": 5, "n": 2000, "bandwidth": 0.6},
        # These are large and wide enough for an expansion.
        {"d": 4, "n": 6000, "bandwidth": 0.6, "passes": 2},
        {"d": 4, "n": 5000, "bandwidth": 1.5, "degree": 2},
        {"d": 6, "n": 6000, "bandwidth": 1, "degree": 0},
    ],
    ids=str,
)
def test_fitted_values_and_predictions_keep_the_tolerance(design, settings):
    assert np.max(compute_relative_errors(Case(design, **settings))) <= 1


def test_the_sweep_does_reach_fast_summation():
    assert compute_relative_errors(Case("uniform", 2, 4000, 0.08), (1e-2,))[0] > 1e-6


@pytest.mark.parametrize("design", ["uniform", "lognormal", "clustered"])
@pytest.mark.parametrize(
    "bandwidth", [[0.1, 0.2], [0.2, 20, 0.5, 3, 20]], ids=["grid", "expansion"]
)
def test_standard_errors_and_press_stay_near_those_of_exact_sums(design, bandwidth):
    (X,), (y,) = Workload(len(bandwidth), 8000, design=design).sample()
    fast, exact = (
        mr.LocalRegression(bandwidth=bandwidth, smooth_tol=tol).fit(X, y) for tol in (1e-4, 0)
    )
    assert_allclose(fast.predict_frame(X)["se"], exact.predict_frame(X)["se"], rtol=0.02)
    assert criterion_value(fast, "press") == pytest.approx(criterion_value(exact, "press"), 1e-4)


@pytest.mark.parametrize("design", ["uniform", "lognormal", "clustered", "tied"])
@pytest.mark.parametrize(
    ("estimator", "d"),
    [
        (mr.LocalRegression(bandwidth=0.3, passes=4), 1),
        (mr.LocalRegression(bandwidth=0.05, passes=2), 2),
        (mr.LocalRegression(span=0.3, kernel="tricube", passes=3), 2),
        (mr.MRR(bandwidth=0.15, mixing=0.8), 2),
        (mr.ORMRR(bandwidth=0.2, mixing=1, passes=8), 2),
        (mr.Hatlink(bandwidth=0.5, mixing=0.5, passes=4), 5),
    ],
    ids=str,
)
def test_edf_is_within_two_percent_of_the_dense_trace(estimator, d, design):
    (X,), (y,) = Workload(d, 900, design=design).sample()
    fit = estimator.fit(X, y)
    assert fit.edf_ == pytest.approx(np.trace(fit.hat_matrix()), rel=0.02)
