"""The plotted data, against `predict_frame`, `diagnostics` and `selection`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import modelrobust as mr

pyplot = pytest.importorskip("matplotlib.pyplot")
PLOTS = [getattr(mr.plot, name) for name in mr.plot.__all__]
NAMES = ["cost $_{ and $", "<b>", "a+b"]
PARTS = {"model": "model_part", "smooth": "smooth_part", "total": "prediction"}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture
def contour_calls(monkeypatch):
    """The arguments (x, y, z) of each `contourf` call, by axes: its artists do not keep them."""
    calls, contourf = {}, pyplot.Axes.contourf

    def record_call(ax, x, y, z, *args, **kwargs):
        calls.setdefault(ax, []).append((x, y, z))
        return contourf(ax, x, y, z, *args, **kwargs)

    monkeypatch.setattr(pyplot.Axes, "contourf", record_call)
    return calls


def make_fit(variable_count, row_count=80, estimator=None):
    """Return X, y and their fit. Row 5 is an outlier."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(size=(row_count, variable_count)), columns=NAMES[:variable_count])
    y = pd.Series(np.sin(5 * X.sum(axis=1)) + 0.1 * rng.normal(size=row_count), name="$^$")
    y[5] += 10
    return X, y, (estimator or mr.ORMRR(bandwidth=0.2, mixing=0.8)).fit(X, y)


def get_line(ax, label):
    return next(line for line in ax.lines if line.get_label() == label)


def get_line_data(ax, label):
    return get_line(ax, label).get_xydata().T


def get_band(ax, label):
    """The lower and upper edges of a filled band, in ascending order of x."""
    (path,) = next(band for band in ax.collections if band.get_label() == label).get_paths()
    edges = pd.DataFrame(path.vertices).groupby(0)[1]
    return edges.min(), edges.max()


def make_slice(X, values):
    """A table with the given columns, and the others at their medians in X."""
    return pd.DataFrame(X.median().to_dict() | values)


def make_mesh(X, x, y, fixed=None):
    x, y = np.meshgrid(x, y)
    return make_slice(X, {NAMES[0]: x.ravel(), NAMES[1]: y.ravel()} | (fixed or {}))


def assert_points_equal(ax, is_outlier, *expected):
    """The "data" and "outlier" markers are the expected points, split by `is_outlier`."""
    assert any(line.get_label() == "outlier" for line in ax.lines) == is_outlier.any()
    for label, rows in (("data", ~is_outlier), ("outlier", is_outlier)):
        if rows.any():
            line = get_line(ax, label)
            actual = line.get_data_3d() if ax.name == "3d" else line.get_xydata().T
            assert_allclose(actual, np.array(expected)[:, rows], atol=1e-10)


@pytest.mark.parametrize("variable_count", [1, 2, 3])
def test_fit_draws_predictions_bands_and_partial_residuals(variable_count):
    X, _, fit = make_fit(variable_count)
    rows = fit.diagnostics()
    assert rows["outlier"][5]
    for name, ax in zip(X, mr.plot.fit(fit, level=0.8).axes, strict=True):
        x, curve = get_line_data(ax, "fit")
        expected = fit.predict_frame(make_slice(X, {name: x}), level=0.8)
        assert (ax.get_xlabel(), x[0], x[-1]) == (name, X[name].min(), X[name].max())
        assert_allclose(curve, expected["prediction"])
        assert_allclose(get_line_data(ax, "model alone")[1], expected["model_part"])
        assert_allclose(get_band(ax, "80% for the mean"), expected[["lower", "upper"]].T)
        new_band = get_band(ax, "80% for a new value")
        assert_allclose(new_band, expected[["new_lower", "new_upper"]].T)
        partial_residuals = fit.predict(make_slice(X, {name: X[name]})) + rows["residual"]
        assert_points_equal(ax, rows["outlier"], X[name], partial_residuals)


def test_residuals_draws_the_diagnostics_of_the_used_rows():
    X, y, fit = make_fit(2)
    X.index = y.index = [f"run{index}" for index in range(len(y))]
    is_used = np.arange(len(y)) != 2
    rows = fit.fit(X, y, is_used).diagnostics()[is_used]
    quantiles = stats.norm.ppf((rows["studentized"].rank() - 0.5) / len(rows))
    abscissas = rows["fitted"], quantiles, np.flatnonzero(is_used), rows["leverage"]
    axes = mr.plot.residuals(fit).axes
    for ax, x in zip(axes, abscissas, strict=True):
        assert_points_equal(ax, rows["outlier"], x, rows["studentized"])
    assert axes[0].texts[0].get_text() == "run5"
    assert_allclose(axes[0].texts[0].xy, rows.loc["run5", ["fitted", "studentized"]].tolist())


