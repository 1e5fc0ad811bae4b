"""Random effects and AR(1) errors, against dense algebra, exact ANOVA results and nlme."""

import subprocess

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.signal import lfilter

import modelrobust as mr
from modelrobust._inference.mean_variance import get_mean_variance_fit
from modelrobust._inference.whitening import compute_gram_matrix

SPLIT_PLOT = ["block", ("block", "whole")]
structure_estimators = pytest.mark.parametrize("kind", [mr.LinearModel, mr.MRR, mr.ORMRR])


def make_ar1_errors(rng, row_count, phi):
    innovations = rng.normal(size=row_count)
    innovations[1:] *= np.sqrt(1 - phi**2)
    return lfilter([1], [1, -phi], innovations)


def make_split_plot(seed=0):
    """Five blocks of three whole plots of four runs."""
    rng = np.random.default_rng(seed)
    levels = [list("vwxyz"), ["high", "low", "mid"], [0.0, 1.0, 2.0, 3.0]]
    X = pd.MultiIndex.from_product(levels, names=["block", "whole", "x"]).to_frame(index=False)
    errors = rng.normal(0, 3, 5).repeat(12) + rng.normal(0, 1.5, 15).repeat(4) + rng.normal(size=60)
    return X, X.x + 2 * X.whole.eq("low") + errors


