"""Check fast summation against exact sums, over designs, sizes, bandwidths and tolerances.

    python bench/tolerance.py               # the whole sweep
    python bench/tolerance.py --every 10    # a tenth of it

A figure is the largest change in any fitted value or prediction, over `smooth_tol` times the
standard deviation of the smoothed vector. Above 1 the promise is broken, and the exit status is 1.
"""

import argparse
import itertools
import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd
from tqdm import tqdm
from workloads import DESIGNS, Workload, make_weights

import modelrobust as mr

TOLERANCES = (1e-2, 1e-4, 1e-6)
BANDWIDTHS = {
    1: (0.003, 0.03, 0.3),
    2: (0.03, 0.1, 0.5),
    3: (0.1, 0.3),
    4: (0.3, 0.8),
    5: (0.4, 1),
    8: (0.5, 2),
}


@dataclass(frozen=True)
class Case:
    design: str
    d: int
    n: int
    bandwidth: float
    degree: int = 1
    passes: int = 1
    robust: bool = False


def compute_relative_errors(case: Case, tolerances: tuple[float, ...] = TOLERANCES) -> list[float]:
    """The figure at each tolerance. Targets lie among the rows, between them and in the corners."""
    (X,), (y,) = Workload(case.d, case.n, design=case.design).sample()
    rng = np.random.default_rng(3)
    uniform_targets = rng.uniform(-0.1, 1.1, (300, case.d))
    targets = np.vstack(
        [X[:300] + 0.3 * case.bandwidth * rng.normal(size=(300, case.d)), uniform_targets]
    )
    settings = {
        "bandwidth": case.bandwidth * np.linspace(1, 1.5, case.d),
        "degree": case.degree,
        "passes": case.passes,
        "progress": False,
    }
    if case.robust:
        estimator = mr.ORMRR(model="linear", mixing=1, **settings)
    else:
        estimator = mr.LocalRegression(**settings)

    def fit_and_predict(tolerance: float) -> np.ndarray:
        estimator.set_params(smooth_tol=tolerance).fit(X, y, sample_weight=make_weights(case.n))
        return np.concatenate([estimator.fitted_, estimator.predict(targets)])

    exact = fit_and_predict(0)
    target_std = np.std(y - X @ estimator.params_[1:] if case.robust else y)
    return [np.abs(fit_and_predict(tol) - exact).max() / (tol * target_std) for tol in tolerances]


def list_cases() -> list[Case]:
    variants = [(0, 1, False), (1, 1, False), (2, 1, False), (1, 4, False), (1, 1, True)]
    return [
        Case(design, d, n, bandwidth, *variant)
        for design, d, variant in itertools.product(DESIGNS, BANDWIDTHS, variants)
        for bandwidth in BANDWIDTHS[d]
        for n in ((1500, 12_000) if d <= 3 else (10_000,))
        if d <= 5 or variant[0] < 2
    ]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--every", type=int, default=1, metavar="K", help="run one case in K")
    cases = list_cases()
    order = np.random.default_rng(0).permutation(len(cases))[:: parser.parse_args().every]
    results = pd.DataFrame(
        vars(cases[i]) | {"smooth_tol": tolerance, "figure": figure}
        for i in tqdm(order, disable=None)
        for tolerance, figure in zip(TOLERANCES, compute_relative_errors(cases[i]), strict=True)
    )
    worst = results.pivot_table("figure", "design", ["smooth_tol", "d"], aggfunc="max")
    print(worst.to_string(float_format="{:.2f}".format))
    failures = results[~(results["figure"] <= 1)]
    print(f"\n{len(failures)} of {len(results)} fits broke the tolerance")
    if len(failures):
        print(failures.sort_values("figure", ascending=False).to_string(index=False))
    return len(failures) > 0


if __name__ == "__main__":
    sys.exit(main())
