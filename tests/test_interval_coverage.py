"""Coverage with a changing spread, with heavy tails, off the data, and of many points at once."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import modelrobust as mr

all_smoothers = pytest.mark.parametrize(
    "options", [{"smoother": "gp"}, {"smoother": "local"}], ids=str
)


def is_covered(frame, expected, prefix=""):
    return np.asarray((frame[prefix + "lower"] <= expected) & (expected <= frame[prefix + "upper"]))


@all_smoothers
@pytest.mark.parametrize("cause", ["variable", "peak", "mean", "factor"])
def test_new_intervals_follow_the_spread(cause, options):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(size=(6400, 2)), columns=["a", "b"])
    X["lot"] = rng.choice(["u", "v", "w"], len(X))
    mean = np.exp(X.a + X.b) + 0.3 * np.sin(6 * X.a)
    std = {
        "variable": 0.03 + 0.3 * X.b,
        "peak": 0.05 + 0.4 * np.exp(-20 * (X.a - 0.5) ** 2),
        "mean": 0.02 * mean**2,
        "factor": X.lot.map({"u": 0.15, "v": 0.5, "w": 0.05}),
    }[cause]
    y = mean + std * rng.normal(size=len(X))
    frame = mr.ORMRR(**options).fit(X[:400], y[:400]).predict_frame(X[400:])
    thirds = np.argsort(std[400:].to_numpy(), kind="stable").reshape(3, -1)
    coverages = is_covered(frame, y[400:], "new_")[thirds].mean(axis=1)
    assert 0.88 < coverages.min() <= coverages.max() < 0.995


@pytest.mark.parametrize("amplitude", [0, 1])
def test_intervals_for_the_mean_follow_the_spread(amplitude):
    rng, x, covered, widths = np.random.default_rng(0), np.linspace(0, 1, 150), [], []
    mean = x + amplitude * np.sin(9 * x)
    for _ in range(60):
        fit = mr.ORMRR(model="linear").fit(x, mean + (0.05 + 0.5 * x**2) * rng.normal(size=150))
        covered.append(is_covered(frame := fit.predict_frame(x), mean))
        widths.append(frame["upper"] - frame["lower"])
    coverages = np.mean(covered, axis=0).reshape(3, -1).mean(axis=1)
    assert coverages.min() > 0.87
    quiet, _, noisy = np.mean(widths, axis=0).reshape(3, -1).mean(axis=1)
    assert noisy > 1.5 * quiet


def test_a_constant_spread_keeps_its_width_and_textbook_fits_always_do():
    rng, x = np.random.default_rng(0), np.random.default_rng(1).uniform(size=100)

    def has_constant_noise(fit):
        frame = fit.predict_frame(x)
        margins = frame[["new_upper", "upper"]].sub(frame["prediction"], axis=0) ** 2
        return np.ptp(noise := margins["new_upper"] - margins["upper"]) < 0.05 * noise.mean()

    fits = (mr.ORMRR().fit(x, x + rng.normal(size=100)) for _ in range(50))
    assert np.mean([has_constant_noise(fit) for fit in fits]) >= 0.9
    y = np.exp(4 * x) * rng.normal(size=100)
    assert not has_constant_noise(mr.ORMRR().fit(x, y))
    for estimator in (mr.LinearModel(), mr.ORMRR(bandwidth=0.3), mr.MRR(criterion="gcv")):
        assert has_constant_noise(estimator.fit(x, y))


@all_smoothers
@pytest.mark.parametrize("errors", [stats.t(2.5), stats.laplace(), stats.uniform(-1, 2)])
def test_new_intervals_follow_the_tails(errors, options):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=9000)
    y = np.sin(6 * x) + 0.2 * errors.rvs(len(x), random_state=rng)
    fit = mr.ORMRR(**options).fit(x[:1000], y[:1000])
    for level in (0.8, 0.95):
        covered = is_covered(fit.predict_frame(x[1000:], level), y[1000:], "new_")
        assert covered.mean() == pytest.approx(level, abs=0.2 * (1 - level) + 0.015)


def test_a_dual_model_follows_the_tails_too():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=6600)
    y = np.sin(6 * x) + (0.1 + 0.5 * x) * rng.uniform(-1, 1, len(x))
    frame = mr.DualModel().fit(x[:600], y[:600]).predict_frame(x[600:])
    assert 0.92 < is_covered(frame, y[600:], "new_").mean() < 0.98  # a normal interval covers all


def test_gross_outliers_do_not_widen_new_intervals():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=300)
    y = np.sin(6 * x) + 0.1 * rng.normal(size=300) + 50 * (np.arange(300) % 10 == 0)
    frame = mr.ORMRR().fit(x, y).predict_frame(x)
    assert (frame["new_upper"] - frame["new_lower"]).median() < 0.55


@pytest.mark.parametrize("distance", [0.02, 0.1])
@pytest.mark.parametrize("options", [{}, {"smoother": "local"}, {"bandwidth": 0.08}], ids=str)
def test_intervals_widen_beyond_the_data(options, distance):
    rng, covered = np.random.default_rng(0), []
    for _ in range(10):
        x, points = rng.uniform(size=150), np.array([-distance, 1 + distance])
        fit = mr.MRR(model="linear", **options).fit(x, np.sin(9 * x) + 0.05 * rng.normal(size=150))
        covered.append(is_covered(fit.predict_frame(points), np.sin(9 * points)))
    assert np.mean(covered) >= 0.85


def test_local_intervals_widen_across_a_gap():
    rng, points = np.random.default_rng(0), np.linspace(0.35, 0.65, 31)
    x = np.append(rng.uniform(0, 0.3, 150), rng.uniform(0.7, 1, 150))
    fit = mr.LocalRegression(bandwidth=0.02).fit(x, np.sin(25 * x) + 0.05 * rng.normal(size=300))
    assert is_covered(fit.predict_frame(points), np.sin(25 * points)).mean() > 0.8


def test_a_line_gets_the_band_of_working_and_hotelling():
    rng = np.random.default_rng(0)
    x = rng.normal(size=20)
    fit = mr.LinearModel().fit(x, x + rng.normal(size=20))
    points = np.tan(np.linspace(-1.57, 1.57, 400))
    band, pointwise = fit.predict_frame(points, simultaneous=True), fit.predict_frame(points)
    expected = np.sqrt(2 * stats.f.ppf(0.95, 2, 18))
    assert_allclose((band["upper"] - band["prediction"]) / band["se"], expected, rtol=0.015)
    assert_allclose(band["new_upper"], pointwise["new_upper"])
    assert_allclose(
        fit.predict_frame([1, 1], simultaneous=True)["upper"], fit.predict_frame([1, 1])["upper"]
    )


def test_independent_means_get_the_studentized_maximum_modulus():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"lot": list("abcde") * 3})
    band = mr.LinearModel().fit(X, rng.normal(size=15)).predict_frame(X, simultaneous=True)
    quantile = ((band["upper"] - band["prediction"]) / band["se"])[0]
    scale = stats.chi(10, scale=10**-0.5)
    coverage = scale.expect(lambda s: (2 * stats.norm.cdf(quantile * s) - 1) ** 5)
    assert coverage == pytest.approx(0.95, abs=0.005)


@all_smoothers
def test_a_band_covers_the_whole_curve(options):
    rng, points, covered = np.random.default_rng(0), np.linspace(0.05, 0.95, 30), []
    for _ in range(60):
        x = rng.uniform(size=60)
        fit = mr.ORMRR(**options).fit(x, np.sin(8 * x) + 0.2 * rng.normal(size=60))
        frames = (fit.predict_frame(points, simultaneous=flag) for flag in (False, True))
        covered.append([is_covered(frame, np.sin(8 * points)).all() for frame in frames])
    pointwise, band = np.mean(covered, axis=0)
    assert pointwise < 0.8 < 0.88 < band


@all_smoothers
@pytest.mark.parametrize("simultaneous", [False, True])
def test_batched_adaptive_intervals_equal_those_of_single_fits(simultaneous, options):
    rng = np.random.default_rng(0)
    x, groups = rng.uniform(size=450), np.arange(450) % 3
    y = groups * np.sin(8 * x) + (0.05 + x**2) * rng.standard_t(4, size=450)
    fits = mr.fit_many(mr.ORMRR(**options), x, y, groups=groups)
    frame = fits.predict_frame(1.1 * x[:60], groups[:60], simultaneous=simultaneous)
    for group in range(3):
        fit = mr.ORMRR(**options).fit(x[group::3], y[group::3])
        expected = fit.predict_frame(1.1 * x[group:60:3], simultaneous=simultaneous)
        assert_allclose(frame[group::3].astype(float), expected.astype(float), rtol=1e-7)


def test_intervals_cover_a_curve_that_weak_evidence_shrinks():
    rng, x, coverages = np.random.default_rng(0), np.linspace(0, 1, 25), []
    mean = x + 1.1 * np.sin(13 * x)
    for _ in range(300):
        fit = mr.ORMRR().fit(x, mean + rng.normal(size=25))
        if 0 < fit.mixing_ < 0.5:
            coverages.append(is_covered(fit.predict_frame(x), mean).mean())
    assert len(coverages) >= 10
    assert np.mean(coverages) > 0.85


@pytest.mark.parametrize("position", [-0.03, 1.03])
def test_intervals_cover_a_steep_curve_just_outside_the_range(position):
    rng, coverages = np.random.default_rng(0), []
    points = np.column_stack([np.linspace(0.1, 0.9, 9), np.full(9, position)])
    for _ in range(15):
        X = rng.uniform(size=(150, 2))
        fit = mr.ORMRR().fit(X, X[:, 0] + np.sin(6.5 * X[:, 1]) + rng.normal(0, 0.1, 150))
        mean = points[:, 0] + np.sin(6.5 * position)
        coverages.append(is_covered(fit.predict_frame(points), mean).mean())
    assert np.mean(coverages) > 0.85


def test_variance_that_inducing_points_leave_is_counted_once():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(5000, 12))
    y = X[:, 0] + rng.normal(size=5000)
    settings = {"noise_variance": 0.5, "joint_variance": 0.5, "length_scales": 0.1}
    frame = mr.MRR(smoother_params=settings).fit(X[:3000], y[:3000]).predict_frame(X[3000:])
    assert is_covered(frame, y[3000:], "new_").mean() == pytest.approx(0.95, abs=0.015)
