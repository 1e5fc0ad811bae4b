"""`predict_terms`, the summary's effects and `plot.effects`, against known functions."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import modelrobust as mr

ESTIMATORS = [
    mr.ORMRR(),
    mr.MRR(bandwidth=0.3, mixing=0.7),
    mr.Hatlink(),
    mr.LocalRegression(),
    mr.LinearModel(model="quadratic"),
    mr.DualModel(mean=mr.LinearModel(model="quadratic"), variance=mr.LinearModel()),
]


def make_table(row_count=120, names="abc", seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(-1, 1, (row_count, len(names))), columns=list(names))
    return X, rng.normal(0, 0.05, row_count)


def make_mixed_table(row_count=150):
    X, noise = make_table(row_count)
    X["lot"] = np.resize(["p", "q", "r"], row_count)
    return X, 2 * X.a + 3 * X.b**2 + 4 * X.a * X.c + (X.lot == "q") + noise


def get_effects(fit):
    """The sentences of the summary's section, and its rows by variable."""
    section = next(each for each in fit.summary().sections if each.heading == "Effects")
    return " ".join(section.sentences), {name: cells for name, *cells in section.table[1:]}


@pytest.fixture
def pyplot():
    module = pytest.importorskip("matplotlib.pyplot")
    yield module
    module.close("all")


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda each: type(each).__name__)
def test_terms_sum_to_the_prediction_and_are_centred(estimator):
    X, noise = make_table(80, "ab")
    X.index += 100
    fit = estimator.fit(X, np.sin(3 * X.a) + X.a * X.b + noise)
    terms = fit.predict_terms(X)
    assert list(terms) == ["intercept", "a", "b", "interaction"]
    assert terms.index.equals(X.index)
    assert_allclose(terms.sum(axis=1), fit.predict(X), atol=1e-12)
    assert_allclose(terms.mean(), [fit.predict(X).mean(), 0, 0, 0], atol=1e-9)
    assert_allclose(fit.predict_terms(X.iloc[[7]]), terms.iloc[[7]], atol=1e-9)
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict_terms(X), terms, atol=1e-12)


@pytest.mark.parametrize(("row_count", "tolerance"), [(60, 1e-10), (5000, 1e-4)])
def test_terms_of_an_additive_fit_are_its_centred_components(row_count, tolerance):
    def compute_components(X):
        return pd.DataFrame({"a": 2 * X.a, "b": np.exp(X.b), "lot": 3.0 * (X.lot == "q")})

    X, _ = make_mixed_table(row_count)
    components = compute_components(X)
    fit = mr.LinearModel(model="a + exp(b) + lot").fit(X, 5 + components.sum(axis=1))
    new = X.head(20).assign(a=lambda rows: 3 * rows.a, b=lambda rows: 2 * rows.b)
    terms = fit.predict_terms(new)
    expected = compute_components(new) - components.mean()
    assert_allclose(terms[list(expected)], expected, atol=tolerance)
    assert_allclose(terms["interaction"], 0, atol=1e-10)


def test_terms_of_a_factorial_are_its_main_effects():
    X = pd.MultiIndex.from_product([[0.0, 1, 3]] * 3, names=list("abc")).to_frame(index=False)
    y = X.a * X.b + X.c**2 * X.a
    terms = mr.LinearModel(model="a*b + a*I(c**2)").fit(X, y).predict_terms(X)
    for name in X:
        assert_allclose(terms[name], y.groupby(X[name]).transform("mean") - y.mean(), atol=1e-10)


def test_terms_follow_the_partial_dependence_between_few_distinct_values():
    X = pd.MultiIndex.from_product([[1.0, 3, 9, 27], [0.0, 1, 8]], names=["a", "b"]).to_frame()
    fit = mr.LinearModel(model="log(a) * b").fit(X, np.log(X.a) * X.b)
    new = pd.DataFrame({"a": np.geomspace(1, 27, 50), "b": 1.0})
    expected = (np.log(new.a) - np.log(X.a).mean()) * X.b.mean()
    assert_allclose(fit.predict_terms(new)["a"], expected, atol=0.01 * np.ptp(expected))


def test_terms_approximate_the_partial_dependence():
    X, noise = make_table(400)
    fit = mr.MRR(bandwidth=0.25, mixing=1.0).fit(X, np.sin(2 * X.a + X.b) + X.c * X.a + noise)
    rows = X.head(40)
    dependence = np.array([fit.predict(X.assign(a=value)).mean() for value in rows.a])
    assert np.std(fit.predict_terms(rows)["a"] - dependence) < 0.03 * dependence.std()


