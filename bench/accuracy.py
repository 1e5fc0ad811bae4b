"""The accuracy studies: ``ORMRR().fit(X, y)`` against R's mgcv and loess on the same draws.

    python bench/accuracy.py main
    python bench/accuracy.py held-out
    python bench/accuracy.py realistic
    python bench/accuracy.py real --data DIRECTORY

The exit status is 1 if a target is missed. The targets are set for all families and 20 draws.
"""

import argparse
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy_families import HELD_OUT, MAIN, Draw, Floats, list_cells, make_draw
from accuracy_peers import CACHE, run_r_peer
from realistic_families import REALISTIC, make_realistic_draw
from report import check_target, compute_geometric_mean, print_markdown

import modelrobust as mr

PEERS = ("gam", "expert", "loess")
FIRST_SEED = 1000  # tuning uses seeds below this
REAL_SETS = (
    *("ethanol", "mcycle", "hahn1", "chwirut1", "printing_ink"),
    *("yacht", "auto_mpg", "concrete", "airfoil", "power_plant"),
)
FOLD_COUNT = 5
# By study and peer: the limits on the geometric mean of the error ratios, and on the largest.
TARGETS = {
    "main": {"gam": (0.4845, None), "expert": (0.7675, None)},  # 0.484 and 0.767, when rounded
    "held-out": {"gam": (0.58, 1.5), "expert": (0.80, None)},
    "realistic": {"expert": (0.9, 1.5)},
    "real": {"best mgcv": (0.70, None)},
}
Row = tuple[str, dict[str, float]]  # a cell's name, and each method's error


def predict_draws(estimator: mr.ORMRR | mr.LinearModel, draws: Sequence[Draw]) -> list[Floats]:
    return [estimator.fit(draw.X, draw.y).predict(draw.X_test) for draw in draws]


def compute_errors(predictions: Sequence[Floats], draws: Sequence[Draw]) -> Floats:
    return np.concatenate(predictions) - np.concatenate([draw.truth for draw in draws])


def compare_on_draws(draws: Sequence[Draw], peers: dict[str, str], cache: Path) -> dict[str, float]:
    """Mean squared errors. A draw on which a peer fails is left out of that peer's mean."""
    errors = {"ORMRR": np.mean(compute_errors(predict_draws(mr.ORMRR(), draws), draws) ** 2)}
    for name, peer in peers.items():
        errors[name] = pd.Series(compute_errors(run_r_peer(peer, draws, cache), draws) ** 2).mean()
    return errors


def run_simulated(names: Sequence[str], options: argparse.Namespace) -> Iterator[Row]:
    m_regression = mr.LinearModel(model="quadratic", loss="huber")
    for cell in list_cells(names):
        draws = [make_draw(cell, FIRST_SEED + index) for index in range(options.draws)]
        m_error = np.mean(compute_errors(predict_draws(m_regression, draws), draws) ** 2)
        peers = {peer: peer for peer in options.peers}
        yield str(cell), {"M": m_error} | compare_on_draws(draws, peers, options.cache)


def run_realistic(names: Sequence[str], options: argparse.Namespace) -> Iterator[Row]:
    seeds = range(FIRST_SEED, FIRST_SEED + options.draws)
    for name in names:
        for condition in REALISTIC[name].conditions:
            draws = [make_realistic_draw(name, condition, seed) for seed in seeds]
            call = REALISTIC[name].get_expert_call(condition)
            peers = {"expert": call} if "expert" in options.peers else {}
            yield f"{name} {condition}", compare_on_draws(draws, peers, options.cache)


def split_into_folds(path: Path) -> list[Draw]:
    rows = pd.read_csv(path).dropna().to_numpy(dtype=float)
    folds = np.arange(1, len(rows) + 1) * 7919 % 104729 % FOLD_COUNT
    splits = [(rows[folds != fold], rows[folds == fold]) for fold in range(FOLD_COUNT)]
    return [Draw(train[:, 1:], train[:, 0], test[:, 1:], test[:, 0]) for train, test in splits]


def run_real(names: Sequence[str], options: argparse.Namespace) -> Iterator[Row]:
    """Cross-validated mean absolute errors."""
    for name in names:
        draws = split_into_folds(options.data / f"{name}.csv")
        predictions = [predict_draws(mr.ORMRR(), draws)]
        predictions += [run_r_peer(peer, draws, options.cache) for peer in ("additive", "joint")]
        ours, *peers = (np.abs(compute_errors(each, draws)).mean() for each in predictions)
        yield name, {"ORMRR": ours, "best mgcv": np.nanmin(peers)}


STUDIES = {
    "main": (MAIN, run_simulated),
    "held-out": (HELD_OUT, run_simulated),
    "realistic": (REALISTIC, run_realistic),
    "real": (REAL_SETS, run_real),
}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("--families", nargs="+", help="families or real sets (default: all)")
    parser.add_argument("--draws", type=int, default=20, help="draws per simulated cell")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS, help="none needs no R")
    parser.add_argument("--data", type=Path, help="the real sets: CSV files, response first")
    parser.add_argument("--cache", type=Path, default=CACHE, help="keeps the peers' predictions")
    options = parser.parse_args()
    names, run_study = STUDIES[options.study]
    if options.study == "real" and options.data is None:
        parser.error("the real sets need --data")
    if not set(options.families or ()) <= set(names):
        parser.error(f"--families must be among {', '.join(names)}")

    errors = pd.DataFrame(dict(run_study(options.families or list(names), options))).T
    ours = errors.pop("ORMRR")
    ratios = errors.rdiv(ours, axis="index")
    table = pd.concat([ours, ratios.add_prefix("÷ ")], axis="columns")
    table.loc["geometric mean"] = compute_geometric_mean(ratios).add_prefix("÷ ")
    print_markdown(table)
    results = []
    for peer, (mean_limit, max_limit) in TARGETS[options.study].items():
        if peer in ratios:
            mean = compute_geometric_mean(ratios[peer])
            results.append(check_target(f"geometric mean ÷ {peer}", mean, mean_limit))
            if max_limit:
                results.append(check_target(f"each cell ÷ {peer}", ratios[peer], max_limit))
    return not all(results)


if __name__ == "__main__":
    sys.exit(main())
