"""Time Poisson fits beside mgcv's bam and scikit-learn.

    python bench/families_speed.py
    python bench/families_speed.py --rows 100000

Times are CPU times on one thread. The error is the mean squared error of the fitted mean at new
points. The exit status is 1 on a miss.
"""

import argparse
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from accuracy_peers import run_r_peer
from families import SCRIPT, Draw
from measure import format_duration, limit_library_threads
from nonlinear_speed import MAX_ERROR_RATIO, measure_best_time
from sklearn.linear_model import PoissonRegressor
from threadpoolctl import threadpool_limits

import modelrobust as mr

SMOOTH_TARGETS = {100_000: 2, 1_000_000: 4}
LINEAR_ROWS, LINEAR_COLUMNS, LINEAR_TARGET = 1_000_000, 10, 2
TEST_ROWS = 5000


def measure_fit(estimator, draw: Draw) -> tuple[float, float]:
    """The CPU time of the fit, and its error."""
    seconds, fit = measure_best_time(partial(estimator.fit, draw.X, draw.y), time.process_time)
    return seconds, np.mean((fit.predict(draw.X_test) - draw.truth) ** 2)


def simulate(row_count: int, dimension: int, compute_log_mean) -> Draw:
    rng = np.random.default_rng(0)
    X, X_test = (rng.uniform(size=(count, dimension)) for count in (row_count, TEST_ROWS))
    y = rng.poisson(np.exp(compute_log_mean(X))).astype(float)
    return Draw(X, y, X_test, np.exp(compute_log_mean(X_test)))


def run_bam(draw: Draw) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as directory:  # a time is never read from a cache
        (output,) = run_r_peer("bam", [draw], Path(directory), SCRIPT)
    return output[0], np.mean((output[1:] - draw.truth[1:]) ** 2)


def print_row(job: str, ours: tuple[float, float], peer: tuple[float, float], target: int) -> bool:
    is_met = peer[0] / ours[0] >= target and ours[1] <= MAX_ERROR_RATIO * peer[1]
    print(
        f"| {job} | {format_duration(ours[0])} | {format_duration(peer[0])} "
        f"| {peer[0] / ours[0]:.1f}× | {target}× | {ours[1]:.3g} | {peer[1]:.3g} "
        f"| {'met' if is_met else 'missed'} |",
        flush=True,
    )
    return is_met


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", type=int, choices=SMOOTH_TARGETS, help="only this size")
    args = parser.parse_args()
    limit_library_threads()
    options = {"family": "poisson", "n_jobs": 1, "progress": False}
    print("| job | ours | peer | ratio | target | our error | its error | |\n" + "|---" * 8 + "|")
    results = []
    for row_count in [args.rows] if args.rows else SMOOTH_TARGETS:
        draw = simulate(row_count, 2, lambda X: X[:, 0] + np.sin(6 * X[:, 0] * X[:, 1]))
        peer = run_bam(draw)
        for kind in (mr.ORMRR, mr.MRR):
            job, ours = f"{kind.__name__}, {row_count:,} rows", measure_fit(kind(**options), draw)
            results.append(print_row(f"{job}; bam", ours, peer, SMOOTH_TARGETS[row_count]))
    if args.rows in (None, LINEAR_ROWS):
        slopes = np.linspace(-0.5, 0.7, LINEAR_COLUMNS)
        draw = simulate(LINEAR_ROWS, LINEAR_COLUMNS, lambda X: X @ slopes)
        with threadpool_limits(1):
            peers = {
                solver: measure_fit(PoissonRegressor(alpha=0, solver=solver), draw)
                for solver in ("lbfgs", "newton-cholesky")
            }
        solver, ours = min(peers, key=peers.get), measure_fit(mr.LinearModel(**options), draw)
        job = f"LinearModel, {LINEAR_ROWS:,} rows; scikit-learn ({solver})"
        results.append(print_row(job, ours, peers[solver], LINEAR_TARGET))
    return not all(results)


if __name__ == "__main__":
    sys.exit(main())