@pytest.mark.parametrize("row_count", [150, 3000])
def test_terms_ignore_row_order_column_order_and_units(row_count):
    X, y = make_mixed_table(row_count)
    expected = mr.LinearModel(model="quadratic").fit(X, y).predict_terms(X)
    changed = X.iloc[::-1, ::-1].assign(a=1000 * X.a + 7)
    terms = mr.LinearModel(model="quadratic").fit(changed, y[::-1]).predict_terms(changed)
    assert_allclose(terms.loc[X.index, expected.columns], expected, atol=1e-8)


def test_variables_with_reserved_names_are_kept():
    X, _ = make_table(names=["intercept", "interaction", "intercept_"])
    terms = mr.LinearModel(model="linear").fit(X, X @ [1, 2, 3]).predict_terms(X)
    assert list(terms) == ["intercept", "intercept__", "interaction_", "intercept_", "interaction"]
    assert_allclose(terms.iloc[:, 1:4], (X - X.mean()) * [1, 2, 3], atol=1e-12)


def test_terms_of_missing_infinite_and_no_rows():
    X, y = make_mixed_table()
    fit = mr.LinearModel().fit(X, y)
    terms = fit.predict_terms(X.head(2).assign(a=[np.nan, 0]))
    assert_array_equal(terms.isna().sum(axis=1), [6, 0])
    assert fit.predict_terms(X.head(0)).shape == (0, 6)
    with pytest.raises(ValueError, match="'a' holds an infinity"):
        fit.predict_terms(X.assign(a=np.inf))


def test_terms_are_finite_where_a_substitution_leaves_the_formulas_domain():
    X, noise = make_table(names="ab")
    X["a"] = X.b + 0.6 + X.a / 2
    fit = mr.LinearModel(model="log(a - b)").fit(X, np.log(X.a - X.b) + noise)
    assert_allclose(fit.predict_terms(X).to_numpy().sum(axis=1), fit.predict(X), atol=1e-12)
    assert "nan" not in str(get_effects(fit))


def test_many_fits_give_each_groups_terms():
    X, y = make_mixed_table()
    groups = np.array(["u"] * 75 + ["v"] * 74 + ["failed"])
    with pytest.warns(mr.ModelRobustWarning):
        fits = mr.fit_many(mr.LinearModel(model="quadratic"), X, y, groups=groups)
    groups[0] = "new"
    with pytest.warns(mr.ModelRobustWarning, match="unknown keys"):
        terms = fits.predict_terms(X, groups)
    assert terms.iloc[[0, -1]].isna().all(axis=None)
    for key in "uv":
        assert_allclose(terms[groups == key], fits[key].predict_terms(X[groups == key]))


def test_many_responses_give_a_block_each():
    X, y = make_mixed_table()
    fits = mr.fit_many(mr.LinearModel(), X, pd.DataFrame({"u": y, "v": -2 * y}))
    terms = fits.predict_terms(X)
    assert_allclose(terms.loc["u"], mr.LinearModel().fit(X, y).predict_terms(X), atol=1e-10)
    assert_allclose(terms.loc["v"], -2 * terms.loc["u"], atol=1e-10)


def test_restored_dask_fits_give_terms():
    dd = pytest.importorskip("dask.dataframe")
    from modelrobust import distributed

    X, y = make_mixed_table()
    frame = dd.from_pandas(X.assign(y=y), npartitions=2)
    estimator = mr.LinearModel(model="quadratic")
    results = distributed.fit_many(estimator, frame, list("abc"), "y", "lot").compute()
    terms = distributed.restore(results, "lot").predict_terms(X, "lot")
    rows = X.lot == "q"
    expected = estimator.fit(X[rows].drop(columns="lot"), y[rows]).predict_terms(X[rows])
    assert_allclose(terms[rows], expected, atol=1e-10)