def test_residuals_draws_the_outlier_limit_of_a_small_sample():
    x, y = np.arange(8.0), np.random.default_rng(0).normal(size=8)
    ax = mr.plot.residuals(mr.LinearModel().fit(x, y)).axes[0]
    limits = [line.get_ydata()[0] for line in ax.lines if line.get_linestyle() == ":"]
    assert_allclose(limits, stats.t.ppf([0.005, 0.995], 5))


def test_a_subsample_includes_the_largest_residuals():
    fit = make_fit(1, row_count=20_000)[2]
    ax, expected = mr.plot.residuals(fit).axes[2], fit.diagnostics()["studentized"]
    rows, studentized = np.hstack([get_line_data(ax, "data"), get_line_data(ax, "outlier")])
    assert 3000 <= len(rows) <= 3010
    assert set(expected.abs().nlargest(10).index) <= set(rows)
    assert_allclose(studentized, expected[rows.astype(int)])


def test_surface_draws_predictions_and_masks_unsupported_ones(contour_calls):
    X, y, fit = make_fit(2, estimator=mr.ORMRR(bandwidth=0.05, mixing=0.8))
    contour_ax, surface_ax = mr.plot.surface(fit).axes[:2]
    (*nodes, z), (*_, mask) = contour_calls[contour_ax]
    expected, is_outlier = fit.predict_frame(make_mesh(X, *nodes)), fit.diagnostics()["outlier"]
    assert_allclose(z.ravel(), expected["prediction"])
    assert_array_equal(mask.ravel(), ~expected["supported"])
    assert_points_equal(contour_ax, is_outlier, *X.T.to_numpy())
    assert_points_equal(surface_ax, is_outlier, *X.T.to_numpy(), y)


def test_surface_slices_are_at_the_values_in_their_titles(contour_calls):
    X, _, fit = make_fit(3)
    cuts, is_outlier = X["a+b"].quantile([0.1, 0.5, 0.9]).to_numpy(), fit.diagnostics()["outlier"]
    nearest = np.abs(X[["a+b"]].to_numpy() - cuts).argmin(axis=1)
    axes = mr.plot.surface(fit, variables=NAMES[:2]).axes
    for index, cut in enumerate(cuts):
        ax, rows = axes[index], nearest == index
        *nodes, z = contour_calls[ax][0]
        assert ax.get_title() == f"a+b={cut:.4g}"
        assert_allclose(z.ravel(), fit.predict(make_mesh(X, *nodes, {"a+b": cut})))
        assert_points_equal(ax, is_outlier[rows], *X.loc[rows, NAMES[:2]].T.to_numpy())

    axes = mr.plot.surface(fit, fixed={"a+b": 0.3}).axes
    *nodes, z = contour_calls[axes[0]][0]
    assert [ax.name for ax in axes[:2]] == ["rectilinear", "3d"]
    assert_allclose(z.ravel(), fit.predict(make_mesh(X, *nodes, {"a+b": 0.3})))


def test_component_curves_are_the_parts_of_the_prediction():
    X, y, fit = make_fit(1)
    axes = mr.plot.components(fit).axes
    for ax, (part, column) in zip(axes, PARTS.items(), strict=True):
        x, curve = get_line_data(ax, part)
        assert ax.get_title() == part
        assert_allclose(curve, fit.predict_frame(x)[column])
    assert_points_equal(axes[2], fit.diagnostics()["outlier"], X[NAMES[0]], y)


def test_component_contours_are_the_parts_of_the_prediction(contour_calls):
    X, _, fit = make_fit(2)
    for ax, (part, column) in zip(mr.plot.components(fit).axes[:3], PARTS.items(), strict=True):
        *nodes, z = contour_calls[ax][0]
        assert ax.get_title() == part
        assert_allclose(z.ravel(), fit.predict_frame(make_mesh(X, *nodes))[column])


def test_selection_draws_the_profile_and_marks_the_fit():
    X, y, fit = make_fit(2, estimator=mr.MRR(bandwidth="shared", criterion="gcv"))
    ax = mr.plot.selection(fit).axes[0]
    expected = [fit.bandwidth_[0], mr.selection.criterion_value(fit, "gcv")]
    assert_allclose(get_line_data(ax, "this fit").ravel(), expected)
    bandwidths, values = get_line_data(ax, "mixing 0.5")
    profile = mr.selection.profile(fit, X, y, bandwidths=bandwidths, mixings=0.5)
    assert_allclose(values, profile["value"])
    with pytest.raises(ValueError, match="no smooth"):
        mr.plot.selection(make_fit(1, estimator=mr.LinearModel())[2])


