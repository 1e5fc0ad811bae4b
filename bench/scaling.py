"""How modelrobust's time and memory grow with threads, rows and non-uniform inputs.

    python bench/scaling.py                         # every section
    python bench/scaling.py inputs --table FILE     # also a CSV, whose first column is the response

The exit status is 1 if a stated limit is missed.
"""

import argparse
import itertools
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from implementations import ModelRobust
from measure import WARM_UP_ROWS, Cost, format_duration, measure_cost, run_isolated
from workloads import Workload, compute_additive_mean

Line = tuple[str, bool]  # what was measured, and whether it is within its limit

PLAIN = ModelRobust("LocalRegression", {"bandwidth": 0.1})
ROBUST = ModelRobust("LocalRegression", {"bandwidth": 0.1, "loss": "huber"})
WIDE = ModelRobust("LocalRegression", {"bandwidth": 0.5})
AUTOMATIC = ModelRobust("ORMRR")
REPEAT_COUNT = 3
MAX_SLOWDOWN = 5  # a non-uniform input may take this many times as long as a uniform one


def replace_options(ours: ModelRobust, **options: object) -> ModelRobust:
    return replace(ours, options=ours.options | options)


def format_call(ours: ModelRobust) -> str:
    call = f"{ours.estimator}({', '.join(f'{k}={v!r}' for k, v in ours.options.items())})"
    return f"fit_many({call})" if ours.many else call


def _measure_fit(ours: ModelRobust, data: Workload | Path) -> Cost:
    if isinstance(data, Workload):
        return ours.run(*data.sample())[0]
    table = np.loadtxt(data, delimiter=",", skiprows=1)
    return ours.run(table[None, :, 1:], table[None, :, 0])[0]


def measure_fit(ours: ModelRobust, data: Workload | Path) -> Cost:
    return run_isolated(_measure_fit, ours, data)


def time_interleaved(*fits: tuple[ModelRobust, Workload]) -> list[float]:
    """Each fit's best time. Interleaving exposes all fits to the same background load."""
    rounds = [[measure_fit(*fit).seconds for fit in fits] for _ in range(REPEAT_COUNT)]
    return np.min(rounds, axis=0).tolist()


def check_threads() -> Iterator[Line]:
    """Two threads against one: at least 1.7×, and 1.8× over groups."""
    cases = [
        (replace_options(PLAIN, smooth_tol=0), Workload(2, 10**4)),
        (PLAIN, Workload(2, 10**6)),
        (PLAIN, Workload(3, 10**6)),
        (WIDE, Workload(8, 10**4)),
        (ROBUST, Workload(2, 10**6)),
        (AUTOMATIC, Workload(2, 10**6)),
        (AUTOMATIC, Workload(10, 10**6, mean=compute_additive_mean)),
        (ModelRobust("MRR"), Workload(2, 10**6)),
        (ModelRobust("LinearModel", {"loss": "huber"}), Workload(9, 10**6)),
        (ModelRobust("ORMRR", {"bandwidth": 0.1}, many=True), Workload(2, 49, 10_000)),
        (ModelRobust("ORMRR", many=True), Workload(2, 49, 1000)),
    ]
    for ours, data in cases:
        one, two = time_interleaved(*((replace_options(ours, n_jobs=k), data) for k in (1, 2)))
        text = f"{format_duration(one)} to {format_duration(two)}, {one / two:.2f}×"
        yield (
            f"{format_call(ours)}, d={data.d}, {data.n * data.draws:,} rows: {text}",
            one / two >= (1.8 if ours.many else 1.7),
        )


def check_rows() -> Iterator[Line]:
    """From 1e5 to 1e6 rows: at most twelve times the time and the memory."""
    for ours, d in [(PLAIN, 1), (PLAIN, 2), (PLAIN, 3), (ROBUST, 2), (AUTOMATIC, 2)]:
        small, large = (measure_fit(ours, Workload(d, n)) for n in (10**5, 10**6))
        time, memory = large.seconds / small.seconds, large.added_mb / small.added_mb
        yield (
            f"{format_call(ours)}, d={d}: "
            f"{format_duration(small.seconds)} to {format_duration(large.seconds)}, "
            f"{time:.1f}×; {small.added_mb:.0f} to {large.added_mb:.0f} MB, {memory:.1f}×",
            max(time, memory) <= 12,
        )


