"""Coverage and error with AR(1) errors and random blocks: python bench/correlated.py [draws]."""

import sys
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.signal import lfilter

import modelrobust as mr

Floats = NDArray[np.float64]

MEANS: dict[str, Callable[[Floats], Floats]] = {
    "line": lambda x: 3 * x,
    "weak sine": lambda x: 3 * x + 0.5 * np.sin(10 * x),
    "sine": lambda x: 3 * x + 2 * np.sin(10 * x),
    "peak": lambda x: 6 * np.exp(-100 * (x - 0.4) ** 2),
}


def measure_series(mean: str, row_count: int, phi: float, draw_count: int) -> dict[str, float]:
    """`ORMRR()` on an evenly spaced series whose errors have variance 1."""
    x, results = np.linspace(0, 1, row_count), []
    truth = MEANS[mean](x)
    for seed in range(draw_count):
        innovations = np.random.default_rng(seed).normal(size=row_count)
        innovations[1:] *= np.sqrt(1 - phi**2)
        y = truth + lfilter([1], [1, -phi], innovations)
        fit, independent = (
            mr.ORMRR(autocorrelation=each, n_jobs=1).fit(x, y) for each in ("auto", None)
        )
        results.append(
            {
                "detected": fit.autocorrelation_ != 0,
                "coverage": _compute_coverage(fit, x, truth),
                "mse": np.mean((fit.fitted_ - truth) ** 2),
                "coverage, None": _compute_coverage(independent, x, truth),
                "mse, None": np.mean((independent.fitted_ - truth) ** 2),
            }
        )
    return pd.DataFrame(results).mean().to_dict()  # type: ignore[return-value]


def measure_split_plot(estimator: mr.LinearModel | mr.ORMRR, draw_count: int) -> Floats:
    """The coverage of each coefficient, with 4 blocks of 3 whole plots of 4 runs."""
    levels = [range(4), [-1, 0, 1], [-1, -0.3, 0.3, 1]]
    X = pd.MultiIndex.from_product(levels, names=["block", "whole", "sub"]).to_frame(index=False)
    covered = []
    for seed in range(draw_count):
        rng = np.random.default_rng(seed)
        errors = rng.normal(size=4).repeat(12) + rng.normal(size=12).repeat(4) + rng.normal(size=48)
        table = estimator.fit(X, 1 + X["whole"] + X["sub"] + errors).params_table()
        covered.append((table.lower <= 1) & (table.upper >= 1))
    return np.asarray(np.mean(covered, axis=0))


def _compute_coverage(fit: mr.ORMRR, x: Floats, truth: Floats) -> float:
    frame = fit.predict_frame(x)
    return float(np.mean((frame.lower <= truth) & (truth <= frame.upper)))


def main(draw_count: int) -> None:
    warnings.simplefilter("ignore", mr.ModelRobustWarning)
    cells = [(mean, n, phi) for mean in MEANS for n in (100, 300) for phi in (0, 0.4, 0.7, 0.9)]
    index = pd.MultiIndex.from_tuples(cells, names=["mean", "rows", "phi"])
    table = pd.DataFrame([measure_series(*cell, draw_count) for cell in cells], index)
    print(table.round(3).to_string())
    for kind in (mr.LinearModel, mr.ORMRR):
        estimator = kind(model="whole + sub", random_effects=["block", ("block", "whole")])
        print(kind.__name__, measure_split_plot(estimator, 10 * draw_count).round(3))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100)
