"""``ORMRR()`` on real tables, beside CatBoost, least squares, mgcv and a Gaussian process.

    python bench/tables.py --data DIRECTORY --catboost-python PYTHON
    python bench/tables.py --data DIRECTORY --tables small --peers ols --skip intervals

DIRECTORY has NAME.csv.gz for each table, with the response `y` and each row's test `fold`, and
baselines.csv, with each `table`'s `training_rows` and `fold_count`. PYTHON has catboost and pandas.
If CatBoost is not run, the default folds are compared with its figures in baselines.csv.

RMSE is pooled over the folds. Time is CPU time per fold, on one thread, for fit plus predict. A
method that fails or exceeds --timeout has no figure. The exit status is 1 if a target is missed.
"""

import argparse
import hashlib
import resource
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy_families import Draw
from accuracy_peers import format_draws
from measure import limit_library_threads
from report import check_target, compute_geometric_mean, print_markdown

PEERS = ("catboost", "ols", "gam", "gpr")
MAX_SMALL_ROWS = 2000  # also the most for the exact Gaussian process, whose memory is n² d
MIN_COVERAGE_ROWS = 300
OUTLIER_FRACTION = 0.05
OUTLIER_SIZE = 10  # in standard deviations of y
START_UP_SECONDS = 10  # of CPU time, for imports and reading the input
RMSE_TARGETS = {"small": 0.92, "large": 0.78}  # geometric means of the ratio to CatBoost


def load_folds(path: Path, fold_count: int, selection: list[str]) -> list[Draw]:
    table = pd.read_csv(path)
    folds, y = table.pop("fold").to_numpy(), table.pop("y").to_numpy()
    X, all_folds = table.to_numpy(float), np.unique(folds)
    named = {"first": all_folds[:fold_count], "rest": all_folds[fold_count:], "all": all_folds}
    selected = np.hstack([named[each] if each in named else int(each) for each in selection])
    masks = [folds == fold for fold in np.intersect1d(selected, all_folds)]
    return [Draw(X[~is_test], y[~is_test], X[is_test], y[is_test]) for is_test in masks]


def contaminate(draw: Draw) -> Draw:
    """Move some training responses up or down."""
    rng, y = np.random.default_rng(0), draw.y.copy()
    rows = rng.choice(len(y), round(OUTLIER_FRACTION * len(y)), replace=False)
    y[rows] += OUTLIER_SIZE * draw.y.std() * rng.choice([-1, 1], len(rows))
    return replace(draw, y=y)


def run_worker(
    method: str, draws: list[Draw], options: argparse.Namespace, cache: Path
) -> np.ndarray:
    """The output of table_worker, or NaN if it fails. Only the peers' results are reused."""
    program = {"gam": "Rscript", "catboost": options.catboost_python}.get(method, sys.executable)
    script = Path(__file__).with_name("table_worker.R" if method == "gam" else "table_worker.py")
    text = format_draws(draws)
    output_path = cache / hashlib.sha256((method + script.read_text() + text).encode()).hexdigest()
    if method in PEERS and output_path.exists():
        return np.loadtxt(output_path, ndmin=2)
    cpu_limit = START_UP_SECONDS + options.timeout * len(draws)
    with tempfile.NamedTemporaryFile("w") as input_file:
        input_file.write(text)
        input_file.flush()
        process = subprocess.run(
            [program, script, method, input_file.name, output_path],
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (cpu_limit, cpu_limit)),
        )
    if process.returncode:
        print(f"{method} failed or timed out: exit status {process.returncode}", file=sys.stderr)
        return np.full((sum(len(draw.truth) for draw in draws), 4), np.nan)
    return np.loadtxt(output_path, ndmin=2)


def evaluate_table(
    draws: list[Draw], options: argparse.Namespace, cache: Path
) -> dict[tuple[str, str], float]:
    """The figures of one table, by quantity and method."""
    y_test = np.concatenate([draw.truth for draw in draws])
    first_rows = np.cumsum([0] + [len(draw.truth) for draw in draws[:-1]])
    figures = {}
    for method in ("ormrr", *options.peers):
        if method == "gpr" and len(draws[0].y) > MAX_SMALL_ROWS:
            continue
        has_intervals = method == "ormrr" and "intervals" not in options.skip
        prediction, seconds, lower, upper = run_worker(
            "intervals" if has_intervals else method, draws, options, cache
        ).T
        figures["rmse", method] = np.sqrt(np.mean((prediction - y_test) ** 2))
        figures["seconds", method] = seconds[first_rows].mean()
        if has_intervals:
            figures["coverage", method] = np.mean((lower <= y_test) & (y_test <= upper))
        if method in ("ormrr", "catboost") and "contaminated" not in options.skip:
            prediction = run_worker(method, list(map(contaminate, draws)), options, cache)[:, 0]
            rmse = np.sqrt(np.mean((prediction - y_test) ** 2))
            figures["contaminated", method] = rmse / figures["rmse", method]
    return figures


