"""DualModel beside MRR and mgcv's gaulss, where the spread changes with x."""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy_families import Draw
from interval_peers import compute_new_coverage, get_peer_frames
from scipy.stats import norm

import modelrobust as mr

ROWS = 500
X_TEST = np.linspace(0.01, 0.99, 300)
STD_FUNCTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "linear": lambda x: 0.1 + 0.9 * x,
    "exponential": lambda x: 0.1 * 10**x,
    "step": lambda x: 0.55 + 0.45 * np.tanh(12 * (x - 0.5)),
}


def compute_true_mean(x: np.ndarray) -> np.ndarray:
    return 1 + 4 * x - 2 * x**2 + 0.7 * np.sin(10 * x)


def predict_by_method(draws: list[Draw], with_peer: bool) -> dict[str, list[pd.DataFrame]]:
    frames: dict[str, list[pd.DataFrame]] = {"DualModel": [], "MRR": []}
    for draw in draws:
        dual, plain = mr.DualModel().fit(draw.X, draw.y), mr.MRR().fit(draw.X, draw.y)
        frames["DualModel"].append(
            dual.predict_frame(draw.X_test).assign(std=dual.predict_std(draw.X_test))
        )
        frames["MRR"].append(plain.predict_frame(draw.X_test).assign(std=plain.scale_))
    return frames | ({"gaulss": get_peer_frames("gaulss", draws)} if with_peer else {})


def run_simulation(count: int, with_peer: bool) -> pd.DataFrame:
    rows = {}
    for name, std_function in STD_FUNCTIONS.items():
        draws = []
        for seed in range(count):
            rng = np.random.default_rng([7, seed])
            x = rng.uniform(size=ROWS)
            y = compute_true_mean(x) + std_function(x) * rng.normal(size=ROWS)
            draws.append(Draw(x[:, None], y, X_TEST[:, None], compute_true_mean(X_TEST)))
        x = np.tile(X_TEST, count)
        for method, frames in predict_by_method(draws, with_peer).items():
            frame = pd.concat(frames, ignore_index=True)
            covered = pd.Series(
                100 * compute_new_coverage(frame, compute_true_mean(x), std_function(x))
            )
            rows[name, method] = {
                "std error %": 100 * (frame["std"] / std_function(x) - 1).abs().mean(),
                "1000 MSE": 1000 * ((frame["prediction"] - compute_true_mean(x)) ** 2).mean(),
                **covered.groupby(
                    pd.cut(x, 3, labels=["low", "middle", "high"]), observed=True
                ).mean(),
            }
    return pd.DataFrame(rows).T


def cross_validate(path: Path, with_peer: bool) -> pd.DataFrame:
    """Five folds of a table with the response and one regressor."""
    y, x = pd.read_csv(path).to_numpy().T
    folds = np.arange(len(y)) % 5
    draws = [
        Draw(x[folds != k, None], y[folds != k], x[folds == k, None], y[folds == k])
        for k in range(5)
    ]
    y_test = np.concatenate([draw.truth for draw in draws])
    rows = {}
    for method, frames in predict_by_method(draws, with_peer).items():
        frame = pd.concat(frames, ignore_index=True)
        std = (frame["new_upper"] - frame["prediction"]) / norm.ppf(0.975)
        rows[method] = {
            "absolute error": (frame["prediction"] - y_test).abs().mean(),
            "-log density": -norm.logpdf(y_test, frame["prediction"], std).mean(),
            "covered %": 100
            * ((frame["new_lower"] <= y_test) & (y_test <= frame["new_upper"])).mean(),
        }
    return pd.DataFrame(rows).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=40)
    parser.add_argument("--table", type=Path, help="a CSV of y and x, such as MASS's mcycle")
    parser.add_argument("--no-peer", action="store_true", help="run without R")
    options = parser.parse_args()
    print(run_simulation(options.draws, not options.no_peer).round(2).to_string())
    if options.table:
        print(cross_validate(options.table, not options.no_peer).round(2).to_string())


if __name__ == "__main__":
    main()