def check_memory() -> Iterator[Line]:
    """The whole process at its peak: 1e7 rows at d=2 in 3 GB, 1e5 rows at d=8 in 500 MB."""
    for ours, data, limit in [
        (PLAIN, Workload(2, 10**7), 3000),
        (AUTOMATIC, Workload(2, 10**7), 3000),
        (ModelRobust("MRR", {"bandwidth": 0.5, "mixing": 1}), Workload(8, 10**5), 500),
    ]:
        cost = measure_fit(ours, data)
        text = f"{cost.peak_mb:.0f} MB, {format_duration(cost.seconds)}"
        yield f"{format_call(ours)}, d={data.d}, n={data.n:,}: {text}", cost.peak_mb <= limit


def check_search() -> Iterator[Line]:
    """An automatic fit of 2e4 rows in 8 variables: at most 25 plain fits at a fixed bandwidth."""
    data = Workload(8, 20_000)
    plain = measure_fit(WIDE, data).seconds
    for ours in (ModelRobust("MRR"), AUTOMATIC):
        seconds = measure_fit(ours, data).seconds
        text = f"{format_duration(seconds)}, {seconds / plain:.1f} fits of {format_duration(plain)}"
        yield f"{format_call(ours)}: {text}", seconds <= 25 * plain


def check_variables() -> Iterator[Line]:
    """In more variables, from 1e4 to 1e5 rows: under thirty times the time, where n² is 100."""
    for ours, d in [(WIDE, 4), (WIDE, 5), (WIDE, 6), (AUTOMATIC, 5), (AUTOMATIC, 8)]:
        small, large = (measure_fit(ours, Workload(d, n)).seconds for n in (10**4, 10**5))
        text = f"{format_duration(small)} to {format_duration(large)}, {large / small:.1f}×"
        yield f"{format_call(ours)}, d={d}: {text}", large < 30 * small


def _time_predictions(n: int, counts: list[int]) -> list[float]:
    X, y = Workload(2, n).sample()
    fit = AUTOMATIC.model().fit(X[0], y[0])
    targets = [np.random.default_rng(2).random((m, 2)) for m in counts]
    return [
        measure_cost(lambda at=at: fit.predict(at), min_total_seconds=0.2)[0].seconds
        for at in targets
    ]


def check_predict() -> Iterator[Line]:
    """After a fit of ORMRR() at d=2: one row in 100 µs, and time in proportion to the points."""
    for n in (10**4, 10**6):
        one, some, many = run_isolated(_time_predictions, n, [1, 10**5, 10**6])
        yield f"n={n:,}, one row: {format_duration(one)}", one < 100e-6
        yield (
            f"n={n:,}, 1e5 and 1e6 points: {format_duration(some)}, {format_duration(many)}",
            many <= 12 * some,
        )


