"""Binomial, Poisson and Gamma fits, against statsmodels, R and the simulated truth."""

import subprocess

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import expit, logit

import modelrobust as mr

FAMILIES = {
    "binomial": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
}
LOGISTIC = mr.models.LogLogistic4("dose", fixed={"bottom": 0, "top": 1})


def simulate(family, predictor, rng, weights=1):
    """The response, and its mean."""
    if family == "binomial":
        return rng.binomial(weights, expit(predictor)) / weights, expit(predictor)
    mean = np.exp(predictor)
    if family == "poisson":
        return rng.poisson(weights * mean) / weights, mean
    return rng.gamma(3 * weights, mean / (3 * weights)), mean


def make_linear_data(family, row_count=120, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(size=(row_count, 2)), columns=["a", "b"])
    weights = rng.integers(1, 12, row_count)
    return X, simulate(family, 0.3 + 1.5 * X.a - X.b, rng, weights)[0], weights


def make_wave(family, row_count=300, seed=0, level=1.0, weights=1):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=row_count)
    return pd.DataFrame({"x": x}), *simulate(family, level + np.sin(9 * x), rng, weights)


@pytest.mark.parametrize("family", FAMILIES)
def test_linear_model_equals_statsmodels(family):
    X, y, weights = make_linear_data(family)
    fit = mr.LinearModel(family=family).fit(X, y, weights)
    glm = sm.GLM(y, sm.add_constant(X), FAMILIES[family], var_weights=weights)
    expected = glm.fit(tol=1e-13, tol_criterion="params", use_t=family == "gamma")
    assert fit.family_ == family
    assert_allclose(fit.params_, expected.params, rtol=1e-9)
    assert_allclose(fit.params_cov_, expected.cov_params(), rtol=1e-8)
    assert_allclose(fit.dispersion_, expected.scale, rtol=1e-9)
    assert_allclose(fit.params_table()[["lower", "upper"]], expected.conf_int(), rtol=1e-8)
    assert_allclose(fit.diagnostics().leverage, expected.get_hat_matrix_diag(False), rtol=1e-7)
    frame, prediction = fit.predict_frame(X), expected.get_prediction(sm.add_constant(X))
    assert_allclose(frame.prediction, prediction.predicted_mean, rtol=1e-9)
    assert_allclose(frame.se, prediction.se_mean, rtol=1e-8)
    if family != "gamma":  # there statsmodels uses the normal quantile, and we use t
        assert_allclose(frame[["lower", "upper"]], prediction.conf_int(), rtol=1e-8)


def test_subsample_start_reaches_the_same_estimate():
    X, y, _ = make_linear_data("poisson", 70_000)
    fit = mr.LinearModel(family="poisson").fit(X, y)
    assert_allclose(sm.add_constant(X).T @ fit.residuals_, 0, atol=1e-6)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
@pytest.mark.parametrize("family", ["poisson", "gamma"])
def test_unit_of_the_response_moves_only_the_intercept(family, unit):
    X, y, weights = make_linear_data(family)
    fit, scaled = (mr.LinearModel(family=family).fit(X, each, weights) for each in (y, unit * y))
    assert_allclose(scaled.params_, fit.params_ + np.array([np.log(unit), 0, 0]), rtol=1e-7)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_huber_loss_equals_glmrob(family, rscript, tmp_path):
    X, y, weights = make_linear_data(family)
    y[:4] = 1 if family == "binomial" else 40
    X.assign(count=np.round(y * weights), w=weights).to_csv(tmp_path / "data.csv", index=False)
    formula = (
        "cbind(count, w - count) ~ a + b"
        if family == "binomial"
        else "count ~ a + b + offset(log(w))"
    )
    program = (
        f"f <- robustbase::glmrob({formula}, {family}, read.csv('data.csv'), acc = 1e-10);"
        "cat(format(c(coef(f), sqrt(diag(vcov(f)))), digits = 12))"
    )
    output = subprocess.run([rscript, "-e", program], cwd=tmp_path, capture_output=True, check=True)
    expected = np.array(output.stdout.split(), float)
    fit = mr.LinearModel(family=family, loss="huber").fit(X, y, weights)
    assert_allclose(fit.params_, expected[:3], rtol=1e-6)
    assert_allclose(fit.params_se_, expected[3:], rtol=0.03)


