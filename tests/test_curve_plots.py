"""Log axes, a curve per level, and the position of the legend."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import modelrobust as mr

pyplot = pytest.importorskip("matplotlib.pyplot")
LEVELS = ["$a^$", "_b", "c"]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def make_data(doses):
    X = pd.DataFrame({"dose": np.tile(doses, 3), "drug": np.repeat(LEVELS, len(doses))})
    y = np.log1p(X["dose"]) + np.repeat([0, 2, 4], len(doses))
    return X, y + 0.1 * np.random.default_rng(0).normal(size=len(X))


def get_axes_coordinates(ax, points):
    ax.figure.canvas.draw()
    return (ax.transData + ax.transAxes.inverted()).transform(points)


@pytest.mark.parametrize("plot", [mr.plot.fit, mr.plot.components])
@pytest.mark.parametrize("first_dose", [0, 0.1])
def test_a_log_axis_separates_every_dose(plot, first_dose):
    doses = np.array([first_dose, 1, 10, 100, 1e3, 1e4])
    ax = plot(mr.LinearModel(model="log(dose + 1) + drug").fit(*make_data(doses))).axes[0]
    positions = get_axes_coordinates(ax, np.column_stack([doses, 0 * doses]))[:, 0]
    assert 0.01 < positions[0] < positions[1] - 0.08
    assert_allclose(np.diff(positions[1:]), positions[2] - positions[1])
    assert ("0" in [label.get_text() for label in ax.get_xticklabels()]) == (first_dose == 0)
    curve = max(ax.lines, key=lambda line: len(line.get_xdata())).get_xydata()
    assert np.diff(get_axes_coordinates(ax, curve)[:, 0]).max() < 0.03
    assert plot(mr.LinearModel().fit(*make_data(doses))).axes[0].get_xscale() == "linear"


def test_each_level_has_its_curve_and_its_rows():
    X, y = make_data(np.linspace(0, 9, 10))
    fit = mr.LinearModel().fit(X, y)
    ax = mr.plot.fit(fit).axes[0]
    ax.figure.canvas.draw()
    for level in LEVELS:
        curve = next(line for line in ax.lines if line.get_label() == f"drug={level}")
        doses, values = curve.get_data()
        assert_allclose(values, fit.predict(pd.DataFrame({"dose": doses, "drug": level})))
        points = [
            line.get_ydata()
            for line in ax.lines
            if line.get_color() == curve.get_color() and line is not curve
        ]
        assert_allclose(np.sort(np.concatenate(points)), np.sort(y[X["drug"] == level]))
    assert mr.plot.fit(fit, fixed={"drug": "c"}).axes[0].get_title() == "drug=c"


@pytest.mark.parametrize("fixed", [None, {"drug": "c"}])
@pytest.mark.parametrize("size", [None, (4, 3)])
def test_the_legend_is_above_everything_drawn(fixed, size):
    fit = mr.MRR().fit(*make_data(np.linspace(0, 9, 10)))
    ax = mr.plot.fit(fit, fixed=fixed, ax=size and pyplot.subplots(figsize=size)[1]).axes[0]
    top = get_axes_coordinates(ax, [[0, ax.dataLim.y1]])[0, 1]
    box = ax.get_legend().get_window_extent().transformed(ax.transAxes.inverted())
    assert top < box.y0 < box.y1 <= 1
    assert 0 <= box.x0 < box.x1 <= 1


def test_a_weighted_band_has_the_weights_along_the_curve():
    x = np.geomspace(1, 100, 20)
    fit = mr.LinearModel().fit(x, x * np.random.default_rng(0).normal(1, 0.05, 20), x**-2)
    edges = pd.DataFrame(mr.plot.fit(fit).axes[0].collections[0].get_paths()[0].vertices)
    upper = edges.groupby(0)[1].max()
    doses = upper.index.to_numpy()
    assert_allclose(upper, fit.predict_frame(doses, sample_weight=doses**-2)["new_upper"])


def test_an_undetermined_step_leaves_the_data_legible():
    X = pd.DataFrame({"dose": np.repeat(3.0 ** np.arange(8), 2)})
    y = np.repeat([0, 0, 0, -0.3, 5, 10.3, 10, 10], 2) + np.tile([-0.2, 0.2], 8)
    with pytest.warns(mr.ModelRobustWarning):
        fit = mr.LinearModel(model=mr.models.LogLogistic4("dose")).fit(X, y)
    assert fit.predict_frame(pd.DataFrame({"dose": np.arange(27, 243)}))["upper"].max() > 100
    ax = mr.plot.fit(fit).axes[0]
    assert ax.get_xscale() == "log"
    assert np.ptp(ax.get_ylim()) < 40


def test_binary_rows_are_drawn_as_proportions_over_plain_tick_labels():
    doses, events = np.array([5.0, 10, 20, 50]), np.array([[2, 5, 7, 10], [0, 1, 4, 8]])
    X = pd.DataFrame({"dose": np.tile(doses.repeat(10), 2), "drug": np.repeat(["a", "b"], 40)})
    y = (np.arange(10) < events[..., None]).ravel()
    for model, expected in (("log(dose)", [events.mean(axis=0)]), ("log(dose) + drug", events)):
        ax = mr.plot.fit(mr.LinearModel(model=model, family="binomial").fit(X, y)).axes[0]
        points = [line.get_data() for line in ax.lines if line.get_marker() == "o"]
        assert_allclose(points, [[doses, counts / 10] for counts in expected])
    ax.figure.canvas.draw()
    labels = {label.get_text() for label in ax.get_xticklabels(which="both")}
    assert {"5", "10", "20", "50"} <= labels
    assert all(label.replace(".", "").isdigit() for label in labels - {""})


def test_binary_rows_at_many_values_are_binned():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=4000)
    y = rng.random(4000) < x
    ax = mr.plot.fit(mr.LinearModel(family="binomial").fit(x, y)).axes[0]
    points = next(line.get_data() for line in ax.lines if line.get_marker() == "o")
    assert_allclose(points, np.array([x, y])[:, np.argsort(x)].reshape(2, 20, -1).mean(axis=2))
