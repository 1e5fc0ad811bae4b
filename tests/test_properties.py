"""Seeded property tests: what must not matter, and what degenerate designs may give."""

import numpy as np
import pytest
from helpers import all_adapters, assert_close

pytestmark = pytest.mark.filterwarnings("ignore::modelrobust.ModelRobustWarning")

SEEDS = range(6)


def make_random_data(seed):
    """Contaminated data and weights, with automatic settings for half of the seeds."""
    rng = np.random.default_rng(seed)
    rows, columns = rng.integers(30, 120), rng.integers(1, 4)
    X = rng.uniform(size=(rows, columns))
    y = np.sin(6 * X[:, 0]) + X.sum(axis=1) + 0.1 * rng.standard_t(2, rows)
    chosen = [{}, {"criterion": "gcv"}, {}, {"bandwidth": 0.3}, {}, {"span": 0.6, "degree": 2}]
    return rng, X, y, rng.uniform(0.5, 2, rows), chosen[seed % 6]


def assert_same_choices(adapter, fit, expected):
    fit, expected = adapter.get_single_fit(fit), adapter.get_single_fit(expected)
    np.testing.assert_allclose(fit.bandwidth_, expected.bandwidth_, rtol=1e-5)
    assert fit.mixing_ == pytest.approx(expected.mixing_, abs=1e-5)
    assert fit.passes_ == expected.passes_


@all_adapters
def test_the_order_of_the_rows_does_not_matter(adapter):
    for seed in SEEDS:
        rng, X, y, weights, settings = make_random_data(seed)
        order = rng.permutation(len(y))
        expected = adapter.fit(X, y, weights, **settings)
        fit = adapter.fit(X[order], y[order], weights[order], **settings)
        assert_close(fit.fitted_, expected.fitted_[order])
        assert_same_choices(adapter, fit, expected)


@all_adapters
def test_units_and_offsets_of_x_do_not_matter(adapter):
    for seed in SEEDS:
        rng, X, y, weights, settings = make_random_data(seed)
        units = 10 ** rng.uniform(-6, 6, X.shape[1]) * rng.choice([-1, 1], X.shape[1])
        expected = adapter.fit(X, y, weights, **settings)
        fit = adapter.fit((X + rng.normal(0, 1000, X.shape[1])) * units, y, weights, **settings)
        assert_close(fit.fitted_, expected.fitted_, 1e-6)
        assert_same_choices(adapter, fit, expected)


@all_adapters
def test_the_fit_follows_the_unit_and_offset_of_y(adapter):
    for seed in SEEDS:
        rng, X, y, weights, settings = make_random_data(seed)
        unit, offset = 10 ** rng.uniform(-9, 9) * rng.choice([-1, 1]), rng.normal(0, 1000)
        expected = adapter.fit(X, y, weights, **settings)
        fit = adapter.fit(X, (y + offset) * unit, weights, **settings)
        assert_close(fit.fitted_ / unit - offset, expected.fitted_, 1e-6)
        assert_same_choices(adapter, fit, expected)


@all_adapters
def test_the_scale_of_the_weights_does_not_matter(adapter):
    for seed in SEEDS:
        rng, X, y, weights, settings = make_random_data(seed)
        expected = adapter.fit(X, y, weights, **settings)
        fit = adapter.fit(X, y, weights * 10 ** rng.uniform(-12, 12), **settings)
        assert_close(fit.fitted_, expected.fitted_)
        assert adapter.get_single_fit(fit).scale_ == pytest.approx(
            adapter.get_single_fit(expected).scale_, rel=1e-6
        )


def make_degenerate_data(rng):
    """Few rows, ties, constants, copies, wild values and extreme units, in any combination."""
    rows, columns = rng.choice([1, 2, 3, 5, 8, 13, 40]), rng.integers(1, 4)
    last = rng.normal(size=rows)

    def column():
        forms = [
            rng.normal(size=rows),
            rng.integers(0, 2, rows),
            np.ones(rows),
            np.arange(rows) == 0,
            last,
            last + 1e-13 * rng.normal(size=rows),
            rng.standard_cauchy(rows) ** 3,
        ]
        return forms[rng.integers(len(forms))] * 10.0 ** rng.choice([0, 0, 0, -30, 30])

    weights = [None, rng.integers(0, 2, rows), 10 ** rng.uniform(-8, 8, rows)][rng.integers(3)]
    choices = {
        "model": ["auto", "linear", "quadratic", 3],
        "loss": ["squared", "huber", "bisquare", "mm"],
        "degree": [0, 1, 2],
        "kernel": ["gaussian", "gaussian", "uniform", "tricube"],
        "criterion": ["auto", "auto", "press", "press**", "gcv", "aicc"],
    }
    settings = {name: values[rng.integers(len(values))] for name, values in choices.items()}
    settings |= [{}, {}, {"bandwidth": 1e-6}, {"bandwidth": 1e6}, {"span": 0.5}][rng.integers(5)]
    return np.column_stack([column() for _ in range(columns)]), column(), weights, settings


@all_adapters
def test_a_degenerate_design_gives_finite_numbers_or_a_clear_error(adapter):
    reasons = ("Too few rows", "No rows are usable", "The span holds", "loss='mm' needs a model")
    finished = 0
    for seed in range(120):
        X, y, weights, settings = make_degenerate_data(
            np.random.default_rng([seed, adapter.is_batch])
        )
        try:
            fit = adapter.fit(X, y, weights, **settings)
            status = fit.table().status[0] if adapter.is_batch else "ok"
        except ValueError as error:
            status = str(error)
        if status != "ok":
            assert status.startswith(reasons), (seed, status)
            continue
        single = adapter.get_single_fit(fit)
        outputs = [fit.fitted_, single.params_, single.robust_weights_, [single.edf_]]
        outputs.append(adapter.predict(fit, np.vstack([X.mean(axis=0), 2 * X.max(axis=0)])))
        assert np.isfinite(np.concatenate(outputs)).all(), seed
        finished += 1
    assert finished > 40
