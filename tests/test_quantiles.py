"""predict_quantiles against the true conditional distributions of simulated responses."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import ESTIMATORS, assert_close, make_regression_data
from quantile_families import FAMILIES
from scipy import stats

import modelrobust as mr

pytestmark = [
    pytest.mark.filterwarnings("error::RuntimeWarning"),
    pytest.mark.filterwarnings("ignore::modelrobust.ModelRobustWarning"),
]

LEVELS = [0.05, 0.5, 0.95]
MANY_LEVELS = [1e-9, 0.001, *np.linspace(0.01, 0.99, 25), 0.999, 1 - 1e-9]
GRID = np.linspace(0.005, 0.995, 150)[:, None]


def compute_tail_percents(quantiles, distribution):
    """The probability below the first curve and above the last, in each third of the rows."""
    quantiles = np.asarray(quantiles)
    tails = distribution.cdf(quantiles[:, 0]), distribution.sf(quantiles[:, -1])
    return 100 * np.reshape(tails, (6, -1)).mean(axis=1)


def assert_calibrated(estimator, name, row_count=1000, draw_count=4):
    family = FAMILIES[name]
    percents = [
        compute_tail_percents(
            estimator.fit(*family.sample(row_count, seed)).predict_quantiles(GRID, LEVELS),
            family.get_distribution(GRID.T),
        )
        for seed in range(100, 100 + draw_count)
    ]
    np.testing.assert_allclose(np.mean(percents, axis=0), 5, atol=2)


@pytest.mark.parametrize("name", [name for name in FAMILIES if FAMILIES[name].column_count == 1])
def test_tails_are_calibrated_in_each_third(name):
    assert_calibrated(mr.ORMRR(), name)


@pytest.mark.parametrize(
    "estimator",
    [
        mr.MRR(smoother="local"),
        mr.ORMRR(smoother="gp"),
        mr.ORMRR(bandwidth=0.1, loss="bisquare"),
        mr.Hatlink(),
        mr.LocalRegression(),
        mr.LinearModel(),  # which misses the curve
        mr.DualModel(),
    ],
    ids=repr,
)
def test_every_estimator_is_calibrated(estimator):
    assert_calibrated(estimator, "gamma")


def test_nonlinear_model_with_multiplicative_errors():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=3000)
    distribution = lambda x: stats.lognorm(0.4, scale=10 * x / (0.2 + x))  # noqa: E731
    fit = mr.ORMRR(model=mr.models.MichaelisMenten("x"))
    fit.fit({"x": x}, distribution(x).rvs(random_state=rng))
    quantiles = fit.predict_quantiles({"x": GRID[:, 0]}, LEVELS)
    percents = compute_tail_percents(quantiles, distribution(GRID[:, 0]))
    np.testing.assert_allclose(percents, 5, atol=2)


@pytest.mark.parametrize("row_count", [6, 15, 40])
def test_small_samples_allow_for_the_uncertainty_of_the_fit(row_count):
    """Student's interval leaves exactly 5% on average; pairing with it removes the draws' noise.

    The mean is negative, because a few values that are positive and skewed by chance get a floor.
    """
    rng, differences, truth = np.random.default_rng(row_count), [], stats.norm(-2 * GRID[:, 0] - 3)
    for _ in range(80):
        x = rng.uniform(size=(row_count, 1))
        fit = mr.LinearModel().fit(x, -2 * x[:, 0] - 3 + rng.normal(size=row_count))
        exact = fit.predict_frame(GRID, level=0.9)[["new_lower", "new_upper"]]
        actual = compute_tail_percents(fit.predict_quantiles(GRID, LEVELS), truth)
        differences.append(actual - compute_tail_percents(exact, truth))
    np.testing.assert_allclose(np.mean(differences, axis=0), 0, atol=1)


def test_a_small_balanced_design_gives_the_textbook_interval():
    x, y = np.repeat([-1.0, 1.0], 4), np.array([-1.2, 0.3, 0.1, -0.6, 2.2, 1.4, 2.9, 1.1])
    std = np.sqrt((y[:4].var(ddof=1) + y[4:].var(ddof=1)) / 2)
    expected = y[4:].mean() + stats.t.ppf(LEVELS, 6) * std * np.sqrt(1 + 1 / 4)
    assert_close(
        mr.LinearModel().fit(x[:, None], y).predict_quantiles([[1]], LEVELS).loc[0], expected
    )


@pytest.mark.parametrize("loss", ["huber", "bisquare", "mm"])
def test_rejected_rows_count_in_the_tail(loss):
    rng = np.random.default_rng(1)
    x = rng.uniform(size=4000)
    y = x + rng.normal(size=4000) + 50 * (np.arange(4000) % 10 == 0)
    fit = mr.ORMRR(loss=loss).fit(x[:, None], y)
    expected = 0.5 + np.array([stats.norm.ppf(0.05 / 0.9), stats.norm.ppf(0.5 / 0.9), 50])
    np.testing.assert_allclose(fit.predict_quantiles([[0.5]], LEVELS).loc[0], expected, atol=0.5)


def test_one_gross_outlier_leaves_the_curves_alone():
    X, y = FAMILIES["normal"].sample(500, 0)
    expected = mr.ORMRR().fit(X, y).predict_quantiles(GRID, LEVELS)
    y[7] = 1e9
    actual = mr.ORMRR().fit(X, y).predict_quantiles(GRID, LEVELS)
    assert np.abs(actual - expected).to_numpy().mean() < 0.05


@pytest.mark.parametrize("kind", [*ESTIMATORS, mr.DualModel])
@pytest.mark.parametrize("row_count", [12, 300])
def test_curves_are_ordered_and_positive_even_far_from_the_data(kind, row_count):
    fit = kind().fit(*FAMILIES["log-normal"].sample(row_count, 0))
    quantiles = fit.predict_quantiles(np.linspace(-3, 4, 141)[:, None], MANY_LEVELS).to_numpy()
    assert (quantiles > 0).all()
    assert (np.diff(quantiles, axis=1) >= 0).all()


def test_a_response_with_zeros_stays_non_negative():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(600, 1))
    y = rng.exponential(1 + 3 * x[:, 0]) * (rng.uniform(size=600) < 0.6)
    quantiles = mr.MRR().fit(x, y).predict_quantiles(GRID, LEVELS)
    assert quantiles[0.05].between(0, 0.2).all()
    percents = 60 * np.exp(-quantiles[0.95].to_numpy() / (1 + 3 * GRID[:, 0]))
    np.testing.assert_allclose(percents.reshape(3, -1).mean(axis=1), 5, atol=2)


def test_a_symmetric_positive_response_extrapolates_below_zero():
    x = np.linspace(0, 1, 100)[:, None]
    fit = mr.LinearModel().fit(x, 10 + 5 * x[:, 0] + np.random.default_rng(0).normal(0, 0.5, 100))
    limits = fit.predict_frame([[-20]], level=0.9)[["new_lower", "prediction", "new_upper"]]
    np.testing.assert_allclose(fit.predict_quantiles([[-20]], LEVELS), limits, atol=0.3)


def test_each_level_of_a_factor_has_its_own_spread():
    rng = np.random.default_rng(0)
    stds = pd.Series({"a": 1.0, "b": 5.0, "c": 0.3})
    X = pd.DataFrame({"x": rng.uniform(size=1800), "lot": np.tile(stds.index, 600)})
    fit = mr.LinearModel().fit(X, X.x + rng.normal(0, stds[X.lot]))
    quantiles = fit.predict_quantiles({"x": [0.5] * 3, "lot": list(stds.index)}, LEVELS)
    np.testing.assert_allclose(quantiles[0.95] - quantiles[0.05], 2 * 1.645 * stds, rtol=0.1)


@pytest.mark.parametrize("estimator", [mr.MRR(), mr.DualModel()], ids=repr)
def test_weights_scale_the_spread(estimator):
    rng = np.random.default_rng(0)
    x, weights = rng.uniform(size=(3000, 1)), rng.choice([100.0, 1600.0], 3000)
    errors = (0.5 + x[:, 0]) * rng.normal(size=3000) * 10 / np.sqrt(weights)
    fit = estimator.fit(x, x[:, 0] + errors, weights)
    for weight in (100.0, 1600.0, None):
        quantiles = fit.predict_quantiles(GRID, LEVELS, weight and np.full(len(GRID), weight))
        std = (0.5 + GRID[:, 0]) * 10 / np.sqrt(weight or weights.mean())
        percents = compute_tail_percents(quantiles, stats.norm(GRID[:, 0], std))
        np.testing.assert_allclose(percents, 5, atol=2)


def test_an_unseen_level_of_a_random_effect_adds_its_variance():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.uniform(size=800), "lot": np.arange(800) // 10})
    y = X.x + rng.normal(0, 3, 80)[X.lot] + rng.normal(size=800)
    fit = mr.LinearModel(random_effects=["lot"]).fit(X, y)
    new = pd.DataFrame({"x": [0.5, 0.5], "lot": [3, 1000]})
    expected = fit.predict_frame(new, level=0.9)[["new_lower", "prediction", "new_upper"]]
    np.testing.assert_allclose(fit.predict_quantiles(new, LEVELS), expected, atol=0.2)


@pytest.mark.parametrize("unit", [1e-80, 1e80])
def test_units_do_not_matter(unit):
    X, y = FAMILIES["gamma"].sample(300, 0)
    expected = mr.LinearModel(model=4).fit(X, y).predict_quantiles(GRID, LEVELS)
    actual = mr.LinearModel(model=4).fit(X * 1e6, y * unit).predict_quantiles(GRID * 1e6, LEVELS)
    assert_close(actual / unit, expected, 1e-5)


@pytest.mark.parametrize("slope", [0, 2])
def test_an_exact_fit_has_no_spread(slope):
    x = np.linspace(0, 1, 50)[:, None]
    quantiles = mr.LinearModel().fit(x, 1 + slope * x[:, 0]).predict_quantiles([[0.5]], LEVELS)
    assert_close(quantiles.loc[0], [1 + slope / 2] * 3)


def test_a_prediction_that_is_not_estimable_has_unbounded_quantiles():
    x = np.linspace(0, 1, 60)
    y = x - 1 + np.random.default_rng(0).normal(size=60)
    fit = mr.LinearModel().fit(np.column_stack([x, 2 * x]), y)
    quantiles = fit.predict_quantiles([[0.2, 0.4], [0.2, 1.5]], [0.05, 0.95])
    assert np.isfinite(quantiles.loc[0]).all()
    assert quantiles.loc[1].tolist() == [-np.inf, np.inf]


def test_a_point_mass_is_not_spread_out():
    x = np.linspace(-1, 1, 200)
    fit = mr.LinearModel(loss="mm").fit(x[:, None], x + 5 * (np.arange(200) % 40 == 7))
    assert_close(fit.predict_quantiles([[0.5]], [0.05, 0.5, 0.9]).loc[0], [0.5] * 3, 1e-5)


def test_a_saturated_fit_has_no_quantiles():
    fit = mr.LinearModel().fit([[0.0], [1.0]], [1.0, 3.0])
    assert fit.predict_quantiles([[0.5]], LEVELS).isna().all(axis=None)


def test_labels_order_and_missing_rows():
    X, y = make_regression_data(80)
    fit, new = mr.ORMRR().fit(X, y), X.head(3).set_axis(["p", "q", "r"])
    new.loc["q", "a"] = np.nan
    quantiles = fit.predict_quantiles(new, [0.9, 0.1])
    assert (list(quantiles.columns), list(quantiles.index)) == ([0.9, 0.1], ["p", "q", "r"])
    assert quantiles.isna().sum(axis=1).tolist() == [0, 2, 0]
    assert_close(fit.predict_quantiles(new.tail(1), 0.1)[0.1], quantiles[0.1].tail(1))
    assert fit.predict_quantiles(new.head(0), LEVELS).shape == (0, 3)


@pytest.mark.parametrize("quantiles", [[], 0, [0.5, 1.0], [5, 95], np.nan, "0.5", [[0.5]], None])
def test_invalid_quantiles_are_an_error(quantiles):
    X, y = make_regression_data()
    with pytest.raises(ValueError, match="quantiles must be one or more numbers"):
        mr.LinearModel().fit(X, y).predict_quantiles(X, quantiles)


def test_repeated_quantiles_are_an_error():
    X, y = make_regression_data()
    with pytest.raises(ValueError, match="distinct"):
        mr.LinearModel().fit(X, y).predict_quantiles(X, [0.5, 0.5])


@pytest.mark.parametrize("kind", [mr.ORMRR, mr.DualModel])
def test_saved_fits_give_the_same_quantiles(kind, tmp_path):
    fit = kind().fit(*FAMILIES["gamma"].sample(200, 0))
    expected = fit.predict_quantiles(GRID, LEVELS)
    mr.save(fit, tmp_path / "fit.mrfit")
    for restored in (mr.load(tmp_path / "fit.mrfit"), pickle.loads(pickle.dumps(fit))):
        assert_close(restored.predict_quantiles(GRID, LEVELS), expected)


def test_many_fits_equal_single_fits():
    X, y = FAMILIES["gamma"].sample(301, 0)
    groups, weights = np.append(np.arange(300) % 2, 2), np.linspace(1, 2, 301)  # group 2 fails
    fits = mr.fit_many(mr.MRR(model="linear"), X, y, groups, weights)
    actual = fits.predict_quantiles(X, LEVELS, groups, sample_weight=weights)
    assert actual.loc[300].isna().all()
    for key in (0, 1):
        rows = groups == key
        single = mr.MRR(model="linear").fit(X[rows], y[rows], weights[rows])
        assert_close(actual[rows], single.predict_quantiles(X[rows], LEVELS, weights[rows]))

    fits = mr.fit_many(mr.LinearModel(), X, pd.DataFrame({"u": y, "v": -y}))
    expected = mr.LinearModel().fit(X, -y).predict_quantiles(GRID, LEVELS)
    assert_close(fits.predict_quantiles(GRID, LEVELS).loc["v"], expected)