@pytest.mark.parametrize("variable_count", [1, 2, 3])
@pytest.mark.parametrize("plot", PLOTS)
def test_given_axes_get_the_panel_of_a_new_figure(plot, variable_count):
    fit = make_fit(variable_count)[2]
    figure, ax = pyplot.subplots()
    assert plot(fit, ax=ax) is figure
    assert pyplot.get_fignums() == [figure.number]
    labels = {(panel.get_xlabel(), panel.get_ylabel()) for panel in plot(fit).axes}
    assert (ax.get_xlabel(), ax.get_ylabel()) in {pair for pair in labels if all(pair)}


@pytest.mark.parametrize("plot", PLOTS)
def test_special_characters_in_names_render_as_text(plot):
    figure = plot(make_fit(2)[2])
    figure.canvas.draw()
    assert figure.axes[0].get_xlabel() in (*NAMES, "fitted $^$", "bandwidth")


@pytest.mark.parametrize("estimator", [mr.DualModel(), mr.LocalRegression(span=0.5)], ids=repr)
def test_dates_are_drawn_as_dates_and_factors_are_fixed(estimator, contour_calls):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=60), "load": rng.uniform(size=60)})
    fixed = {"load": X["load"].median()}
    if isinstance(estimator, mr.DualModel):
        X["site"], fixed["site"] = rng.choice(["north", "south"], 60), "north"
    fit = estimator.fit(X, X["load"] + rng.normal(size=60))

    ax = mr.plot.fit(fit, fixed=fixed).axes[0]
    days, curve = get_line(ax, "fit").get_data()
    expected = fit.predict_frame(pd.DataFrame({"day": days} | fixed))
    assert_allclose(curve, expected["prediction"], atol=1e-8)
    assert_allclose(get_band(ax, "95% for a new value")[1], expected["new_upper"], atol=1e-8)
    for plot in (mr.plot.surface, mr.plot.components):
        days = contour_calls[plot(fit).axes[0]][0][0]
        assert_array_equal(days[[0, -1]], X["day"].iloc[[0, -1]])
    rows = fit.diagnostics()
    ax = mr.plot.residuals(fit).axes[0]
    assert_points_equal(ax, rows["outlier"], rows["fitted"], rows["studentized"])
    _, value = get_line_data(mr.plot.selection(fit).axes[0], "this fit")
    assert_allclose(value, mr.selection.criterion_value(fit, "auto"))


@pytest.mark.parametrize("fixed", [{}, {"c": 0.4}])
def test_curves_keep_the_sum_of_a_mixture(fixed):
    rows = [[1, 0, 0], [0, 1, 0], [0, 0, 1], [0.5, 0.5, 0], [0.5, 0, 0.5], [0, 0.5, 0.5]]
    X = pd.DataFrame(rows * 2, columns=["a", "b", "c"])
    y = X.eval("11*a + 9*b + 16*c + 19*a*b") + np.repeat([-0.1, 0.1], 6)
    fit = mr.LinearModel(model="0 + (a + b + c)**2").fit(X, y)
    ax = mr.plot.fit(fit, fixed=fixed).axes[0]
    a, curve = ax.lines[-1].get_data()
    c = np.full(len(a), 0.4) if fixed else (1 - a) / 2
    assert a[-1] == pytest.approx(0.6 if fixed else 1)
    assert_allclose(curve, fit.predict({"a": a, "b": 1 - a - c, "c": c}))
    assert ax.dataLim.y1 < y.max() + 1
    assert ax.get_title().endswith("remainder: b" if fixed else "remainder: b + c")


def test_a_boolean_is_drawn_at_its_two_values():
    X, y, _ = make_fit(2)
    X["on"] = np.arange(len(X)) % 2 == 0
    fit = mr.LinearModel().fit(X, y + 10 * X["on"])
    assert [ax.get_title() for ax in mr.plot.surface(fit).axes[:-1]] == ["on=0", "on=1"]
    first, _, last = mr.plot.fit(fit).axes[:3]
    assert first.get_title().endswith("on=0")
    assert_array_equal(last.lines[-1].get_xdata(), [0, 1])


def test_a_random_effect_is_drawn_at_the_population_mean():
    X, y, _ = make_fit(1)
    fit = mr.LinearModel(random_effects=["block"]).fit(X.assign(block=X.index % 4), y)
    assert mr.plot.fit(fit, fixed={"block": None}).axes[0].get_title() == "population mean"