def make_panel(seed=0, row_count=120):
    """Unbalanced subjects crossed with raters, at uneven times, in no order."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "subject": rng.integers(12, size=row_count),
            "rater": rng.integers(5, size=row_count),
            "batch": rng.integers(3, size=row_count),
            "time": rng.uniform(0, 10, row_count),
            "x": rng.uniform(size=row_count),
        }
    )
    drift = np.sin(2 * X.time + rng.uniform(0, 6, 12)[X.subject])
    effects = rng.normal(0, 2, 12)[X.subject] + rng.normal(size=5)[X.rater]
    effects += rng.normal(size=(12, 3))[X.subject, X.batch]
    return X, 3 * X.x + effects + drift + rng.normal(0, 0.3, row_count)


def match_levels(X, other, effect):
    names = [effect] if isinstance(effect, str) else list(effect)
    return (X[names].to_numpy()[:, None] == other[names].to_numpy()).all(axis=2)


def build_covariances(X, effects, variances, phi, weights):
    """Those of the random effects and of the errors. `variances` ends with the residual one."""
    groups = [match_levels(X, X, effect) for effect in effects]
    is_same_series = np.all([np.ones((len(X), len(X)), bool), *groups], axis=0)
    time = X.time.to_numpy()
    lags = np.where(is_same_series, np.abs(time[:, None] - time), np.inf)
    steps = np.where(time[:, None] > time, lags, np.inf).min(axis=1)
    errors = variances[-1] * phi ** (lags / np.median(steps[np.isfinite(steps)]))
    shared = sum(each * group for each, group in zip(variances[:-1], groups, strict=True))
    return shared + 0 * errors, errors * weights.mean() / np.sqrt(np.outer(weights, weights))


@pytest.mark.parametrize(
    ("effects", "time"),
    [
        (["subject", "rater"], None),
        (["rater", ("subject", "batch"), "subject"], None),
        (["subject"], "time"),
        ([], "time"),
    ],
)
def test_fit_agrees_with_dense_reml(effects, time):
    X, y = make_panel()
    rng = np.random.default_rng(1)
    weights = rng.uniform(0.5, 2, len(y))
    if not effects:
        y = X.x + np.sin(3 * X.time) + rng.normal(0, 0.05, len(y))
    fit = mr.LinearModel(model="x", random_effects=effects, autocorrelation=time).fit(X, y, weights)
    terms, y = np.column_stack([np.ones(len(y)), X.x]), y.to_numpy()

    def compute_deviance(logs):
        phi = 1 / (1 + np.exp(-logs[-1])) if time else 0.0
        covariance = sum(build_covariances(X, effects, np.exp(logs[:-1]), phi, weights))
        precision = np.linalg.inv(covariance)
        information = terms.T @ precision @ terms
        residuals = y - terms @ np.linalg.solve(information, terms.T @ precision @ y)
        determinants = np.linalg.slogdet(covariance)[1] + np.linalg.slogdet(information)[1]
        return determinants + residuals @ precision @ residuals

    logs = minimize(compute_deviance, np.zeros(len(effects) + 2), tol=1e-7).x
    variances, phi = fit.variance_components_.to_numpy(), fit.autocorrelation_
    assert_allclose(variances, np.exp(logs[:-1]), 1e-3)
    assert_allclose(phi, 1 / (1 + np.exp(-logs[-1])) if time else 0, 1e-3)

    shared, errors = build_covariances(X, effects, variances, phi, weights)
    precision = np.linalg.inv(shared + errors)
    covariance = np.linalg.inv(terms.T @ precision @ terms)
    estimator = covariance @ terms.T @ precision
    hat = terms @ estimator + shared @ precision @ (np.eye(len(y)) - terms @ estimator)
    assert_allclose(fit.params_, estimator @ y, 1e-7)
    assert_allclose(fit.params_cov_, covariance, 1e-6)
    assert_allclose(fit.hat_matrix(), hat, atol=1e-7)
    assert_allclose([fit.fitted_, fit.predict(X)], [hat @ y] * 2, atol=1e-7)
    assert_allclose(fit.diagnostics().leverage, np.diag(hat), atol=1e-7)
    rest = np.eye(len(y)) - hat
    error_variances = np.diag(hat @ errors @ hat.T + rest @ shared @ rest.T)
    assert_allclose(fit.predict_frame(X).se ** 2, error_variances, 1e-6)


def test_split_plot_has_the_degrees_of_freedom_of_its_strata():
    X, y = make_split_plot()
    fit = mr.LinearModel(random_effects=SPLIT_PLOT).fit(X, y)
    assert list(fit.variance_components_.index) == ["block", "block:whole", "residual"]
    table = fit.params_table()
    assert list(table.index) == ["Intercept", "x", "whole[T.low]", "whole[T.mid]"]
    assert_allclose(table.df.iloc[1:], [44, 8, 8], 1e-3)
    means = y.groupby([X.block, X.whole]).mean()
    whole_plots = mr.LinearModel().fit(means.index.to_frame(index=False), means.to_numpy())
    columns = ["estimate", "se", "pvalue", "lower", "upper"]
    expected = whole_plots.params_table().loc["whole[T.low]", columns]
    assert_allclose(table.loc["whole[T.low]", columns], expected, 1e-3)
    assert "block:whole" in str(fit.summary())


def test_a_nested_identifier_gets_no_term():
    X, y = make_split_plot()
    expected = mr.LinearModel(model="x", random_effects=SPLIT_PLOT).fit(X, y)
    fit = mr.LinearModel(random_effects=SPLIT_PLOT).fit(X.assign(whole=np.arange(60) // 4), y)
    assert fit.terms_ == ["Intercept", "x"]
    assert_allclose(fit.variance_components_, expected.variance_components_, 1e-5)


def test_a_variance_can_be_zero():
    X, y = make_split_plot()
    y -= y.groupby(X.block).transform("mean")
    fit = mr.LinearModel(model="x", random_effects="block").fit(X, y)
    assert fit.variance_components_["block"] == 0
    assert_allclose(fit.params_se_, mr.LinearModel(model="x").fit(X, y).params_se_)


@structure_estimators
def test_a_new_level_predicts_the_population_mean(kind):
    X, y = make_split_plot()
    fit = kind(model="x + whole", random_effects=SPLIT_PLOT).fit(X, y)
    frame = fit.predict_frame(pd.DataFrame({"block": ["v", "new"], "whole": "high", "x": 2.0}))
    assert frame.model_part[1] == pytest.approx(fit.params_[:2] @ [1, 2])
    widths = frame.upper - frame.lower
    assert widths[1] > 2 * widths[0]
    assert widths[1] > 2 * 1.96 * np.sqrt(fit.variance_components_.iloc[:2].sum())
    with pytest.raises(ValueError, match="has not seen"):
        fit.predict(pd.DataFrame({"block": ["v"], "whole": "new", "x": 2.0}))


def test_thousands_of_nested_and_crossed_levels():
    rng = np.random.default_rng(0)
    group = np.arange(24_000) // 4
    X = pd.DataFrame({"school": group // 3, "group": group, "rater": rng.integers(60, size=24_000)})
    y = rng.normal(size=len(X)) + sum(rng.normal(size=6000)[X[name]] for name in X)
    fit = mr.LinearModel(model="1", random_effects=["school", ("school", "group"), "rater"])
    errors = np.abs(fit.fit(X, y).variance_components_ - 1)
    assert (errors < [0.15, 0.1, 0.5, 0.05]).all()


def test_the_smooth_is_fitted_with_the_blocks_and_resists_outliers():
    rng = np.random.default_rng(2)
    X = pd.DataFrame({"block": np.arange(300) // 10, "x": rng.uniform(size=300)})
    effects = np.append(rng.normal(size=29), 8)  # an unusual block is no outlier
    truth = np.sin(10 * X.x) + effects[X.block]
    y = truth + rng.normal(0, 0.2, 300)
    outliers = rng.choice(300, 20, replace=False)
    y[outliers] += rng.choice([-3, 5, 1e6], 20)
    fit = mr.ORMRR(random_effects=["block"]).fit(X, y)
    assert fit.converged_
    assert fit.mixing_ == 1
    assert set(np.flatnonzero(fit.robust_weights_ < 0.1)) == set(outliers)
    assert fit.diagnostics().outlier[outliers].all()
    assert fit.scale_ == pytest.approx(0.2, rel=0.12)
    assert fit.variance_components_["block"] == pytest.approx(effects.var(ddof=1), rel=0.1)
    assert np.sqrt(np.mean((fit.fitted_ - truth) ** 2)) < 0.1
    frame = fit.predict_frame(X)
    assert_allclose(frame.prediction, fit.fitted_, atol=1e-8)
    assert np.mean((frame.lower < truth) & (truth < frame.upper)) > 0.88
    # The coefficients are those of the model's best fit, so the smooth is orthogonal to it.
    assert_allclose(np.vander(X.x, 3).T @ frame.smooth_part, 0, atol=1e-7)


@pytest.mark.parametrize("loss", ["huber", "mm"])
def test_a_quarter_of_the_rows_can_be_outliers(loss):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"block": np.arange(400) // 20, "x": rng.uniform(size=400)})
    y = X.x + rng.normal(size=20)[X.block] + rng.normal(size=400)
    is_outlier = rng.uniform(size=400) < 0.25
    expected = mr.LinearModel(random_effects=["block"]).fit(X[~is_outlier], y[~is_outlier])
    fit = mr.LinearModel(loss=loss, random_effects=["block"]).fit(X, y + 100 * is_outlier)
    assert_allclose(fit.variance_components_, expected.variance_components_, 0.1)
    assert_allclose(fit.params_, expected.params_, atol=0.05)


def test_the_smooth_has_interactions_and_a_curve_for_each_level():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"block": np.arange(400) // 10, "a": rng.uniform(size=400)})
    X = X.assign(b=rng.uniform(size=400), arm=np.where(X.block % 2, "drug", "placebo"))
    truth = (
        np.sin(6 * X.a * X.b) + X.arm.eq("drug") * np.sin(7 * X.a) + rng.normal(size=40)[X.block]
    )
    fit = mr.MRR(random_effects=["block"]).fit(X, truth + rng.normal(0, 0.1, 400))
    assert np.sqrt(np.mean((fit.fitted_ - truth) ** 2)) < 0.06


@pytest.mark.parametrize("amplitude", [0, 2])
def test_automatic_fit_allows_for_autocorrelation(amplitude):
    x = np.linspace(0, 1, 250)
    truth, results = x + amplitude * np.sin(9 * x), []
    for seed in range(12):
        y = truth + make_ar1_errors(np.random.default_rng(seed), len(x), 0.6)
        fit = mr.ORMRR().fit(x, y)
        frame = fit.predict_frame(x)
        coverage = np.mean((frame.lower < truth) & (truth < frame.upper))
        results.append((coverage, fit.autocorrelation_, np.mean((fit.fitted_ - truth) ** 2)))
    coverage, phi, error = np.mean(results, axis=0)
    assert coverage > 0.85
    assert phi == pytest.approx(0.6, abs=0.08)
    assert error < 0.2


@pytest.mark.parametrize(
    ("signal", "noise"),
    [
        (lambda x: np.sin(9 * x), 1),
        (lambda x: np.sin(60 * x), 0.1),
        (lambda x: np.sin(500 * x), 0.1),
        (lambda x: np.sin(2 / (x + 0.05)), 0.05),
        (lambda x: 1.0 * (x > 0.5), 0.05),
        (np.exp, 0),
    ],
)
def test_a_signal_is_not_mistaken_for_autocorrelation(signal, noise):
    x = np.linspace(0, 1, 600)
    y = signal(x) + np.random.default_rng(0).normal(0, noise, len(x))
    fit = mr.ORMRR().fit(x, y)
    assert fit.autocorrelation_ == 0
    assert_allclose(fit.fitted_, mr.ORMRR(autocorrelation=None).fit(x, y).fitted_)


def test_which_columns_are_tested():
    rng = np.random.default_rng(0)
    y, x = make_ar1_errors(rng, 300, 0.7), np.sort(rng.uniform(size=300))
    dated = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=300), "z": rng.permutation(x)})
    order = rng.permutation(300)
    fit = mr.MRR().fit(dated.iloc[order], y[order])
    assert fit.autocorrelation_ == pytest.approx(0.7, abs=0.1)
    assert "AR(1) along day" in str(fit.summary())
    repeated = mr.MRR(**fit.get_selected_params()).fit(dated, y)
    assert repeated.autocorrelation_ == pytest.approx(fit.autocorrelation_, abs=0.01)
    for estimator in (mr.LinearModel(), mr.MRR(bandwidth=0.3), mr.MRR(autocorrelation=None)):
        assert estimator.fit(dated, y).autocorrelation_ == 0
    # Uneven values are not tested, and the smooth absorbs the errors; the summary still finds them.
    uneven = mr.ORMRR().fit(x, y)
    assert uneven.autocorrelation_ == 0
    assert "successive rows" in str(uneven.summary())
    independent = np.sin(20 * x) + rng.normal(0, 0.3, 300)
    assert "successive rows" not in str(mr.ORMRR().fit(x, independent).summary())


def test_outliers_do_not_hide_autocorrelation():
    rng = np.random.default_rng(0)
    x, y = np.arange(600.0), make_ar1_errors(rng, 600, 0.7)
    clean = mr.MRR().fit(x, y)
    y[rng.choice(600, 30, replace=False)] += rng.choice([-8, 8], 30)
    fit = mr.ORMRR().fit(x, y)
    assert fit.autocorrelation_ == pytest.approx(clean.autocorrelation_, abs=0.05)
    assert fit.scale_ == pytest.approx(clean.scale_, rel=0.1)


def test_factors_separate_series_with_tied_times():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"site": np.repeat(["a", "b"], 400), "time": np.tile(np.arange(400), 2)})
    y = make_ar1_errors(rng, 800, -0.5)
    fit = mr.LinearModel(autocorrelation="time").fit(X, y)
    assert fit.autocorrelation_ == pytest.approx(-0.5, abs=0.08)
    with pytest.raises(ValueError, match="'time' has tied values"):
        mr.LinearModel(model="time", autocorrelation="time").fit(X, y)


@structure_estimators
def test_an_exact_model_and_unused_rows(kind):
    X, y = make_panel()
    estimator = kind(model="x", random_effects=["subject"], autocorrelation="time")
    assert_allclose(estimator.fit(X, 1 + 2 * X.x).params_, [1, 2])
    expected = estimator.fit(X[5:], y[5:]).predict(X)
    fit = estimator.fit(X, y, np.arange(len(y)) >= 5)
    assert_allclose(fit.fitted_, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (mr.LinearModel(random_effects=["plot"]), "no column 'plot'"),
        (mr.LinearModel(random_effects=["block", "block"]), "distinct column names"),
        (mr.LinearModel(random_effects=[()]), "distinct column names"),
        (mr.LinearModel(autocorrelation=True), "'auto', None or a column name"),
        (mr.LinearModel(autocorrelation="block"), "is a factor"),
        (mr.LinearModel(model="block", random_effects=["block"]), "cannot be estimated"),
        (mr.LinearModel(random_effects=[("block", "whole", "x")]), "cannot be estimated"),
        (
            mr.LinearModel(random_effects=["block", "whole", ("block", "x")], autocorrelation="x"),
            "no two rows",
        ),
        (mr.MRR(bandwidth=0.3, random_effects=["block"]), "automatic smooth"),
        (mr.MRR(smoother="local", autocorrelation="x"), "automatic smooth"),
        (mr.MRR(model=mr.models.MichaelisMenten("x"), random_effects="block"), "linear in its"),
    ],
)
def test_errors_name_the_cause(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(*make_split_plot())


@structure_estimators
def test_batches_and_files_keep_the_structure(kind, tmp_path):
    panels = [make_panel(seed) for seed in range(2)]
    X = pd.concat([each for each, _ in panels], ignore_index=True)
    y, keys = pd.concat([each for _, each in panels], ignore_index=True), np.repeat([0, 1], 120)
    X.loc[keys == 1, "subject"] += 6  # each group lacks some of the other's levels
    estimator = kind(model="x", random_effects=["subject"], autocorrelation="time")
    fits = mr.fit_many(estimator, X, y, keys)
    single = estimator.fit(X[120:], y[120:])
    row = fits.table().loc[1]
    assert row.variance_subject == pytest.approx(single.variance_components_["subject"])
    assert row.autocorrelation == pytest.approx(single.autocorrelation_)
    expected = single.predict_frame(X)
    pd.testing.assert_frame_equal(fits[1].predict_frame(X), expected)
    mr.save(fits, tmp_path / "fits")
    pd.testing.assert_frame_equal(mr.load(tmp_path / "fits").predict_frame(X, 1), expected)
    mr.save(single, tmp_path / "single")
    loaded = mr.load(tmp_path / "single")
    assert loaded.get_params() == single.get_params()
    pd.testing.assert_frame_equal(loaded.predict_frame(X), expected)


def test_dask_agrees_with_fit_many():
    dd = pytest.importorskip("dask.dataframe")
    from modelrobust import distributed

    plots = [make_split_plot(seed) for seed in range(3)]
    rows = pd.concat([X.assign(y=y, key=k) for k, (X, y) in enumerate(plots)], ignore_index=True)
    estimator, frame = mr.ORMRR(random_effects=SPLIT_PLOT), dd.from_pandas(rows, 2)
    expected = mr.fit_many(estimator, rows.drop(columns="y"), rows.y, "key")
    fits = distributed.fit_many(estimator, frame, ["block", "whole", "x"], "y", "key").compute(
        scheduler="sync"
    )
    assert_allclose(fits.sort_values("key").variance_block, expected.table().variance_block)
    predictions = distributed.predict(fits, frame.assign(block="new"), "key")
    new_rows = rows.assign(block="new")
    assert_allclose(
        predictions.compute(scheduler="sync").prediction, expected.predict(new_rows, "key")
    )


def test_estimates_agree_with_nlme(rscript, tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"subject": np.arange(160) // 16, "time": np.arange(160) % 16})
    X["x"] = rng.uniform(size=160)
    y = X.x + rng.normal(size=10)[X.subject] + make_ar1_errors(rng, 160, 0.5)
    rows = X.assign(y=y).sample(140, random_state=0).sort_index()
    rows.to_csv(tmp_path / "data.csv")
    program = """
    if (!requireNamespace('nlme', quietly = TRUE)) quit()
    fit <- nlme::lme(y ~ x + time, read.csv('data.csv'), ~ 1 | subject, nlme::corAR1(form = ~ time))
    phi <- coef(fit$modelStruct$corStruct, unconstrained = FALSE)
    cat(nlme::fixef(fit), sqrt(diag(vcov(fit))), as.numeric(nlme::VarCorr(fit)[, 1]), phi)
    """
    output = subprocess.check_output([rscript, "-e", program], cwd=tmp_path, text=True)
    if not output:
        pytest.skip("R lacks nlme")
    fit = mr.LinearModel(model="x + time", random_effects=["subject"], autocorrelation="time")
    fit.fit(rows.drop(columns="y"), rows.y)
    actual = [*fit.params_, *fit.params_se_, *fit.variance_components_, fit.autocorrelation_]
    assert_allclose(actual, np.array(output.split(), float), 1e-4)


def test_published_data_agree_with_nlme(shared_data):
    oats = pd.read_csv(shared_data / "real" / "oats.csv")
    fit = mr.LinearModel(random_effects=["Block", ("Block", "Variety")])
    fit.fit(oats.drop(columns="y"), oats.y)
    assert_allclose(fit.variance_components_, [214.47, 108.94, 165.56], 1e-4)
    table = fit.params_table().loc[["Variety[T.Marvellous]", "nitro"], ["estimate", "se", "df"]]
    assert_allclose(table, [[5.2917, 7.0789, 10], [73.667, 6.7815, 53]], 1e-4)
    lake = pd.read_csv(shared_data / "real" / "lake_huron.csv")
    fit = mr.LinearModel(autocorrelation="year").fit(lake[["year"]], lake.y)
    actual = [fit.params_[1], fit.params_se_[1], fit.autocorrelation_, fit.scale_]
    assert_allclose(actual, [-0.019435, 0.012664, 0.82477, 1.26055], 1e-4)


@pytest.mark.parametrize("autocorrelation", [None, "time"])
def test_whitened_products_match_the_dense_covariance(autocorrelation):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"subject": rng.integers(8, size=90), "time": rng.uniform(0, 30, 90)})
    y = rng.normal(0, 2, 8)[X.subject] + np.sin(X.time + X.subject) + rng.normal(0, 0.3, 90)
    weights = rng.uniform(0.5, 2, 90)
    settings = {"random_effects": ["subject"], "autocorrelation": autocorrelation}
    fit = mr.LinearModel(model="time", **settings).fit(X, y, weights)

    time, subject = X.time.to_numpy(), X.subject.to_numpy()
    is_shared, phi = subject[:, None] == subject, fit.autocorrelation_ if autocorrelation else 0.0
    median_step = X.sort_values("time").groupby("subject").time.diff().median()
    correlations = is_shared * phi ** (np.abs(time[:, None] - time) / median_step)
    roots = np.sqrt(weights / weights.mean())
    subject_variance, error_variance = np.asarray(fit.variance_components_)
    covariance = (
        correlations / np.outer(roots, roots) + is_shared * subject_variance / error_variance
    )
    vectors = rng.normal(size=(3, 90))
    inference = get_mean_variance_fit(fit).inference
    products = compute_gram_matrix(inference, phi, lambda rows: vectors[:, rows].copy(), 3)
    assert_allclose(products, vectors @ np.linalg.solve(covariance, vectors.T), rtol=1e-7)


@pytest.mark.parametrize("kind", [mr.LinearModel, mr.ORMRR])
def test_lack_of_fit_tells_a_curve_from_correlated_errors(kind):
    rng, time = np.random.default_rng(0), np.arange(300.0)

    def compute_pvalue(amplitude):
        y = time / 50 + amplitude * np.sin(time / 25) + make_ar1_errors(rng, 300, 0.6)
        fit = kind(model="linear", autocorrelation="time").fit({"time": time}, y)
        return mr.lack_of_fit(fit).pvalue

    assert sum(compute_pvalue(0) < 0.05 for _ in range(20)) <= 3
    assert max(compute_pvalue(2) for _ in range(3)) < 0.01


def test_lack_of_fit_does_not_take_random_blocks_for_a_curve():
    rng, pvalues = np.random.default_rng(0), []
    X = pd.DataFrame({"block": np.arange(16).repeat(5), "a": rng.uniform(size=16).repeat(5)})
    X["b"] = rng.uniform(size=80)
    estimator = mr.LinearModel(model="a + b", random_effects=["block"])
    for _ in range(40):
        y = X.a + rng.normal(0, 2, 16).repeat(5) + rng.normal(size=80)
        pvalues.append(mr.lack_of_fit(estimator.fit(X, y)).pvalue)
    assert np.count_nonzero(np.less(pvalues, 0.05)) <= 5
    test = mr.lack_of_fit(estimator.fit(X, y + 2 * np.sin(7 * X.b)))
    assert test.pvalue < 0.001
    assert test.pure_error is None
    assert f"(p = {test.pvalue:.2g})" in " ".join(str(estimator.summary()).split())


def test_a_missing_level_gets_the_population_mean():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"block": np.repeat(list("pqrst"), 8), "x": rng.uniform(size=40)})
    y = X.x + rng.normal(size=5).repeat(8) + 0.1 * rng.normal(size=40)
    fit = mr.LinearModel(model="x", random_effects=["block"]).fit(X, y)
    frame = fit.predict_frame({"block": [None, "unseen"], "x": [0.5, 0.5]})
    assert frame.iloc[0].equals(frame.iloc[1])
    assert frame.prediction[0] == pytest.approx(np.dot(fit.params_, [1, 0.5]))
    optimum = mr.optimize(fit, "max")
    assert fit.predict(optimum.point.to_frame().T)[0] == pytest.approx(optimum.value)
    assert mr.optimize(fit, "max", fixed={"block": None}).value == optimum.value
    assert "population mean" in repr(optimum)
    assert "None" not in repr(optimum)


@pytest.mark.parametrize("amplitude", [0, 8])
def test_selected_params_repeat_a_fit_with_correlated_errors(amplitude):
    rng, X = np.random.default_rng(1), {"time": np.arange(150.0)}
    y = amplitude * np.sin(X["time"] / 12) + lfilter([1], [1, -0.7], rng.standard_t(4, 150))
    fit = mr.ORMRR().fit(X, y)
    assert fit.autocorrelation_ > 0
    assert fit.mixing_ == bool(amplitude)
    repeated = mr.ORMRR(**fit.get_selected_params()).fit(X, y)
    assert repeated.autocorrelation_ == pytest.approx(fit.autocorrelation_, abs=1e-9)
    assert_allclose(repeated.fitted_, fit.fitted_)
    assert_allclose(repeated.params_se_, fit.params_se_)
