"""Measure what the Gaussian process's large-data path loses against the exact process.

    python bench/approximation.py
    python bench/approximation.py --rows 3000 --tables DIRECTORY/NAME.csv.gz

The hyperparameters are selected on 2,000 rows. `exact` is the test RMSE of a dense NumPy process
with them on all rows. The other columns are ratios to it: `subset` is the fit to those 2,000 rows,
`inducing` the large-data path with the same hyperparameters and no local experts, and `automatic`
that path with its own; `experts` is 1 if it added them. Errors are measured from the truth, or for
a table from held-out responses.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy_families import Draw
from dense_process import DenseProcess, Floats
from report import print_markdown

import modelrobust as mr

EXACT_ROWS = 2000
TEST_ROWS = 1000

# Each truth's column count, noise standard deviation and function.
TRUTHS: dict[str, tuple[int, float, Callable[[Floats], Floats]]] = {
    "additive": (8, 0.3, lambda x: np.sin(np.arange(1, 9)[:, None] * x).sum(axis=0)),
    "smooth interactions": (6, 0.1, lambda x: np.sin(3 * x[:3] * x[3:]).sum(axis=0)),
    "short waves": (2, 0.1, lambda x: np.sin(30 * x[0]) * np.cos(30 * x[1])),
    "radial waves": (4, 0.1, lambda x: np.cos(12 * np.linalg.norm(x - 0.5, axis=0))),
}


def simulate_draw(name: str, row_count: int) -> Draw:
    column_count, noise, compute_truth = TRUTHS[name]
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(row_count + TEST_ROWS, column_count))
    truth = compute_truth(X.T)
    y = truth[TEST_ROWS:] + rng.normal(0, noise, row_count)
    return Draw(X[TEST_ROWS:], y, X[:TEST_ROWS], truth[:TEST_ROWS])


def sample_table(path: Path, row_count: int) -> Draw:
    """Columns become ranks, since the dense process has no transforms."""
    table = pd.read_csv(path).drop(columns="fold", errors="ignore")
    table = table.drop_duplicates(table.columns.drop("y")).sample(frac=1, random_state=0)
    table = table.head(row_count + TEST_ROWS)
    y = table.pop("y").to_numpy(float)
    X = table.loc[:, table[TEST_ROWS:].nunique() > 1].rank().to_numpy()
    return Draw(X[TEST_ROWS:], y[TEST_ROWS:], X[:TEST_ROWS], y[:TEST_ROWS])


def measure_loss(draw: Draw) -> dict[str, float]:
    X, y, X_test, truth = draw.X, draw.y, draw.X_test, draw.truth
    train, test = (pd.DataFrame(each).add_prefix("x") for each in (X, X_test))

    def fit_process(row_count: int, params: dict[str, object] | None = None) -> mr.MRR:
        estimator = mr.MRR(
            model="linear", smoother="gp", smoother_params=params, input_transform=None, mixing=1
        )
        return estimator.fit(train[:row_count], y[:row_count])

    def compute_rmse(prediction: Floats) -> float:
        return float(np.sqrt(np.mean((prediction - truth) ** 2)))

    subset = fit_process(EXACT_ROWS)
    params = (subset.smoother_params_ or {}) | {"rank_fraction": 0}
    dense = DenseProcess(train, np.c_[np.ones(len(X)), X], params)
    exact = compute_rmse(dense.predict(y, test, np.c_[np.ones(len(X_test)), X_test]))
    fits = {
        "subset": subset,
        "inducing": fit_process(len(y), params),
        "automatic": fit_process(len(y)),
    }
    ratios = {name: compute_rmse(fit.predict(test)) / exact for name, fit in fits.items()}
    has_experts = "local_joint_variance" in (fits["automatic"].smoother_params_ or {})
    return {"exact": exact, **ratios, "experts": float(has_experts)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", nargs="+", type=int, default=[3000, 6000])
    parser.add_argument("--truths", nargs="*", choices=TRUTHS, default=list(TRUTHS))
    parser.add_argument("--tables", nargs="+", type=Path, default=[], help="CSV files with a `y`")
    options = parser.parse_args()
    results = {}
    for row_count in options.rows:
        draws = {name: simulate_draw(name, row_count) for name in options.truths}
        draws |= {path.name.split(".")[0]: sample_table(path, row_count) for path in options.tables}
        for name, draw in draws.items():
            results[f"{name}, {len(draw.y):,} rows"] = measure_loss(draw)
    print_markdown(pd.DataFrame.from_dict(results, orient="index"))


if __name__ == "__main__":
    main()