def _measure_automatic(data: Workload) -> tuple[Cost, list[float]]:
    """The fit's cost, and the seconds to predict one row, 1% of the rows and 10% of them."""
    (X,), (y,) = data.sample()
    AUTOMATIC.model().fit(X[:WARM_UP_ROWS], y[:WARM_UP_ROWS])
    cost, fit = measure_cost(lambda: AUTOMATIC.model().fit(X, y))
    targets = [0.999 * X[:count] for count in (1, data.n // 100, data.n // 10)]
    return cost, [measure_cost(partial(fit.predict, each), 0.2)[0].seconds for each in targets]


def check_growth(column_counts: list[int], row_counts: list[float]) -> Iterator[Line]:
    """ORMRR(): ten times the rows cost at most twelve times the time and memory, to fit or to
    predict; the process stays within 4 GB; one row is predicted in 1 ms."""
    for d, design in itertools.product(column_counts, ("uniform", "lognormal")):
        previous = None
        for n in sorted(map(int, row_counts)):
            name = f"d={d}, {design}, n={n:,}"
            cost, (one, few, many) = run_isolated(_measure_automatic, Workload(d, n, design=design))
            text = f"fit {format_duration(cost.seconds)}, peak {cost.peak_mb:.0f} MB"
            yield f"{name}: {text}", cost.peak_mb <= 4000
            text = f"one row {format_duration(one)}; ten times the rows {many / few:.1f}×"
            yield f"{name}: predict {text}", one < 1e-3 and many <= 12 * few
            if previous:
                previous_n, previous_cost = previous
                time = cost.seconds / previous_cost.seconds
                memory = cost.added_mb / max(previous_cost.added_mb, 1)
                text = f"{time:.1f}× the time and {memory:.1f}× the memory of n={previous_n:,}"
                yield f"{name}: {text}", max(time, memory) <= 1.2 * n / previous_n
            previous = n, cost


def check_inputs(table: Path | None) -> Iterator[Line]:
    """Non-uniform inputs against uniform ones of the same size: at most five times the time."""

    def compare_to_uniform(name: str, seconds: float, uniform: float) -> Line:
        text = f"{format_duration(seconds)}, {seconds / uniform:.1f}× uniform"
        return f"{name}: {text}", seconds <= MAX_SLOWDOWN * uniform

    for ours, d, n in [(PLAIN, 1, 10**6), (PLAIN, 2, 10**6), (PLAIN, 3, 10**5), (WIDE, 5, 10**4),
                       (ROBUST, 2, 10**5), (AUTOMATIC, 2, 10**5)]:  # fmt: skip
        name = f"{format_call(ours)}, d={d}, n={n:,}"
        uniform = measure_fit(ours, Workload(d, n)).seconds
        for design in ("lognormal", "clustered", "sorted_series"):
            seconds = measure_fit(ours, Workload(d, n, design=design)).seconds
            yield compare_to_uniform(f"{name}, {design}", seconds, uniform)
        if ours is PLAIN and d <= 2:
            narrow = 0.001 if d == 1 else 0.01
            seconds = measure_fit(replace_options(ours, bandwidth=narrow), Workload(d, n)).seconds
            yield compare_to_uniform(f"{name}, but bandwidth {narrow}", seconds, uniform)
    if table:
        n, columns = np.loadtxt(table, delimiter=",", skiprows=1).shape
        for ours in (WIDE, PLAIN, AUTOMATIC):
            seconds, uniform = (
                measure_fit(ours, x).seconds for x in (table, Workload(columns - 1, n))
            )
            yield compare_to_uniform(f"{format_call(ours)}, {table.name}", seconds, uniform)


def main() -> int:
    checks = (
        check_threads,
        check_rows,
        check_memory,
        check_search,
        check_variables,
        check_predict,
        check_growth,
        check_inputs,
    )
    sections = {check.__name__.removeprefix("check_"): check for check in checks}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(sections)} (default: all)")
    parser.add_argument("--table", type=Path, help="a numeric CSV for the section `inputs`")
    parser.add_argument(
        "-d", type=int, nargs="+", default=[1, 2, 3, 5, 10, 30], help="for `growth`"
    )
    parser.add_argument("-n", type=float, nargs="+", default=[1e4, 1e5, 1e6], help="for `growth`")
    args = parser.parse_args()
    if unknown := set(args.sections) - set(sections):
        parser.error(f"no such section: {', '.join(sorted(unknown))}")

    arguments = {"inputs": [args.table], "growth": [args.d, args.n]}
    missed = False
    for name in args.sections or sections:
        print(sections[name].__doc__)
        for text, met in sections[name](*arguments.get(name, [])):
            print(f"  {'met   ' if met else 'MISSED'} {text}", flush=True)
            missed |= not met
    return missed


if __name__ == "__main__":
    sys.exit(main())