def test_summary_gives_fractions_and_shapes():
    X, _ = make_table(1000, "abcdef")
    X["lot"] = np.resize(["p", "q", "r"], len(X))
    components = pd.DataFrame(
        {
            "a": 3 * X.a,
            "b": -np.exp(X.b),
            "c": -2 * (X.c - 0.3) ** 2,
            "d": np.sin(np.pi * X.d),
            "e": np.cos(9 * X.e),
            "lot": X.lot.map({"p": 0.0, "q": 1.0, "r": -1.0}),
        }
    )
    model = f"a + exp(b) + c + I(c**2) + sin({np.pi} * d) + cos(9 * e) + f + lot"
    sentences, rows = get_effects(mr.LinearModel(model=model).fit(X, components.sum(axis=1)))
    fractions = (components.var() / components.var().sum()).sort_values(ascending=False)
    assert [(name, row[0]) for name, row in rows.items()] == [
        (name, f"{fraction:.0%}") for name, fraction in fractions.items()
    ]
    assert [rows[name][2] for name in ("a", "b", "lot")] == [
        "rising",
        "falling",
        "highest at q, lowest at r",
    ]
    assert float(rows["c"][2].removeprefix("peak near ")) == pytest.approx(0.3, abs=0.015)
    turns = rows["d"][2].removeprefix("trough near ").split(", peak near ")
    assert_allclose(np.array(turns, float), [-0.5, 0.5], atol=0.015)
    assert rows["e"][2].startswith("5 turns")
    assert "Interactions make under 1%" in sentences
    assert sentences.endswith("each): f.")


def test_summary_names_the_trend_of_an_oscillating_term():
    X, _ = make_table(names="a")
    fit = mr.LinearModel(model="a + sin(9 * a)").fit(X, np.sin(9 * X.a) - 2 * X.a)
    assert get_effects(fit)[1]["a"][2].startswith("falling overall")


def test_summary_finds_the_pairs_among_thirty_columns():
    X, noise = make_table(600, [f"x{index}" for index in range(30)])
    y = X.iloc[:, :14].sum(axis=1) + 3 * X.x20 * X.x25 + 2 * X.x1 * X.x28 + noise
    fit = mr.LinearModel(model=" + ".join(X) + " + x20:x25 + x1:x28 + x2:x3").fit(X, y)
    sentences, rows = get_effects(fit)
    assert "Strongest: x20 with x25; x1 with x28." in sentences
    assert len(rows) == 10
    assert "and 6 more" in sentences


def test_terms_that_cancel_do_not_hide_another_variable():
    X, _ = make_table()
    X["b"] = X.a + X.b / 100
    sentences, rows = get_effects(mr.LinearModel(model="linear").fit(X, 50 * (X.a - X.b) + X.c))
    assert "largely cancel" in sentences
    assert rows["c"][::2] == ["<1%", "rising"]


def test_summary_of_a_constant_fit():
    X, _ = make_table()
    assert get_effects(mr.LinearModel().fit(X, np.full(len(X), 3.3))) == (
        "None: the fit is constant.",
        {},
    )


def test_plot_draws_the_terms_in_order_then_the_interaction(pyplot):
    X, y = make_mixed_table()
    fit = mr.LinearModel(model="a*c + b + I(b**2) + lot").fit(X, y)
    *panels, interaction = mr.plot.effects(fit).axes
    ranked = fit.predict_terms(X)[list(X)].var().sort_values(ascending=False).index
    assert [panel.get_xlabel() for panel in panels] == list(ranked)
    for panel, name in zip(panels, ranked, strict=True):
        x, curve = next(line for line in panel.lines if line.get_label() == "effect").get_data()
        values = [text.get_text() for text in panel.get_xticklabels()] if name == "lot" else x
        rows = X.iloc[[0] * len(x)].assign(**{name: values})
        assert_allclose(curve, fit.predict_terms(rows)[name], atol=1e-10)
    assert interaction.get_title() == "a with c"
    slopes = [np.polyfit(*line.get_data(), 1)[0] for line in interaction.lines]
    values = [float(text.get_text()) for text in interaction.get_legend().get_texts()]
    assert_allclose(slopes, 2 + 4 * np.array(values), atol=0.05)


def test_band_of_one_variable_is_the_interval_of_the_mean(pyplot):
    X, noise = make_table(names="a")
    fit = mr.ORMRR().fit(X, np.sin(3 * X.a) + noise)
    (panel,) = mr.plot.effects(fit, level=0.8).axes
    edges = pd.DataFrame(panel.collections[0].get_paths()[0].vertices).groupby(0)[1]
    expected = fit.predict_frame(edges.min().index.to_numpy(), level=0.8)
    expected = expected[["lower", "upper"]] - fit.predict(X).mean()
    assert_allclose(edges.min(), expected["lower"].clip(*panel.get_ylim()), atol=1e-9)
    assert_allclose(edges.max(), expected["upper"].clip(*panel.get_ylim()), atol=1e-9)


