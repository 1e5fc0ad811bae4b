"""Check that self-started logistic fits reach the least residual sum of squares (RSS).

    python bench/nonlinear_optimality.py --curves 100000 --sample 3000

A fifth of the curves are flat and a fifth incomplete. For a sample of them, SciPy's `leastsq` runs
from 36 starts. An optimum is finite if its RSS is below that of every limit of the model: a step,
a power law or a line in log dose. The exit status is 1 unless our RSS is within 1e-6 of SciPy's
best in 99.9% of those.
"""

import argparse
import sys
import warnings
from itertools import product

import numpy as np
from dose_curves import DOSES, simulate_screen
from scipy.optimize import leastsq, minimize_scalar
from scipy.special import expit

import modelrobust as mr

TOLERANCE = 1e-6
TARGET = 0.999
LOG_DOSES = np.log(DOSES)
STARTS = list(product(np.linspace(LOG_DOSES[0], LOG_DOSES[-1], 12), (0.5, 1.5, 5)))


def compute_residuals(params: np.ndarray, y: np.ndarray) -> np.ndarray:
    bottom, span, location, slope = params
    return bottom + span * expit(slope * (LOG_DOSES - location)) - y


def compute_jacobian(params: np.ndarray, y: np.ndarray) -> np.ndarray:
    _, span, location, slope = params
    shape = expit(slope * (LOG_DOSES - location))
    derivative = span * shape * (1 - shape)
    return np.array([shape**0, shape, -slope * derivative, (LOG_DOSES - location) * derivative])


def fit_line(x: np.ndarray, y: np.ndarray) -> tuple[float, float, float]:
    """The intercept, the slope and the RSS."""
    centred = x - x.mean()
    slope = centred @ y / (centred @ centred)
    return y.mean() - slope * x.mean(), slope, np.sum((y - y.mean() - slope * centred) ** 2)


def find_best_rss(y: np.ndarray) -> float:
    results = []
    for location, slope in STARTS:
        start = [*fit_line(expit(slope * (LOG_DOSES - location)), y)[:2], location, slope]
        options = {"col_deriv": True, "ftol": 1e-11, "xtol": 1e-11, "maxfev": 200}
        params, _ = leastsq(compute_residuals, start, (y,), compute_jacobian, **options)
        results.append(np.sum(compute_residuals(params, y) ** 2))
    return np.nanmin(results)


def find_limit_rss(y: np.ndarray) -> float:
    """The least RSS that the model approaches as a parameter grows without bound."""

    def compute_power_rss(power: float) -> float:
        return fit_line(np.expm1(power * LOG_DOSES) / power, y)[2]

    powers = np.sinh(np.linspace(-3.5, 3.5, 100))
    index = np.clip(np.argmin([compute_power_rss(power) for power in powers]), 1, len(powers) - 2)
    bounds = powers[index - 1], powers[index + 1]
    results = [minimize_scalar(compute_power_rss, bounds=bounds, options={"xatol": 1e-9}).fun]
    for dose in np.unique(DOSES):  # a step after this dose, or through a value at it
        side = np.sign(DOSES - dose)
        parts = [y[side == each] for each in (-1, 0, 1) if each in side]
        means = [part.mean() for part in parts]
        if means in (sorted(means), sorted(means, reverse=True)):
            results.append(sum(part.var() * len(part) for part in parts))
        if 1 in side:
            results.append(fit_line(1.0 * (side > 0), y)[2])
    return min(results)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--curves", type=int, default=100_000)
    parser.add_argument("--sample", type=int, default=3000)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    screen = simulate_screen(args.curves, flat_fraction=0.2, incomplete_fraction=0.2)
    data, estimator = screen.make_table(), mr.LinearModel(model=mr.models.LogLogistic4("dose"))
    fits = mr.fit_many(estimator, data, data.y, groups="curve")
    print(fits.table().status.value_counts().to_string())

    sample = screen.responses[: args.sample]
    ours = np.sum(fits.residuals_.reshape(screen.responses.shape)[: args.sample] ** 2, axis=1)
    best = np.array([find_best_rss(y) for y in sample])
    is_finite = best < (1 - TOLERANCE) * np.array([find_limit_rss(y) for y in sample])
    is_optimal = ours <= (1 + TOLERANCE) * best
    for name, rows in (("a finite optimum", is_finite), ("none", ~is_finite)):
        print(f"Curves with {name}: {is_optimal[rows].sum():,} of {rows.sum():,} are optimal")
    return int(is_optimal[is_finite].mean() < TARGET)


if __name__ == "__main__":
    sys.exit(main())
