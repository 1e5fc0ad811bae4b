"""A slice of bench/accuracy.py: the default fit beside M-regression and mgcv."""

import numpy as np
import pytest
from accuracy import FIRST_SEED, compute_errors, predict_draws
from accuracy_families import Cell, make_draw
from accuracy_peers import run_r_peer
from workloads import Workload, compute_true_mean

import modelrobust as mr

# With the model misspecified, by family: the error over M-regression's in docs/accuracy.md, for
# clean and for contaminated errors. The tests use the same draws. Four are up to 4% stricter.
DOCUMENTED_RATIOS = {
    "saddle120": (0.111, 0.150),
    "kink100": (0.0292, 0.0347),
    "bump200": (0.145, 0.175),
    "cube125": (0.282, 0.273),
    "skewed150": (0.0333, 0.0583),
    "replicated75": (0.113, 0.155),
    "heavy120": (0.0921, 0.160),
}
MAX_REGRESSION = 1.15

every_family = pytest.mark.parametrize("family", DOCUMENTED_RATIOS)
clean_and_contaminated = pytest.mark.parametrize("contaminated", [False, True])


def make_draws(cell, count=20):
    return [make_draw(cell, FIRST_SEED + index) for index in range(count)]


def compute_mse(estimator, draws):
    return np.mean(compute_errors(predict_draws(estimator, draws), draws) ** 2)


def compute_ratio_to_m_regression(draws):
    m_regression = mr.LinearModel(model="quadratic", loss="huber")
    return compute_mse(mr.ORMRR(), draws) / compute_mse(m_regression, draws)


@every_family
@clean_and_contaminated
def test_a_correct_model_loses_little_to_m_regression(family, contaminated):
    assert compute_ratio_to_m_regression(make_draws(Cell(family, False, contaminated), 100)) <= 1.15


@every_family
@clean_and_contaminated
def test_a_misspecified_model_keeps_its_documented_gain(family, contaminated):
    ratio = compute_ratio_to_m_regression(make_draws(Cell(family, True, contaminated)))
    assert ratio <= MAX_REGRESSION * DOCUMENTED_RATIOS[family][contaminated]


def test_the_smooth_is_kept_on_the_published_example():
    draws = make_draws(Cell("saddle49", misspecified=True, contaminated=False))
    assert compute_mse(mr.ORMRR(), draws) <= MAX_REGRESSION * 0.622
    assert all(mr.ORMRR().fit(draw.X, draw.y).mixing_ > 0 for draw in draws)


def test_variables_that_do_not_matter_get_wide_bandwidths():
    (draw,) = make_draws(Cell("two_of_8", misspecified=True, contaminated=True), 1)
    bandwidths = mr.ORMRR().fit(draw.X, draw.y).bandwidth_
    assert 3 * bandwidths[:2].max() < bandwidths[2:].min()


def test_a_large_fit_finds_the_pair_that_its_first_sample_cannot_show():
    (X,), (y,) = Workload(5, 100_000).sample()
    fit = mr.ORMRR(smoother="local").fit(X, y)
    assert fit.bandwidth_[:2].max() < 0.3
    assert np.mean((fit.fitted_ - compute_true_mean(X)) ** 2) < 0.003


@pytest.mark.usefixtures("rscript")
@pytest.mark.parametrize(
    ("peer", "misspecified", "documented_ratio"),
    [("gam", False, 0.0744), ("gam", True, 0.596), ("loess", False, 0.322), ("loess", True, 0.477)],
)
def test_against_r(peer, misspecified, documented_ratio, tmp_path):
    draws = make_draws(Cell("saddle120", misspecified, contaminated=True))
    peer_mse = np.mean(compute_errors(run_r_peer(peer, draws, tmp_path), draws) ** 2)
    assert compute_mse(mr.ORMRR(), draws) / peer_mse <= MAX_REGRESSION * documented_ratio
