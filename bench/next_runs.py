"""Regret after three rounds of `suggest_runs`, beside space-filling runs and scikit-learn.

Each draw starts from a Latin hypercube of 6d runs, and adds three rounds of 2d + 2. The errors have
2% of the function's standard deviation. Regret is the true value at the recommended point less the
true minimum, in that standard deviation.
"""

import argparse
import sys
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from report import check_target, print_markdown
from scipy.optimize import minimize
from scipy.stats import norm, qmc
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

import modelrobust as mr

Floats = NDArray[np.float64]
Function = Callable[[Floats], Floats]
ROUND_COUNT = 3


def evaluate_branin(u: Floats) -> Floats:
    x, y = 15 * u[:, 0] - 5, 15 * u[:, 1]
    valley = y - 5.1 * x**2 / (4 * np.pi**2) + 5 * x / np.pi - 6
    return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x) + 10


def evaluate_camel(u: Floats) -> Floats:
    x, y = 4 * u[:, 0] - 2, 2 * u[:, 1] - 1
    return (4 - 2.1 * x**2 + x**4 / 3) * x**2 + x * y + 4 * (y**2 - 1) * y**2


def evaluate_himmelblau(u: Floats) -> Floats:
    x, y = 10 * u.T - 5
    return (x**2 + y - 11) ** 2 + (x + y**2 - 7) ** 2


def evaluate_hartmann(u: Floats) -> Floats:
    """In three variables, or the first four of the function of six."""
    rates = np.array([[3, 10, 30], [0.1, 10, 35]] * 2)
    peaks = [[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]]
    if u.shape[1] == 4:
        rates = np.array(
            [[10, 3, 17, 3.5], [0.05, 10, 17, 0.1], [3, 3.5, 1.7, 10], [17, 8, 0.05, 10]]
        )
        peaks = [[1312, 1696, 5569, 124], [2329, 4135, 8307, 3736]]
        peaks += [[2348, 1451, 3522, 2883], [4047, 8828, 8732, 5743]]
    return -np.exp(-(rates * (u[:, None] - np.array(peaks) / 1e4) ** 2).sum(2)) @ [1, 1.2, 3, 3.2]


def evaluate_rosenbrock(u: Floats) -> Floats:
    x = 4.096 * u - 2.048
    return (100 * (x[:, 1:] - x[:, :-1] ** 2) ** 2 + (1 - x[:, :-1]) ** 2).sum(axis=1)


def evaluate_ackley(u: Floats) -> Floats:
    x = 12 * u - 4  # the minimum is not at the centre of the box
    return -20 * np.exp(-0.2 * np.sqrt((x**2).mean(1))) - np.exp(np.cos(2 * np.pi * x).mean(1))


def evaluate_styblinski(u: Floats) -> Floats:
    x = 10 * u - 5
    return (x**4 - 16 * x**2 + 5 * x).sum(axis=1) / 2


def evaluate_friedman(u: Floats) -> Floats:
    a, b, c, d, e = u.T
    return -(10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e)


FUNCTIONS: dict[str, tuple[Function, int]] = {
    "Branin": (evaluate_branin, 2),
    "six-hump camel": (evaluate_camel, 2),
    "Himmelblau": (evaluate_himmelblau, 2),
    "Styblinski-Tang": (evaluate_styblinski, 2),
    "Hartmann 3": (evaluate_hartmann, 3),
    "Rosenbrock": (evaluate_rosenbrock, 3),
    "Hartmann 4": (evaluate_hartmann, 4),
    "Ackley": (evaluate_ackley, 5),
    "Friedman": (evaluate_friedman, 5),
}


def find_box_minimum(function: Function, points: Floats, start_count: int) -> Floats:
    starts, bounds = points[np.argsort(function(points))[:start_count]], [(0, 1)] * points.shape[1]
    results = (minimize(lambda u: function(u[None])[0], x, bounds=bounds) for x in starts)
    return min(results, key=lambda result: result.fun).x


