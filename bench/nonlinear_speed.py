"""Time batches of dose-response curves beside SciPy.

    python bench/nonlinear_speed.py
    python bench/nonlinear_speed.py --cpu-time    # on a busy machine; skips the two-thread run

Our time is that of `fit_many` and `table()` on one thread. The errors are the median and the 95th
percentile of the absolute error in log10 EC50, on the curves that SciPy fits too. The exit status
is 1 on a miss.
"""

import argparse
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from dose_curves import DOSES, NOISE_STD, compute_logistic, simulate_screen
from measure import format_duration
from scipy.optimize import curve_fit, least_squares

import modelrobust as mr

MAX_ERROR_RATIO = 1.05
TWO_THREAD_TARGET = 1.8
START = {"bottom": 0, "top": 100, "ec50": 0.2, "hill": -1}
BUILT_IN = mr.models.LogLogistic4("dose")
EXPRESSION = mr.models.Nonlinear("bottom + (top - bottom) / (1 + (ec50 / dose)**hill)", START)
SCIPY_START = [START["bottom"], START["top"], np.log10(START["ec50"]), START["hill"]]


def run_curve_fit(y: np.ndarray) -> float:
    try:
        return curve_fit(compute_logistic, DOSES, y, SCIPY_START)[0][2]
    except RuntimeError:
        return np.nan


def run_soft_l1(y: np.ndarray) -> float:
    def compute_residuals(params):
        return compute_logistic(DOSES, *params) - y

    return least_squares(compute_residuals, SCIPY_START, loss="soft_l1", f_scale=NOISE_STD).x[2]


JOBS = {
    "LogLogistic4, squared loss": (mr.LinearModel(model=BUILT_IN), run_curve_fit, 40),
    "LogLogistic4, Huber": (mr.LinearModel(model=BUILT_IN, loss="huber"), run_soft_l1, 100),
    "LogLogistic4, ORMRR": (mr.ORMRR(model=BUILT_IN), run_curve_fit, 2),
    "expression, squared loss": (mr.LinearModel(model=EXPRESSION), run_curve_fit, 15),
}


def fit_screen(estimator, data: pd.DataFrame, n_jobs: int = 1) -> np.ndarray:
    estimator.set_params(n_jobs=n_jobs, progress=False)
    return np.log10(mr.fit_many(estimator, data, data.y, groups="curve").table().ec50.to_numpy())


def fit_each(fit: Callable[[np.ndarray], float], responses: np.ndarray) -> np.ndarray:
    return np.array([fit(y) for y in responses])


def measure_best_time(call: Callable, clock: Callable[[], float], repeats: int = 3):
    """The least time of a call, and its result."""
    times = []
    for _ in range(repeats):
        start = clock()
        result = call()
        times.append(clock() - start)
    return min(times), result


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--curves", type=int, default=20_000)
    parser.add_argument("--peer-curves", type=int, default=5000, help="the curves that SciPy fits")
    parser.add_argument("--cpu-time", action="store_true")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    clock = time.process_time if args.cpu_time else time.perf_counter
    screen = simulate_screen(args.curves)
    data, responses = screen.make_table(), screen.responses[: args.peer_curves]

    def compute_errors(estimates: np.ndarray) -> np.ndarray:
        errors = np.abs(estimates[: len(responses)] - screen.truth[: len(responses), 2])
        return np.percentile(np.nan_to_num(errors, nan=1e9), [50, 95])

    peers = {
        peer: measure_best_time(partial(fit_each, peer, responses), clock, repeats)
        for peer, repeats in ((run_curve_fit, 3), (run_soft_l1, 1))
    }
    print(
        "| job | ours | SciPy | ratio | target | our errors | its errors | |\n" + "|---" * 8 + "|"
    )
    has_missed = False
    for name, (estimator, peer, target) in JOBS.items():
        seconds, estimates = measure_best_time(partial(fit_screen, estimator, data), clock)
        our_time, peer_time = seconds / args.curves, peers[peer][0] / len(responses)
        ours, theirs = compute_errors(estimates), compute_errors(peers[peer][1])
        is_met = peer_time / our_time >= target and (ours <= MAX_ERROR_RATIO * theirs).all()
        has_missed |= not is_met
        print(
            f"| {name} | {format_duration(our_time)} | {format_duration(peer_time)} "
            f"| {peer_time / our_time:.1f}× | {target}× | {ours[0]:.4f}, {ours[1]:.3f} "
            f"| {theirs[0]:.4f}, {theirs[1]:.3f} | {'met' if is_met else 'missed'} |"
        )
    if not args.cpu_time:
        estimator, data = mr.LinearModel(model=BUILT_IN), simulate_screen(100_000).make_table()
        one, two = (
            measure_best_time(partial(fit_screen, estimator, data, count), clock)[0]
            for count in (1, 2)
        )
        print(f"\nTwo threads: {one / two:.2f}×, target {TWO_THREAD_TARGET}×")
        has_missed |= one / two < TWO_THREAD_TARGET
    return int(has_missed)


if __name__ == "__main__":
    sys.exit(main())
