"""Flags, claims and coefficient intervals of the default fit on small designed experiments."""

import argparse
import itertools
import sys
import warnings

import numpy as np
import pandas as pd
from report import check_target

import modelrobust as mr

OUTLIER_SIZE = 6  # in standard deviations of the errors
MIN_DETECTION_DF = 10
MISFIT_SIZES = (2, 5, 20)  # the same unit: the root mean square of what a wrong model misses


def make_factorial(k: int, centre_count: int, replicate_count: int = 1) -> np.ndarray:
    corners = list(itertools.product([-1.0, 1.0], repeat=k)) * replicate_count
    return np.vstack([corners, np.zeros((centre_count, k))])


def make_composite(k: int, centre_count: int, axial: float | None = None) -> np.ndarray:
    axes = (axial or 2 ** (k / 4)) * np.eye(k)
    return np.vstack([make_factorial(k, centre_count), axes, -axes])


def make_box_behnken(k: int, centre_count: int) -> np.ndarray:
    grid = np.array(list(itertools.product([-1.0, 0.0, 1.0], repeat=k)))
    return np.vstack([grid[np.abs(grid).sum(axis=1) == 2], np.zeros((centre_count, k))])


DESIGNS = {
    "factorial 2": (make_factorial(2, 3), "linear"),
    "factorial 3": (make_factorial(3, 4), "linear"),
    "factorial 3, twice": (make_factorial(3, 0, 2), "linear"),
    "factorial 4": (make_factorial(4, 0), "linear"),
    "factorial 5": (make_factorial(5, 3), "linear"),
    "factorial 7 x 7": (
        np.array(list(itertools.product(np.linspace(-1, 1, 7), repeat=2))),
        "quadratic",
    ),
    "composite 2": (make_composite(2, 5), "quadratic"),
    "composite 3": (make_composite(3, 6), "quadratic"),
    "composite 3, faces": (make_composite(3, 3, 1), "quadratic"),
    "composite 4": (make_composite(4, 6), "quadratic"),
    "composite 5": (make_composite(5, 8), "quadratic"),
    "Box-Behnken 3": (make_box_behnken(3, 3), "quadratic"),
    "Box-Behnken 4": (make_box_behnken(4, 3), "quadratic"),
    "Box-Behnken 5": (make_box_behnken(5, 6), "quadratic"),
}


def draw_misfit(X: np.ndarray, model: str, rng: np.random.Generator) -> np.ndarray:
    """A term of the next higher degree, scaled to leave a residual of root mean square 1."""
    while True:
        term = X[:, rng.integers(X.shape[1], size=2 if model == "linear" else 3)].prod(axis=1)
        if (size := mr.LinearModel(model=model).fit(X, term).residuals_.std()) > 1e-6:
            return term / size


def run_draw(X: np.ndarray, model: str, seed: int, smoother: dict[str, str]) -> dict[str, float]:
    """Indicators and rates for one draw each of a right model, a wrong one, and one outlier."""
    rng, estimator = np.random.default_rng(seed), mr.ORMRR(model=model, n_jobs=1, **smoother)
    truth = mr.LinearModel(model=model).fit(X, rng.normal(0, 10, len(X)))
    y = truth.fitted_ + rng.normal(size=len(X))

    fit = estimator.fit(X, y)
    table, pvalue = fit.params_table(), mr.lack_of_fit(fit).pvalue
    result = {
        "flagged": fit.diagnostics()["outlier"].mean(),
        "smooth": fit.mixing_ > 0,
        "rejected": pvalue < 0.05,
        "covered": ((table["lower"] <= truth.params_) & (truth.params_ <= table["upper"])).mean(),
    }
    conflicts = [is_conflict(fit.mixing_, pvalue)]

    fit = estimator.fit(X, y + rng.choice(MISFIT_SIZES) * draw_misfit(X, model, rng))
    pvalue = mr.lack_of_fit(fit).pvalue
    result |= {
        "wrong: flagged": fit.diagnostics()["outlier"].mean(),
        "wrong: smooth": fit.mixing_ > 0,
        "wrong: rejected": pvalue < 0.05,
        "conflict": np.mean([*conflicts, is_conflict(fit.mixing_, pvalue)]),
        "found": np.nan,
    }
    if len(X) - len(truth.params_) >= MIN_DETECTION_DF:
        row = rng.integers(len(X))
        y[row] += OUTLIER_SIZE * rng.choice([-1, 1])
        result["found"] = estimator.fit(X, y).diagnostics()["outlier"][row]
    return result


def is_conflict(mixing: float, pvalue: float) -> bool:
    """Whether a smooth was added with no sign of a lack of fit, or omitted despite a clear one."""
    return pvalue > 0.2 if mixing > 0 else pvalue < 0.01


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--smoother", choices=["local", "gp"], help="the default is automatic")
    options = parser.parse_args()
    warnings.simplefilter("ignore", mr.ModelRobustWarning)

    smoother = {"smoother": options.smoother} if options.smoother else {}
    rates = {
        f"{name} ({len(X)} runs)": pd.DataFrame(
            [run_draw(X, model, seed, smoother) for seed in range(options.draws)], dtype=float
        ).mean()
        for name, (X, model) in DESIGNS.items()
    }
    table = 100 * pd.DataFrame(rates).T
    print(table.round(1).to_string(na_rep=""), end="\n\n")
    targets = [
        check_target("% of rows flagged, model right", table["flagged"], 1.5),
        check_target("% of rows flagged, model wrong", table["wrong: flagged"], 1.5),
        check_target("% of fits with a smooth, model right", table["smooth"], 10),
        check_target("% of coefficients covered", table["covered"], 97, 93),
        check_target("% of outliers missed", 100 - table["found"].dropna(), 50),
    ]
    sys.exit(not all(targets))


if __name__ == "__main__":
    main()
