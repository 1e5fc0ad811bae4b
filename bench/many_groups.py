"""Time and memory of fit_many on 20,000 uneven, unsorted groups, from pandas and from Polars."""

import argparse
import time

import numpy as np
import pandas as pd
import polars as pl
from measure import format_duration, get_processor_name, measure_cost, run_isolated
from workloads import Workload

import modelrobust as mr
from modelrobust import _core


def make_frame(library: str, key: str, rows: int, groups: int) -> pd.DataFrame | pl.DataFrame:
    rng = np.random.default_rng(0)
    (X,), (y,) = Workload(2, rows).sample()
    fractions = rng.lognormal(sigma=0.7, size=groups)
    codes = rng.choice(groups, rows, p=fractions / fractions.sum())
    names = pl.Series([f"sensor-{k:05}" for k in range(groups)])
    keys = names.gather(codes) if key == "text" else codes
    frame = pl.DataFrame({"x1": X[:, 0], "x2": X[:, 1], "y": y, "key": keys})
    return frame.to_pandas() if library == "pandas" else frame


def measure_fit_many(library: str, key: str, rows: int, groups: int, threads: int) -> str:
    frame = make_frame(library, key, rows, groups)
    estimator = mr.ORMRR(bandwidth=0.1, n_jobs=threads, progress=False)
    core_fit, core_seconds = _core.fit, []

    def timed_fit(*arguments):
        start = time.perf_counter()
        result = core_fit(*arguments)
        core_seconds.append(time.perf_counter() - start)
        return result

    _core.fit = timed_fit
    cost, fits = measure_cost(
        lambda: mr.fit_many(estimator, frame[["x1", "x2"]], frame["y"], frame["key"]),
        min_total_seconds=1e-9,
    )
    assert np.isfinite(fits.fitted_).all()
    python_fraction = 1 - core_seconds[0] / cost.seconds
    cells = [
        library,
        key,
        format_duration(cost.seconds),
        f"{python_fraction:.1%}",
        f"{cost.peak_mb / 1024:.2f} GB",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=float, default=1e7)
    parser.add_argument("--groups", type=int, default=20_000)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--libraries", nargs="+", default=["pandas", "Polars"])
    parser.add_argument("--keys", nargs="+", default=["integer", "text"])
    options = parser.parse_args()
    print(f"{get_processor_name()}, {options.threads} threads\n")
    print(
        "| frame | keys | time | outside the core | peak memory of the process |\n"
        + "|---" * 5
        + "|"
    )
    sizes = int(options.rows), options.groups, options.threads
    for library in options.libraries:
        for key in options.keys:
            print(run_isolated(measure_fit_many, library, key, *sizes), flush=True)


if __name__ == "__main__":
    main()