@pytest.mark.parametrize("loss", ["huber", "bisquare"])
@pytest.mark.parametrize(
    ("family", "mean", "draw"),
    [
        ("binomial", 0.03, lambda rng, n: rng.binomial(1, 0.03, n)),
        ("poisson", 0.05, lambda rng, n: rng.poisson(0.05, n)),
        ("poisson", 2.0, lambda rng, n: rng.poisson(2, n)),
        ("poisson", 6.0, lambda rng, n: rng.negative_binomial(2, 0.25, n)),
        ("gamma", 3.0, lambda rng, n: rng.gamma(0.7, 3 / 0.7, n)),
    ],
)
def test_robust_loss_does_not_bias_a_skewed_mean(family, mean, draw, loss):
    rng = np.random.default_rng(1)
    X, y = rng.uniform(size=(20_000, 1)), draw(rng, 20_000)
    fit = mr.LinearModel(family=family, loss=loss, dispersion="auto").fit(X, y)
    assert fit.predict([[0.5]])[0] == pytest.approx(mean, abs=3 * y.std() / len(y) ** 0.5)


@pytest.mark.parametrize("family", ["poisson", "gamma"])
def test_wild_values_hardly_move_the_default_fit(family):
    X, y, mean = make_wave(family)
    clean = mr.ORMRR(family=family).fit(X, y)
    y[:6] = [100, 300, 1e3, 1e4, 1e6, 1e12]
    fit = mr.ORMRR(family=family).fit(X, y)
    assert_allclose(fit.fitted_, clean.fitted_, rtol=0.1)
    assert np.sqrt(np.mean(np.log(fit.fitted_ / mean) ** 2)) < 0.15
    assert (fit.robust_weights_[:6] < 0.01).all()
    assert fit.diagnostics().outlier[:6].all()


@pytest.mark.parametrize("kind", [mr.ORMRR, mr.MRR])
def test_narrow_peak_of_counts_is_signal(kind):
    x = np.linspace(0, 1, 200)
    mean = 5 + 2000 * np.exp(-(((x - 0.6) / 0.03) ** 2))
    fit = kind(family="poisson").fit(x[:, None], np.random.default_rng(0).poisson(mean))
    assert np.mean((fit.fitted_ - mean) ** 2 / mean) < 0.5


@pytest.mark.parametrize(
    "estimator",
    [mr.ORMRR(), mr.MRR(smoother="local"), mr.Hatlink(), mr.LocalRegression(loss="huber")],
    ids=repr,
)
def test_binary_response_is_binomial_by_default(estimator):
    X, y, mean = make_wave("binomial", 800, level=-1)
    fit = estimator.fit(X, y.astype(bool))
    assert (fit.family_, fit.dispersion_) == ("binomial", 1)
    assert np.sqrt(np.mean((fit.fitted_ - mean) ** 2)) < 0.07
    assert fit.fitted_.mean() == pytest.approx(y.mean(), abs=0.01)
    assert_allclose(fit.predict(X), fit.fitted_, atol=1e-3)


def test_textbook_fits_and_linear_models_stay_gaussian():
    X, y, _ = make_wave("binomial")
    for estimator in (mr.LinearModel(), mr.MRR(bandwidth=0.2), mr.MRR(criterion="gcv")):
        assert estimator.fit(X, y).family_ == "gaussian"
        assert estimator.dispersion_ == estimator.scale_**2
    assert mr.DualModel(tol=10).fit(X, y).mean_.family_ == "gaussian"
    assert mr.LinearModel(family="auto").fit(X, y).family_ == "binomial"
    assert mr.MRR(bandwidth=0.2, family="binomial").fit(X, y).family_ == "binomial"


