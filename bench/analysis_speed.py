"""What the analysis of a default fit costs, beside the fit itself. Every call starts cold."""

import argparse
import copy
import time
from collections.abc import Callable
from typing import Any

import matplotlib
from matplotlib import pyplot
from measure import format_duration, get_processor_name
from workloads import Workload

import modelrobust as mr

MIN_TOTAL_SECONDS = 0.3  # seconds of repeats for each call


def measure_best_time(call: Callable[[Any], Any], fit: mr.ORMRR) -> float:
    times: list[float] = []
    while sum(times) < MIN_TOTAL_SECONDS:
        uncached = copy.deepcopy(fit)  # a copy has none of the caches
        start = time.perf_counter()
        call(uncached)
        times.append(time.perf_counter() - start)
        pyplot.close("all")
    return min(times)


def print_timings(rows: int) -> None:
    (X,), (y,) = Workload(2, rows).sample()
    fit = mr.ORMRR(n_jobs=1).fit(X, y)
    calls: dict[str, Callable[[Any], Any]] = {
        "fit": lambda each: each.fit(X, y),
        "predict": lambda each: each.predict(X),
        "predict_frame": lambda each: each.predict_frame(X),
        "summary": lambda each: str(each.summary()),
        "diagnostics": lambda each: each.diagnostics(),
        "lack_of_fit": mr.lack_of_fit,
        "optimize": lambda each: mr.optimize(each, "max"),
        "invert": lambda each: mr.invert(each, y, fixed={"x2": 0.5}),
        "empty figure": lambda _: pyplot.subplots(),
        **{f"plot.{name}": getattr(mr.plot, name) for name in mr.plot.__all__},
    }
    seconds = {name: measure_best_time(call, fit) for name, call in calls.items()}
    print(f"\n{rows:,} rows (mixing {fit.mixing_:.2g}, {fit.passes_} passes)")
    for name, each in seconds.items():
        print(f"{name:16} {format_duration(each):>9} {each / seconds['fit']:7.2f} fits")
    allowance = 5 * seconds["predict"] + seconds["fit"]
    print(f"predict_frame / (5 predict + fit) = {seconds['predict_frame'] / allowance:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int, nargs="*", default=[50, 1_000_000])
    matplotlib.use("Agg")
    print(get_processor_name())
    for rows in parser.parse_args().rows:
        print_timings(rows)


if __name__ == "__main__":
    main()
