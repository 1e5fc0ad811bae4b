"""Dose-response curves whose log-logistic model is right or wrong, beside R's drc.

Each plate has dose 0 and 11 doses a factor of 3 apart, in triplicate. The response falls from 100
to 0, with errors of standard deviation 3. With bad wells, 3 of the 36 are off by 30 to 60. The
curve error is the mean squared error at 100 doses that are equally spaced on the log scale.
The exit status is 1 if a target is missed.
"""

import argparse
import sys
import warnings
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy_families import Draw, Floats
from accuracy_peers import CACHE, run_r_peer
from report import check_target, compute_geometric_mean, print_markdown
from scipy.optimize import brentq

import modelrobust as mr

DOSES = np.repeat(np.append(0, 3.0 ** np.arange(-5, 6)), 3)
TEST_DOSES = np.geomspace(3.0**-5, 3.0**5, 100)
ERROR_STD, BAD_WELL_COUNT = 3, 3

# Functions of the dose over a location that is drawn for each plate, between 1/3 and 3.
TRUTHS: dict[str, Callable[[Floats], Floats]] = {
    "right": lambda x: 100 / (1 + x**1.2),
    "asymmetric": lambda x: 100 / (1 + (3 * x) ** 3) ** 0.2,
    "biphasic": lambda x: 35 / (1 + (12 * x) ** 2) + 65 / (1 + (x / 4) ** 2),
    "hormetic": lambda x: (100 + 400 * x) / (1 + (2.5 * x) ** 2.5),
}


def make_draws(truth: str, has_bad_wells: bool, count: int, seed: int) -> tuple[list[Draw], Floats]:
    """The plates, and their true ED50s."""
    function, draws, locations = TRUTHS[truth], [], []
    for index in range(count):
        rng = np.random.default_rng([seed, zlib.crc32(truth.encode()), has_bad_wells, index])
        locations.append(location := 3 ** rng.uniform(-1, 1))
        y = function(DOSES / location) + rng.normal(0, ERROR_STD, len(DOSES))
        wells = rng.choice(len(y), BAD_WELL_COUNT * has_bad_wells, replace=False)
        y[wells] += rng.choice([-1, 1], len(wells)) * rng.uniform(30, 60, len(wells))
        X, X_test = pd.DataFrame({"dose": DOSES}), pd.DataFrame({"dose": TEST_DOSES})
        draws.append(Draw(X, y, X_test, function(TEST_DOSES / location)))
    return draws, np.array(locations) * brentq(lambda x: function(x) - 50, 1e-3, 1e3)


def run_estimator(estimator: mr.ORMRR | mr.LinearModel, draws: list[Draw]) -> tuple[Floats, Floats]:
    """The curves (plates, doses), and the ED50s with their bounds (plates, 3)."""
    with warnings.catch_warnings(action="ignore", category=mr.ModelRobustWarning):
        fits = mr.fit_many(estimator, draws[0].X, np.column_stack([draw.y for draw in draws]))
    doses = mr.estimate_effective_dose(fits)[["estimate", "lower", "upper"]]
    return fits.predict(draws[0].X_test).T, doses.to_numpy()


def run_drc(draws: list[Draw], rscript: str) -> tuple[Floats, Floats]:
    output = np.array(run_r_peer("LL.4", draws, CACHE, Path(__file__).with_suffix(".R"), rscript))
    return output[:, :, 0], output[:, 0, 1:]


def score_results(
    draws: list[Draw], true_doses: Floats, curves: Floats, doses: Floats
) -> dict[str, float]:
    """A fit that fails is left out of the errors, and counts as not covering."""
    estimate, lower, upper = doses.T
    return {
        "curve error": np.nanmean((curves - [draw.truth for draw in draws]) ** 2),
        "ED50 error, median %": 100 * np.nanmedian(np.abs(estimate / true_doses - 1)),
        "ED50 coverage": np.mean((lower <= true_doses) & (true_doses <= upper)),
        "ED50 interval width, median %": 100 * np.nanmedian((upper - lower) / true_doses),
        "fraction without a finite interval": np.mean(~np.isfinite(upper)),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plates", type=int, default=200, help="in each cell")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rscript", default="Rscript", help="of an R that has the package drc")
    parser.add_argument("--skip-drc", action="store_true")
    options = parser.parse_args()
    model = mr.models.LogLogistic4("dose")
    estimators = {"ORMRR": mr.ORMRR(model=model), "plain": mr.LinearModel(model=model)}

    scores = {}
    for truth in TRUTHS:
        for wells in ("clean", "bad wells"):
            draws, true_doses = make_draws(truth, wells != "clean", options.plates, options.seed)
            results = {name: run_estimator(each, draws) for name, each in estimators.items()}
            if not options.skip_drc:
                results["drc"] = run_drc(draws, options.rscript)
            for name, result in results.items():
                scores[f"{truth}, {wells}", name] = score_results(draws, true_doses, *result)
    tables = {
        measure: column.unstack(sort=False) for measure, column in pd.DataFrame(scores).T.items()
    }
    for measure, table in tables.items():
        print(f"{measure}\n")
        print_markdown(table)

    errors, coverage = tables["curve error"], tables["ED50 coverage"]["ORMRR"].mean()
    ratio = errors.at["right, clean", "ORMRR"] / errors.at["right, clean", "plain"]
    is_met = check_target("error over the plain fit's, right and clean", ratio, 1.15)
    is_met &= check_target("mean ED50 coverage", coverage, 1, 0.9)
    if not options.skip_drc:
        ratio = compute_geometric_mean(errors["ORMRR"] / errors["drc"])
        is_met &= check_target("error over drc's, geometric mean", ratio, 0.6)
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