@pytest.mark.parametrize("kind", [mr.ORMRR, mr.MRR])
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_overdispersion_is_detected_only_where_it_exists(family, kind):
    X, y, mean = make_wave(family, level=0.5, weights=30)
    weights, rng = np.full(len(y), 30), np.random.default_rng(2)
    plain = kind(family=family).fit(X, y, weights)
    if family == "binomial":  # both have a dispersion of 4
        size = 29 / 3 - 1
        y = rng.binomial(30, rng.beta(size * mean, size * (1 - mean))) / 30
    else:
        y = rng.negative_binomial(10 * mean, 0.25) / 30
    fit = kind(family=family).fit(X, y, weights)
    assert plain.dispersion_ == 1
    assert fit.dispersion_ == pytest.approx(4, rel=0.2)
    assert fit.edf_ < 15
    frame = fit.predict_frame(X)
    assert np.mean((frame.new_lower <= y) & (y <= frame.new_upper)) == pytest.approx(0.96, abs=0.03)


def test_linear_model_estimates_the_dispersion_only_on_request():
    X, y, weights = make_linear_data("poisson")
    fixed, given, estimated = (
        mr.LinearModel(family="poisson", dispersion=each).fit(X, y, 5 * weights)
        for each in (1, 4, "auto")
    )
    expected = sm.GLM(y, sm.add_constant(X), FAMILIES["poisson"], var_weights=5 * weights)
    assert_allclose(estimated.params_se_, expected.fit(scale="X2").bse, rtol=1e-6)
    assert_allclose(given.params_se_, 2 * fixed.params_se_)
    assert 'dispersion="auto"' in fixed.summary().sections[-1].sentences[-1]


@pytest.mark.parametrize(
    "estimator",
    [
        mr.LinearModel(family="binomial"),
        mr.LinearModel(family="binomial", loss="huber"),
        mr.LinearModel(family="binomial", model=LOGISTIC),
        mr.ORMRR(),
        mr.MRR(model="linear"),
        mr.LocalRegression(),
    ],
    ids=repr,
)
def test_separation_gives_finite_estimates_and_a_warning(estimator):
    X = pd.DataFrame({"dose": np.linspace(1, 9, 40)})
    with pytest.warns(UserWarning) as caught:
        fit = estimator.fit(X, X.dose > 5)
    assert any("separation" in str(each.message) for each in caught)
    assert np.isfinite(fit.params_).all()
    assert 0.01 < fit.fitted_[19] < fit.fitted_[20] < 0.99  # on either side of the boundary
    assert ((fit.fitted_ > 0.5) == (X.dose > 5)).all()


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_level_without_events_gets_half_an_event(family):
    X, y = pd.DataFrame({"g": np.repeat(["a", "b"], 10)}), np.r_[np.zeros(16), np.ones(4)]
    with pytest.warns(UserWarning, match="separation"):
        fit = mr.LinearModel(family=family).fit(X, y)
    expected = np.array([0.5, 4.5]) / (11 if family == "binomial" else 10)
    assert_allclose(fit.fitted_[[0, -1]], expected, rtol=1e-4)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_response_without_events_has_a_finite_interval(family):
    X = np.linspace(0, 1, 50)[:, None]
    with pytest.warns(UserWarning, match="separation"):
        frame = mr.ORMRR(family=family).fit(X, np.zeros(50)).predict_frame([[0.5]])
    assert 0 < frame.prediction[0] < 0.03 < frame.upper[0] < 0.5


@pytest.mark.parametrize(
    ("family", "value"), [("binomial", 1.5), ("binomial", -0.1), ("poisson", -1), ("gamma", 0)]
)
def test_response_out_of_range_names_its_row(family, value):
    X, y, _ = make_linear_data(family)
    y[[3, 17]] = np.nan, value
    X.index = [f"run {k}" for k in X.index]
    with pytest.raises(ValueError, match=f"y is {value} in row 'run 17', but family='{family}'"):
        mr.ORMRR(family=family).fit(X, y)
    with pytest.warns(UserWarning):
        fits = mr.fit_many(mr.LinearModel(family=family), X, y, groups=np.arange(len(y)) % 2)
    assert fits.table().status[0] == "ok"
    assert "at position 17 " in fits.table().status[1]


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (mr.MRR(family="logit"), "family must be one of"),
        (mr.MRR(dispersion=0), "dispersion must be"),
        (mr.MRR(random_effects="g"), "pass family='gaussian'"),
        (mr.LinearModel(family="poisson", random_effects="g"), "need a Gaussian response"),
        (mr.MRR(family="poisson", autocorrelation="x"), "need a Gaussian response"),
        (mr.DualModel(mean=mr.MRR(family="poisson")), "cannot have family='poisson'"),
    ],
)
def test_unsupported_settings_are_errors(estimator, message):
    X, y, _ = make_wave("binomial")
    with pytest.raises(ValueError, match=message):
        estimator.fit(X.assign(g=np.arange(len(y)) % 10), y)


