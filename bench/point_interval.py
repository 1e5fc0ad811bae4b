"""Coverage and width of `optimize(...).point_interval`, with the quadratic right and wrong."""

import argparse
import itertools
import sys
import warnings

import numpy as np
import pandas as pd
from designs import make_box_behnken, make_composite
from report import check_target, print_markdown

import modelrobust as mr

DESIGNS = {
    "composite 2": make_composite(2, 5),
    "grid 7 x 7": np.array(list(itertools.product(np.linspace(-1, 1, 7), repeat=2))),
    "Box-Behnken 3": make_box_behnken(3, 3),
    "composite 4": make_composite(4, 6) / 2,
    "random 120 x 2": np.random.default_rng(0).uniform(-1, 1, (120, 2)),
}
# Functions of the offset from the maximum, which fall by about 10 at a distance of 1.
SURFACES = {
    "quadratic": lambda u: -10 * (u**2).sum(axis=1) - 6 * u[:, 0] * u[:, 1],
    "skewed": lambda u: -8 * (np.exp(1.5 * u) - 1.5 * u).sum(axis=1),
    "peak": lambda u: 12 * np.exp(-2 * (u**2).sum(axis=1)),
    "ridge": lambda u: -10 * (u[:, 1:] ** 2).sum(axis=1),
}


def measure_cell(design: str, surface: str, estimator: mr.ORMRR, draw_count: int) -> dict:
    """Percentages of the draws, and the median width over the range. The errors' std is 0.5."""
    X, results = DESIGNS[design], []
    for seed in range(draw_count):
        rng = np.random.default_rng(seed)
        optimum = rng.uniform(-0.35, 0.35, X.shape[1])
        y = SURFACES[surface](X - optimum) + rng.normal(0, 0.5, len(X))
        lower, upper = mr.optimize(estimator.fit(X, y), "max").point_interval.to_numpy().T
        is_covered, widths = (lower <= optimum) & (optimum <= upper), (upper - lower) / np.ptp(X)
        is_open = np.isinf([lower[0], upper[0]])
        results.append([is_covered.all(), is_open.any(), is_open.all(), widths[1:].mean()])
    covered, is_open, is_open_twice, widths = np.array(results).T
    return {
        "covers all variables": 100 * covered.mean(),
        "x1 open": 100 * is_open.mean(),
        "at both ends": 100 * is_open_twice.mean(),
        "width of the others": float(np.median(widths)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=25)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    estimator = mr.ORMRR(model="quadratic", n_jobs=1)
    cells = {
        (surface, design): measure_cell(design, surface, estimator, options.draws)
        for surface, design in itertools.product(SURFACES, DESIGNS)
    }
    table = pd.DataFrame(cells).T
    print_markdown(table.set_axis(table.index.map(", ".join)))
    coverage = table["covers all variables"].groupby(level=0).mean()
    is_met = check_target("coverage", coverage, 100, 90)
    is_met &= check_target("open on a ridge", table.loc["ridge", "x1 open"], 100, 90)
    sys.exit(not is_met)


if __name__ == "__main__":
    main()