def fit_process(X: Floats, y: Floats) -> GaussianProcessRegressor:
    smooth = ConstantKernel() * Matern(np.full(X.shape[1], 0.5), (0.03, 10), nu=2.5)
    return GaussianProcessRegressor(smooth + WhiteKernel(0.01), normalize_y=True).fit(X, y)


def suggest_by_sklearn(X: Floats, y: Floats, run_count: int, rng: np.random.Generator) -> Floats:
    """Expected improvement, with each chosen run assumed to equal its prediction."""
    kernel, y = fit_process(X, y).kernel_, (y - y.mean()) / y.std()
    for _ in range(run_count):
        process = GaussianProcessRegressor(kernel.k1, alpha=kernel.k2.noise_level, optimizer=None)
        fitted = process.fit(X, y).predict(X)
        local = X[fitted.argmin()] + rng.normal(0, 0.07, (1000, X.shape[1]))
        points = np.vstack([rng.uniform(size=(2000, X.shape[1])), local.clip(0, 1)])
        mean, std = process.predict(points, return_std=True)
        z = (fitted.min() - mean) / std
        best = np.nanargmax(std * (z * norm.cdf(z) + norm.pdf(z)))
        X, y = np.vstack([X, points[best]]), np.append(y, mean[best])
    return X[-run_count:]


def run_draw(
    function: Function, d: int, noise: float, seed: int, method: str
) -> tuple[float, float]:
    """The true value at the recommended point, and at the best run."""
    rng, run_count, bounds = np.random.default_rng(seed), 2 * d + 2, [(0, 1)] * d
    initial_count = 6 * d + ROUND_COUNT * run_count * (method == "space-filling")
    X = qmc.LatinHypercube(d, optimization="random-cd", rng=rng).random(initial_count)
    y = function(X) + rng.normal(0, noise, len(X))
    for _ in range(0 if method == "space-filling" else ROUND_COUNT):
        if method == "scikit-learn":
            runs = suggest_by_sklearn(X, y, run_count, rng)
        else:
            fit = mr.ORMRR(n_jobs=1).fit(X, y)
            runs = mr.suggest_runs(fit, run_count, "min", bounds=bounds).to_numpy()
        X, y = np.vstack([X, runs]), np.append(y, function(runs) + rng.normal(0, noise, run_count))
    if method == "scikit-learn":
        point = find_box_minimum(fit_process(X, y).predict, X, 2)
    else:
        point = mr.optimize(mr.ORMRR(n_jobs=1).fit(X, y), "min").point.to_numpy()
    return function(point[None])[0], function(X).min()


def measure_regrets(name: str, methods: list[str], seeds: range, noise: float) -> dict[str, float]:
    function, d = FUNCTIONS[name]
    points = np.random.default_rng(0).uniform(size=(20_000, d))
    std, minimum = function(points).std(), function(find_box_minimum(function, points, 8)[None])[0]
    regrets = {}
    for method in methods:
        draws = [run_draw(function, d, noise * std, seed, method) for seed in seeds]
        regrets[method], regrets[f"{method}, best run"] = (np.median(draws, axis=0) - minimum) / std
    return regrets


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=7)
    parser.add_argument("--seed", type=int, default=100, help="of the first draw")
    parser.add_argument("--noise", type=float, default=0.02)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    methods = ["suggest_runs", "space-filling", "scikit-learn"]
    seeds = range(options.seed, options.seed + options.draws)
    rows = {name: measure_regrets(name, methods, seeds, options.noise) for name in FUNCTIONS}
    print_markdown(table := pd.DataFrame(rows).T)
    ratios = table["suggest_runs"] / table["space-filling"]
    print(f"Ratios to space-filling runs: {ratios.round(2).to_dict()}")
    sys.exit(not check_target("the sixth lowest ratio", ratios.nsmallest(6).max(), 0.5))


if __name__ == "__main__":
    main()