@pytest.mark.parametrize("family", FAMILIES)
def test_nonlinear_curve_maximises_the_likelihood(family):
    rng, dose = np.random.default_rng(3), np.tile([0, 0.3, 1, 2, 4, 8, 20, 60], 4)

    def compute_curve(params):
        bottom, top, ec50, hill = params
        return bottom + (top - bottom) * dose**hill / (dose**hill + ec50**hill)

    truth, weights = [0.1, 0.9, 3, 1.5], np.full(len(dose), 25)
    y = simulate(family, FAMILIES[family].link(compute_curve(truth)), rng, weights)[0]
    fit = mr.LinearModel(model=mr.models.LogLogistic4("dose"), family=family)
    fit.fit(pd.DataFrame({"dose": dose}), y, weights)
    expected = optimize.least_squares(
        lambda params: FAMILIES[family].resid_dev(y, compute_curve(params), weights),
        truth, jac="3-point", ftol=1e-15, xtol=1e-15, gtol=1e-15,
    )  # fmt: skip
    assert fit.status_ == "ok"
    assert_allclose(fit.params_, expected.x, rtol=1e-5)
    assert_allclose(fit.fitted_, compute_curve(fit.params_))


@pytest.mark.parametrize("kind", [mr.LinearModel, mr.ORMRR])
def test_asymptotes_stay_within_the_range(kind):
    X = pd.DataFrame({"dose": [0, 0.5, 1, 2, 4, 8, 16, 32]})
    fit = kind(model=mr.models.LogLogistic4("dose"), family="binomial")
    fit.fit(X, np.array([0, 0, 2, 6, 13, 19, 20, 20]) / 20, np.full(8, 20))
    frame = fit.predict_frame(X)
    assert fit.converged_
    assert_allclose(fit.params_[:2], [0, 1], atol=1e-6)
    assert frame.upper[0] < 0.25
    assert frame.lower[7] > 0.75


def test_insurance_claims_equal_r(shared_data):
    data = pd.read_csv(shared_data / "real" / "insurance.csv")
    fit = mr.LinearModel(model="District + C(Group) + C(Age)", family="poisson")
    table = fit.fit(data, data.y / data.Holders, data.Holders).params_table()
    assert_allclose(table.iloc[3][["estimate", "se"]], [0.234205, 0.0616733], rtol=3e-6)
    assert "Deviance 51.42." in " ".join(fit.summary().sections[0].sentences)


def test_deguelin_mortality(shared_data):
    data = pd.read_csv(shared_data / "dose" / "deguelin.csv")
    fit = mr.LinearModel(model=LOGISTIC, family="binomial").fit(data, data.y / data.n, data.n)
    assert_allclose(fit.params_[2:], [9.952, 1.937], atol=1e-3)
    assert_allclose(fit.params_se_[2:], [0.922, 0.224], atol=1e-3)
    assert mr.lack_of_fit(fit).pvalue < 0.01

    insects = data[["dose"]].loc[data.index.repeat(data.n)]
    fit = mr.ORMRR().fit(insects, insects.groupby(level=0).cumcount() < data.y[insects.index])
    assert_allclose(fit.predict(data), data.y / data.n, atol=0.15)
    assert 11 < mr.estimate_effective_dose(fit).estimate[0] < 15


