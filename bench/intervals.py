"""Coverage of the default fit's 95% intervals in the cells of the accuracy study, beside mgcv's."""

import argparse

import numpy as np
import pandas as pd
from accuracy_families import FAMILIES, HELD_OUT, MAIN, Cell, Draw, list_cells, make_draw
from interval_peers import compute_new_coverage, get_peer_frames

import modelrobust as mr


def score_intervals(cell: Cell, draws: list[Draw], frames: list[pd.DataFrame]) -> dict[str, float]:
    """Coverage in percent, and the mean's interval's width in units of σ."""
    frame, truth = pd.concat(frames), np.concatenate([draw.truth for draw in draws])
    sigma = FAMILIES[cell.family].sigma
    return {
        "mean": 100 * ((frame["lower"] <= truth) & (truth <= frame["upper"])).mean(),
        "new": np.nan
        if cell.contaminated
        else 100 * compute_new_coverage(frame, truth, sigma).mean(),
        "width": (frame["upper"] - frame["lower"]).mean() / sigma,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=100)
    parser.add_argument("--peer-draws", type=int, default=20, help="0 runs without R")
    parser.add_argument("--first-seed", type=int, default=5000)
    parser.add_argument("--held-out", action="store_true", help="the other families, without R")
    options = parser.parse_args()

    table = {}
    for cell in list_cells(HELD_OUT if options.held_out else MAIN):
        draws = [make_draw(cell, options.first_seed + index) for index in range(options.draws)]
        ours = [mr.ORMRR().fit(draw.X, draw.y).predict_frame(draw.X_test) for draw in draws]
        table[str(cell)] = row = score_intervals(cell, draws, ours)
        if options.peer_draws and not options.held_out:
            peer_draws = draws[: options.peer_draws]
            peer_result = score_intervals(cell, peer_draws, get_peer_frames("gam", peer_draws))
            row |= {f"mgcv {name}": value for name, value in peer_result.items()}
    frame = pd.DataFrame(table).T
    print(pd.concat([frame, frame.agg(["mean", "min", "max"])]).round(2).to_string(na_rep=""))


if __name__ == "__main__":
    main()