def check_targets(results: pd.DataFrame, index: pd.DataFrame) -> bool:
    """Print every target that the results bear on. One table without a figure misses a mean."""

    def check_mean(name: str, ratios: pd.Series, limit: float) -> bool:
        mean = np.nan if ratios.hasnans else compute_geometric_mean(ratios)
        return check_target(f"{name}, geometric mean", mean, limit)

    rmse, seconds, checks = results["rmse"], results["seconds"], []
    if "catboost" in rmse:
        rmse_ratio, time_ratio = (each["ormrr"] / each["catboost"] for each in (rmse, seconds))
        for size, names in index.groupby("size").groups.items():
            checks += [
                check_mean(f"RMSE ÷ CatBoost, {size}", rmse_ratio[names], RMSE_TARGETS[size]),
                check_mean(f"time ÷ CatBoost, {size}", time_ratio[names], 0.5),
            ]
        checks.append(check_target("each RMSE ÷ CatBoost", rmse_ratio, 1.3))
        checks.append(check_target("each time ÷ CatBoost", time_ratio, 2))
    if "ols" in rmse:
        checks.append(check_target("each RMSE ÷ least squares", rmse["ormrr"] / rmse["ols"], 1.1))
    if "contaminated" in results:
        checks.append(
            check_mean("RMSE, contaminated ÷ clean", results["contaminated", "ormrr"], 1.15)
        )
    has_enough_rows = index["training_rows"] > MIN_COVERAGE_ROWS
    if "coverage" in results and has_enough_rows.any():
        coverage = results["coverage", "ormrr"][has_enough_rows]
        checks.append(check_target("each coverage", coverage, 0.98, lower=0.91))
    return all(checks)


def print_results(results: pd.DataFrame, sizes: pd.Series) -> None:
    """By table, and then the geometric means of our figure over each peer's."""
    for quantity in results.columns.unique(0):
        table = results[quantity]
        if quantity in ("rmse", "seconds"):
            ratios = table.drop(columns="ormrr").rdiv(table["ormrr"], axis="index")
            ratios = ratios.add_prefix("÷ ")
            table = pd.concat([table, ratios], axis="columns")
        else:
            ratios = table
        means = {
            f"geometric mean, {size}": compute_geometric_mean(rows)
            for size, rows in ratios.groupby(sizes)
        }
        print(f"{quantity}\n")
        print_markdown(pd.concat([table, pd.DataFrame(means).T]))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, required=True, metavar="DIRECTORY")
    parser.add_argument("--catboost-python", metavar="PYTHON")
    parser.add_argument("--tables", nargs="+", default=["small", "large"], help="names or sizes")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument(
        "--folds",
        nargs="+",
        default=["first"],
        choices=["first", "rest", "all", *map(str, range(10))],
        help="`first` is the first fold_count folds, and `rest` those that tuning has not seen",
    )
    parser.add_argument("--skip", nargs="+", default=[], choices=["contaminated", "intervals"])
    parser.add_argument("--timeout", type=int, default=90, help="CPU seconds per fold")
    parser.add_argument("--cache", type=Path, help="a directory that keeps the peers' results")
    options = parser.parse_args()
    if "catboost" in options.peers and not options.catboost_python:
        parser.error("give --catboost-python, or --peers without catboost")
    return options


def main() -> int:
    options = parse_options()
    index = pd.read_csv(options.data / "baselines.csv", index_col="table")
    index["size"] = np.where(index["training_rows"] > MAX_SMALL_ROWS, "large", "small")
    if unknown := set(options.tables) - {*index.index, *RMSE_TARGETS}:
        sys.exit(f"no such table: {', '.join(sorted(unknown))}")
    index = index[index.index.isin(options.tables) | index["size"].isin(options.tables)]
    limit_library_threads()

    figures = {}
    with tempfile.TemporaryDirectory() as directory:
        cache = options.cache or Path(directory)
        cache.mkdir(parents=True, exist_ok=True)
        for name, fold_count in index["fold_count"].items():
            if draws := load_folds(options.data / f"{name}.csv.gz", fold_count, options.folds):
                row = figures[name] = evaluate_table(draws, options, cache)
                rmse, seconds = row["rmse", "ormrr"], row["seconds", "ormrr"]
                print(f"{name}: RMSE {rmse:.4g} in {seconds:.3g} s", file=sys.stderr)
    if not figures:
        sys.exit("none of these tables has such a fold")
    results, index = pd.DataFrame(figures).T, index.loc[list(figures)]
    if "catboost" not in options.peers and options.folds == ["first"]:
        print("CatBoost's figures are from baselines.csv, not from this run.\n")
        for quantity in ("rmse", "seconds"):
            results[quantity, "catboost"] = index[f"{quantity}_catboost"]
    print_results(results, index["size"])
    return not check_targets(results, index)


if __name__ == "__main__":
    sys.exit(main())