def test_effective_dose_is_that_of_a_probability():
    rng, X = np.random.default_rng(4), pd.DataFrame({"dose": np.repeat([1.0, 2, 4, 8, 16], 2)})
    weights = np.full(len(X), 30)
    y = simulate("binomial", 1.5 * np.log(X.dose / 5), rng, weights)[0]
    fit = mr.LinearModel(model="log(dose)", family="binomial").fit(X, y, weights)
    row = mr.estimate_effective_dose(fit, 70).iloc[0]
    log_dose = (logit(0.7) - fit.params_[0]) / fit.params_[1]
    gradient = np.array([1, log_dose]) / fit.params_[1]
    margin = stats.norm.ppf(0.975) * np.sqrt(gradient @ fit.params_cov_ @ gradient)
    expected = np.exp(log_dose + np.array([0, -margin, margin]))
    assert_allclose(row[["estimate", "lower", "upper"]].astype(float), expected, rtol=1e-4)
    root = mr.invert(fit, 0.7, interval="mean").iloc[0]
    assert root.estimate == pytest.approx(expected[0])
    for dose in (root.lower, root.upper):  # Fieller's limits
        terms = np.array([1, np.log(dose)])
        z = (terms @ fit.params_ - logit(0.7)) / np.sqrt(terms @ fit.params_cov_ @ terms)
        assert abs(z) == pytest.approx(1.96, abs=0.01)


@pytest.mark.parametrize("family", FAMILIES)
def test_intervals_and_quantile_residuals_follow_the_family(family):
    X, y, weights = make_linear_data(family, 4000)
    fit = mr.LinearModel(family=family).fit(X, y, weights)
    assert stats.kstest(fit.diagnostics().standardized, "norm").pvalue > 0.01
    assert fit.diagnostics().outlier.mean() < 0.005
    frame = fit.predict_frame(X[:50], 0.9, np.full(50, 40))
    mean, shape = frame.prediction.to_numpy()[:, None], 40 / fit.dispersion_
    counts = {
        "binomial": stats.binom(40, mean),
        "poisson": stats.poisson(40 * mean),
        "gamma": stats.gamma(shape, scale=40 * mean / shape),
    }[family]
    bounds = 40 * frame[["new_lower", "new_upper"]]
    assert_allclose(bounds, counts.ppf([0.05, 0.95]), rtol=0.01, atol=1.001 * (family != "gamma"))
    assert_allclose(
        40 * fit.predict_quantiles(X[:50], [0.05, 0.95], sample_weight=np.full(50, 40)), bounds
    )
    far = fit.predict_frame(100 * X[:50] - 50, simultaneous=True)
    ordered = far[["new_lower", "prediction", "new_upper"]], far[["lower", "prediction", "upper"]]
    for columns in ordered:
        assert (np.diff(columns, prepend=0, append=1 if family == "binomial" else 1e300) >= 0).all()


@pytest.mark.parametrize("family", FAMILIES)
def test_lack_of_fit_has_its_level_and_power(family):
    rng, X = np.random.default_rng(5), np.linspace(0, 1, 200)[:, None]

    def compute_pvalue(amplitude):
        y = simulate(family, X[:, 0] + amplitude * np.sin(9 * X[:, 0]), rng)[0]
        return mr.lack_of_fit(mr.LinearModel(family=family).fit(X, y)).pvalue

    assert stats.kstest([compute_pvalue(0) for _ in range(60)], "uniform").pvalue > 0.01
    assert compute_pvalue(1.2) < 1e-3


@pytest.mark.parametrize("family", FAMILIES)
def test_analysis_of_a_smooth_fit(family, tmp_path):
    X, y, _ = make_wave(family, 150, weights=10)
    X["z"], weights = np.random.default_rng(6).uniform(size=len(y)), np.full(len(y), 10)
    fit = mr.ORMRR(family=family).fit(X, y, weights)
    assert_allclose(fit.predict_terms(X).sum(axis=1), FAMILIES[family].link(fit.fitted_), atol=1e-8)
    assert f"Family: {family}" in fit.summary()
    assert mr.lack_of_fit(fit).pvalue < 1e-6
    assert np.sin(9 * mr.optimize(fit, "max").point["x"]) > 0.9
    repeated = mr.ORMRR(**fit.get_selected_params()).fit(X, y, weights)
    assert_allclose(repeated.fitted_, fit.fitted_, rtol=2e-3)
    mr.save(fit, tmp_path / "fit.mrfit")
    loaded = mr.load(tmp_path / "fit.mrfit")
    assert (loaded.family_, loaded.dispersion_) == (family, fit.dispersion_)
    pd.testing.assert_frame_equal(loaded.predict_frame(X), fit.predict_frame(X))


