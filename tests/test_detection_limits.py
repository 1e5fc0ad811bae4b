"""Detection limits, against Hubaux and Vos's equations for a straight line."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import brentq

import modelrobust as mr

DOSES = np.repeat(np.linspace(0, 10, 6), 3)


def make_response(seed, slope=2.0, std=0.4):
    return 1 + slope * DOSES + std * np.random.default_rng(seed).normal(size=len(DOSES))


@pytest.mark.parametrize(("slope", "replicates", "decay"), [(2, 1, 0), (-2, 3, 0), (2, 1, 0.4)])
def test_a_line_gives_the_textbook_limits(slope, replicates, decay):
    weights = np.exp(-decay * DOSES)
    y = make_response(0, slope, 0.2 / np.sqrt(weights))
    design = np.column_stack([np.ones(18), DOSES])
    covariance = np.linalg.inv(design.T * weights @ design)
    a, b = covariance @ design.T @ (weights * y)
    variance, quantile = weights @ (y - a - b * DOSES) ** 2 / 16, stats.t.ppf(0.99, 16)

    def compute_dose_std(x):
        relative = np.exp(decay * x) / replicates + np.array([1, x]) @ covariance @ [1, x]
        return np.sqrt(variance * relative) / abs(b)

    decision = quantile * compute_dose_std(0)
    detection = brentq(lambda x: x - quantile * compute_dose_std(x) - decision, 0, 5)
    quantification = brentq(lambda x: 0.08 * x - compute_dose_std(x), 0, 5)
    fit = mr.LinearModel().fit(DOSES, y, weights)
    table = mr.estimate_detection_limits(fit, error_rate=0.01, max_cv=0.08, replicates=replicates)
    assert list(table.index) == ["decision", "detection", "quantification"]
    assert_allclose(table["estimate"], [decision, detection, quantification], rtol=5e-4)
    assert_allclose(table["response"], a + b * table["estimate"])
    assert "1% of blanks" in str(table["definition"])


def test_a_batch_has_the_limits_of_its_fits():
    responses = {"steep": make_response(1), "flat": make_response(2, 0), "empty": np.nan}
    with pytest.warns(mr.ModelRobustWarning):
        fits = mr.fit_many(mr.ORMRR(model="linear"), DOSES, pd.DataFrame(responses))
    table = mr.estimate_detection_limits(fits)
    pd.testing.assert_frame_equal(table.loc["steep"], mr.estimate_detection_limits(fits["steep"]))
    assert list(table["status"]) == ["ok"] * 3 + ["not reached"] * 3 + ["failed"] * 3


def test_invalid_calibrations_raise():
    fit = mr.LinearModel(model="log(x1)").fit(DOSES + 1, make_response(0))
    with pytest.raises(ValueError, match="no blank"):
        mr.estimate_detection_limits(fit)
    with pytest.raises(ValueError, match="error_rate"):
        mr.estimate_detection_limits(fit, error_rate=0.95)
    with pytest.raises(ValueError, match="negative"):
        mr.estimate_detection_limits(mr.LinearModel().fit(DOSES - 1, make_response(0)))