def test_plot_omits_a_variable_of_the_variance_alone(pyplot):
    X, noise = make_table(names="ab")
    dual = mr.DualModel(mean=mr.LinearModel(model="a"), variance=mr.LinearModel(model="b"))
    fit = dual.fit(X, X.a + noise * np.exp(X.b))
    assert [panel.get_xlabel() for panel in mr.plot.effects(fit).axes] == ["a"]


def test_plot_of_thirty_columns_keeps_the_largest(pyplot):
    X, noise = make_table(300, [f"x{index}" for index in range(30)])
    fit = mr.LinearModel(model="linear").fit(X, X @ 1.5 ** np.arange(30) + noise)
    assert [panel.get_xlabel() for panel in mr.plot.effects(fit).axes] == list(X)[:17:-1]
    assert [panel.get_xlabel() for panel in mr.plot.effects(fit, variables="x3").axes] == ["x3"]
    with pytest.raises(ValueError, match="'z' is not a variable"):
        mr.plot.effects(fit, variables=["z"])


@pytest.mark.parametrize(
    "settings", [{"model": "log(dose + 0.001)"}, {"input_transform": {"dose": "log"}}]
)
@pytest.mark.parametrize(("lowest", "scale"), [(0.001, "log"), (0.0, "symlog")])
def test_plot_uses_a_log_axis_for_a_dilution_series(pyplot, settings, lowest, scale):
    dose = np.repeat([lowest, 0.01, 0.1, 1, 10, 100], 4)
    estimator = mr.ORMRR(**settings)
    fit = estimator.fit(pd.DataFrame({"dose": dose}), 1 / (1 + dose) + make_table(24)[1])
    (panel,) = mr.plot.effects(fit).axes
    assert panel.get_xscale() == scale
    assert panel.get_xlim()[0] <= lowest


@pytest.mark.parametrize("model", ["0 + a + b + c + a:b", "a + I(b - c) + a:b"])
def test_mixture_effects_are_response_traces(model, pyplot):
    def evaluate_blend(a, b, c):
        return 12 * a + 9 * b + 16 * c + 20 * a * b

    blends = [(a, b, 4 - a - b) for a in range(5) for b in range(5 - a)]
    X = pd.DataFrame(np.divide(blends, 4), columns=list("abc"))
    fit = mr.LinearModel(model=model).fit(X, evaluate_blend(X.a, X.b, X.c))
    sentences, rows = get_effects(fit)
    assert "The sum of a, b, c is constant" in sentences
    assert "Interactions make" not in sentences
    x, term = mr.plot.effects(fit, variables="a").axes[0].lines[1].get_data()
    expected = evaluate_blend(x, (1 - x) / 2, (1 - x) / 2)
    assert_allclose(term - term[0], expected - expected[0], atol=1e-9)
    assert float(rows["a"][1]) == pytest.approx(np.ptp(expected), abs=0.01)


def test_random_effects_are_not_interactions(pyplot):
    rng = np.random.default_rng(0)
    cells = np.arange(96) // 4
    X = pd.DataFrame({"block": cells // 3, "lot": np.array(list("pqr"))[cells % 3]})
    X["a"] = np.resize([0.0, 1, 2, 3], 96)
    y = X.a + (X.lot == "q") + rng.normal(size=24)[cells] + rng.normal(0, 0.1, 96)
    fit = mr.LinearModel(model="a + lot", random_effects=["block", ("block", "lot")]).fit(X, y)
    sentences, rows = get_effects(fit)
    assert sentences == (
        "Without the random effects of block. Interactions make under 1% of the variation."
    )
    assert float(rows["a"][1]) == pytest.approx(3 * fit.params_table().estimate["a"], rel=1e-3)
    assert [ax.get_xlabel() for ax in mr.plot.effects(fit).axes] == ["a", "lot"]
    assert mr.plot.effects(fit, variables="block").axes[0].get_xlabel() == "block"


def test_a_rise_after_a_small_dip_is_rising():
    X = pd.DataFrame({"a": np.linspace(-1, 1, 101)})
    fit = mr.LinearModel(model="quadratic").fit(X, (X.a + 0.45) ** 2)
    assert get_effects(fit)[1]["a"][2] == "rising overall, with a trough near -0.45"