def test_each_fit_of_a_batch_has_its_own_family():
    X, binary, mean = make_wave("binomial", 100)
    Y = pd.DataFrame({"binary": binary, "continuous": mean + 0.1 * binary})
    fits = mr.fit_many(mr.MRR(), X, Y)
    assert [fits[key].family_ for key in Y] == ["binomial", "gaussian"]
    for key in Y:
        assert_allclose(
            fits.predict_frame(X, key).astype(float),
            mr.MRR().fit(X, Y[key]).predict_frame(X).astype(float),
        )


def test_dask_equals_fit_many():
    import dask.dataframe as dd

    X, y, weights = make_linear_data("poisson")
    data, estimator = X.assign(y=y, w=weights, g=X.index % 3), mr.MRR(family="poisson")
    expected = mr.fit_many(estimator, X, y, groups=data.g, sample_weight=weights)
    results = mr.distributed.fit_many(
        estimator, dd.from_pandas(data, 2), X=["a", "b"], y="y", groups="g", sample_weight="w"
    ).compute(scheduler="synchronous")
    fits = mr.distributed.restore(results, "g")
    assert_allclose(fits.predict(X, data.g), expected.predict(X, data.g))


@pytest.mark.parametrize("seed", range(3))
def test_gamma_response_without_noise_is_reproduced(seed):
    X, _, mean = make_wave("gamma", seed=seed)
    fit = mr.ORMRR(family="gamma").fit(X, mean)
    assert fit.converged_
    assert_allclose(fit.fitted_, mean, rtol=1e-3)


def test_gamma_smooth_does_not_interpolate_replicates_that_share_an_error():
    rng = np.random.default_rng(0)
    x = np.linspace(0, 1, 100)
    y = np.exp(np.sin(4 * x) + rng.normal(0, 0.3, 100)).repeat(2) * rng.gamma(100, 0.01, 200)
    assert mr.ORMRR(family="gamma").fit(x.repeat(2), y).edf_ < 15


def test_few_doses_suffice_where_the_dispersion_is_known():
    X = pd.DataFrame({"dose": [1, 2, 4, 8, 16, 32]})
    fit = mr.ORMRR(model=mr.models.LogLogistic4("dose"), family="binomial")
    fit.fit(X, np.array([9, 11, 22, 39, 46, 47]) / 50, np.full(6, 50))
    assert fit.status_ == "ok"
    assert mr.estimate_effective_dose(fit).estimate[0] == pytest.approx(4.4, rel=0.1)


@pytest.mark.parametrize("wild_count", [0, 600])
def test_large_fit_from_a_subsample_start(wild_count):
    X, y, mean = make_wave("poisson", 60_000)
    y[:wild_count] = 500
    fit = mr.ORMRR(family="poisson").fit(X, y)
    assert fit.dispersion_ == 1
    assert np.sqrt(np.mean(np.log(fit.fitted_ / mean) ** 2)) < 0.015
    assert fit.fitted_.mean() == pytest.approx(y[wild_count:].mean(), rel=0.004)


def test_response_surface_is_analysed_on_the_link_scale():
    rng = np.random.default_rng(7)
    X = pd.DataFrame(rng.uniform(size=(150, 2)), columns=["a", "b"])
    y = simulate("poisson", 3 - 8 * (X.a - 0.6) ** 2 - 5 * (X.b - 0.4) ** 2, rng)[0]
    fit = mr.LinearModel(model="quadratic", family="poisson").fit(X, y)
    optimum, canonical = mr.optimize(fit, "max"), mr.canonical(fit)
    assert_allclose(canonical.eigenvalues, [-5, -8], rtol=0.2)
    assert_allclose(canonical.point, optimum.point, atol=1e-4)
    assert canonical.value == pytest.approx(np.exp(3), rel=0.1)
    interval = optimum.point_interval
    assert ((interval.lower < [0.6, 0.4]) & (interval.upper > [0.6, 0.4])).all()
    assert (interval.upper - interval.lower < 0.3).all()
    with pytest.raises(ValueError, match="needs a Gaussian response"):
        mr.compute_anova(fit)
