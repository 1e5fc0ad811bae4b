"""Accuracy and coverage for counts, proportions and skewed readings, beside mgcv's gam.

    python bench/families.py
    python bench/families.py --draws 30 --only poisson

Ours is `ORMRR(model="quadratic", family=...)`, and gam has the same family, REML, and s() or te().
The error is the mean squared error of the fitted mean at new points. A miss gives exit status 1.
"""

import argparse
import itertools
import sys
import warnings
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from accuracy_peers import CACHE, run_r_peer
from report import check_target, compute_geometric_mean, print_markdown
from scipy.special import expit

import modelrobust as mr

SCRIPT = Path(__file__).with_suffix(".R")
CONTAMINATED_FRACTION = 0.05
TEST_ROWS = 200


class Response(NamedTuple):
    family: str
    level: float  # the mean of the linear predictor, roughly
    trials: int = 1
    row_factor: int = 1


RESPONSES = {
    "0/1": Response("binomial", 0.0, row_factor=3),
    "out of 20": Response("binomial", -0.5, trials=20),
    "small counts": Response("poisson", 0.7),
    "large counts": Response("poisson", 3.5),
    "Gamma": Response("gamma", 1.0),
}


class Draw(NamedTuple):
    X: pd.DataFrame  # with the weights in "w"
    y: np.ndarray
    X_test: pd.DataFrame
    truth: np.ndarray


def compute_mean(response: Response, x: np.ndarray, is_right: bool) -> np.ndarray:
    first, last = x[:, 0], x[:, -1]
    predictor = 1.5 * (first - 0.5) - 3 * (last - 0.5) ** 2 + 0.25
    if not is_right:
        predictor += 0.6 * np.sin(9 * first if x.shape[1] == 1 else 6 * first * last)
    if response.family == "binomial":
        return expit(response.level + 2 * predictor)
    return np.exp(response.level + predictor)


def simulate(
    response: Response, dimension: int, is_right: bool, is_clean: bool, rng: np.random.Generator
) -> Draw:
    """Contamination replaces a proportion by 0 or 1, and multiplies other responses by 4 to 8."""
    count = 100 * dimension * response.row_factor
    x, x_test = rng.uniform(size=(count, dimension)), rng.uniform(size=(TEST_ROWS, dimension))
    mean = compute_mean(response, x, is_right)
    if response.family == "binomial":
        y, outliers = (
            rng.binomial(response.trials, mean) / response.trials,
            rng.integers(0, 2, count),
        )
    else:
        factors = rng.uniform(4, 8, count)
        if response.family == "poisson":
            y, outliers = rng.poisson(mean), rng.poisson(factors * mean)
        else:
            y = rng.gamma(5, mean / 5)
            outliers = factors * y
    y = np.where(rng.random(count) < CONTAMINATED_FRACTION * (not is_clean), outliers, y)
    names = [f"x{k + 1}" for k in range(dimension)]
    X, X_test = (
        pd.DataFrame(each, columns=names).assign(w=response.trials) for each in (x, x_test)
    )
    return Draw(X, y.astype(float), X_test, compute_mean(response, x_test, is_right))


def run_cell(family: str, draws: list[Draw]) -> dict[str, float]:
    errors, coverages = [], []
    for draw, peer in zip(draws, run_r_peer(family, draws, CACHE, SCRIPT), strict=True):
        fit = mr.ORMRR(model="quadratic", family=family, n_jobs=1, progress=False)
        frame = fit.fit(draw.X.drop(columns="w"), draw.y, draw.X.w).predict_frame(draw.X_test)
        errors.append([np.mean((each - draw.truth) ** 2) for each in (frame.prediction, peer)])
        coverages.append(np.mean((frame.lower <= draw.truth) & (draw.truth <= frame.upper)))
    ours, theirs = np.mean(errors, axis=0)
    return {"error ratio": ours / theirs, "coverage": np.mean(coverages)}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--draws", type=int, default=8)
    parser.add_argument("--only", default="", help="a part of the cells' names")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    cells = {}
    for name, dimension, is_right, is_clean in itertools.product(
        RESPONSES, (1, 2), (True, False), (True, False)
    ):
        model, errors = "right" if is_right else "wrong", "clean" if is_clean else "contaminated"
        label, response = f"{name}, d = {dimension}, {model}, {errors}", RESPONSES[name]
        if args.only in f"{label} {response.family}":
            rng = np.random.default_rng(zlib.crc32(label.encode()))
            draws = [
                simulate(response, dimension, is_right, is_clean, rng) for _ in range(args.draws)
            ]
            cells[label] = run_cell(response.family, draws)
    table = pd.DataFrame(cells).T
    print_markdown(table)
    ratios = table["error ratio"]
    return not all(
        [
            check_target("geometric mean of the ratios", compute_geometric_mean(ratios), 0.75),
            check_target("each ratio", ratios, 1.3),
            check_target("mean coverage", table.coverage.mean(), 1, 0.9),
        ]
    )


if __name__ == "__main__":
    sys.exit(main())
