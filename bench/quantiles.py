"""Calibration, pinball loss and speed of `predict_quantiles`, beside qgam's `mqgam`.

    python bench/quantiles.py calibration
    python bench/quantiles.py tables --tables mcycle.csv gag_urine.csv --rscript PATH
    python bench/quantiles.py speed --rscript PATH

The last two need R with qgam, whose predictions are cached; its times are not. The exit status is 1
on a missed target.
"""

import argparse
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy_families import Draw, Floats
from accuracy_peers import CACHE, run_r_peer
from measure import format_duration, limit_library_threads, measure_cost, run_isolated
from quantile_families import FAMILIES
from report import check_target, print_markdown

import modelrobust as mr

LEVELS = np.array([0.05, 0.5, 0.95])  # as in quantile_peers.R
SCRIPT = Path(__file__).with_name("quantile_peers.R")
PEER_FORMULAS = {
    "qgam": "y ~ s(x1)",
    "qgam, adaptive": 'list(y ~ s(x1, k = 20, bs = "ad"), ~ s(x1))',  # with a changing spread
}
TEST_ROWS = 3000
TEST_SEED = 10_000
FOLD_COUNT = 10
SPEED_ROWS = 2000
SPEED_DRAWS = 3
MIN_SPEED_RATIO = 20
MAX_LOSS_RATIO = 1.05


def compute_pinball_losses(y: Floats, quantiles: Floats) -> Floats:
    errors = y[:, None] - quantiles
    return np.maximum(LEVELS * errors, (LEVELS - 1) * errors).mean(axis=0)


def predict_quantiles(draw: Draw) -> Floats:
    fit = mr.ORMRR(n_jobs=1).fit(draw.X, draw.y)
    return fit.predict_quantiles(draw.X_test, LEVELS).to_numpy()


def make_draws(name: str, row_count: int, count: int) -> list[Draw]:
    """Draws with the same test rows. `truth` holds their observed responses."""
    test = FAMILIES[name].sample(TEST_ROWS, TEST_SEED)
    return [Draw(*FAMILIES[name].sample(row_count, seed), *test) for seed in range(count)]


def run_calibration(options: argparse.Namespace) -> bool:
    """The exact probability outside each curve, in each third of the first column."""
    rows = {}
    for name, family in FAMILIES.items():
        draws = make_draws(name, options.rows, options.draws)
        X, y = draws[0].X_test, draws[0].truth
        distribution, thirds = family.get_distribution(X.T), (3 * X[:, 0]).astype(int)
        quantiles = np.array([predict_quantiles(draw) for draw in draws])
        tails = distribution.cdf(quantiles[..., 0]), distribution.sf(quantiles[..., 2])
        percents = {
            f"{side} {third + 1}": 100 * tail[:, thirds == third].mean(axis=1)
            for side, tail in zip(("below", "above"), tails, strict=True)
            for third in range(3)
        }
        best = compute_pinball_losses(y, distribution.ppf(LEVELS[:, None]).T).sum()
        loss = np.mean([compute_pinball_losses(y, each).sum() for each in quantiles])
        rows[name] = {label: values.mean() for label, values in percents.items()} | {
            "sd over draws": np.std(list(percents.values()), axis=1).mean(),
            "loss over the truth's": loss / best,
        }
    table = pd.DataFrame(rows).T
    print_markdown(table)
    return check_target("percent outside", table.iloc[:, :6].stack(), 7, 3)


def make_folds(path: Path) -> list[Draw]:
    """From a table of the response and one regressor."""
    y, x = pd.read_csv(path).to_numpy().T
    folds = np.random.default_rng(0).permutation(len(y)) % FOLD_COUNT
    return [
        Draw(x[folds != k, None], y[folds != k], x[folds == k, None], y[folds == k])
        for k in range(FOLD_COUNT)
    ]


def run_tables(options: argparse.Namespace) -> bool:
    rows, ratios = {}, {}
    for path in options.tables:
        draws = make_folds(path)
        y = np.concatenate([draw.truth for draw in draws])
        predictions = {"ORMRR": [predict_quantiles(draw) for draw in draws]}
        for peer, formula in PEER_FORMULAS.items():
            predictions[peer] = run_r_peer(formula, draws, CACHE, SCRIPT, options.rscript)
        means = {}
        for method, blocks in predictions.items():
            quantiles = np.vstack(blocks)[:, :3]
            losses = compute_pinball_losses(y, quantiles)
            means[method] = losses.mean()
            rows[f"{path.stem}, {method}"] = {
                **{
                    f"loss at {level:.0%}": loss for level, loss in zip(LEVELS, losses, strict=True)
                },
                "mean": losses.mean(),
                "% below": 100 * np.mean(y < quantiles[:, 0]),
                "% above": 100 * np.mean(y > quantiles[:, 2]),
            }
        ratios[path.stem] = means.pop("ORMRR") / min(means.values())
    print_markdown(pd.DataFrame(rows).T)
    return check_target("loss over the better qgam's", pd.Series(ratios), MAX_LOSS_RATIO)


def time_draws(draws: Sequence[Draw]) -> list[tuple[float, Floats]]:
    costs = [measure_cost(lambda draw=draw: predict_quantiles(draw)) for draw in draws]
    return [(cost.seconds, quantiles) for cost, quantiles in costs]


def run_speed(options: argparse.Namespace) -> bool:
    limit_library_threads()
    draws = make_draws("gamma", SPEED_ROWS, SPEED_DRAWS)
    with tempfile.TemporaryDirectory() as directory:
        formula = PEER_FORMULAS["qgam"]
        outputs = run_r_peer(formula, draws, Path(directory), SCRIPT, options.rscript)
    results = {
        "ORMRR": run_isolated(time_draws, draws),
        "qgam": [(output[0, 3], output[:, :3]) for output in outputs],
    }
    seconds, losses = {}, {}
    for method, runs in results.items():
        seconds[method] = np.median([each[0] for each in runs])
        losses[method] = np.mean([compute_pinball_losses(draws[0].truth, each[1]) for each in runs])
        print(f"{method:<6}{format_duration(seconds[method]):>9}   loss {losses[method]:.4f}")
    print(f"{seconds['qgam'] / seconds['ORMRR']:.1f} times as fast")
    is_fast = check_target("time ratio", seconds["ORMRR"] / seconds["qgam"], 1 / MIN_SPEED_RATIO)
    return check_target("loss ratio", losses["ORMRR"] / losses["qgam"], MAX_LOSS_RATIO) and is_fast


def main() -> int:
    studies = {"calibration": run_calibration, "tables": run_tables, "speed": run_speed}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("study", choices=studies)
    parser.add_argument("--rows", type=int, default=1000, help="of the calibration study")
    parser.add_argument("--draws", type=int, default=20, help="of the calibration study")
    parser.add_argument("--tables", type=Path, nargs="+", help="CSV files of y and x")
    parser.add_argument("--rscript", default="Rscript", help="the Rscript of an R that has qgam")
    options = parser.parse_args()
    if options.study == "tables" and not options.tables:
        parser.error("the study of tables needs --tables")
    return not studies[options.study](options)


if __name__ == "__main__":
    sys.exit(main())
