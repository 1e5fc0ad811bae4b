"""How often `lack_of_fit` rejects the default fit's model at 5%, in the accuracy study's cells."""

import argparse

import numpy as np
import pandas as pd
from accuracy_families import HELD_OUT, MAIN, list_cells, make_draw

import modelrobust as mr


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=1000, help="a fifth as many for wrong models")
    parser.add_argument("--held-out", action="store_true", help="the other families")
    options = parser.parse_args()

    model = mr.ORMRR(n_jobs=1)
    rates: dict[str, dict[str, float]] = {}
    for cell in list_cells(HELD_OUT if options.held_out else MAIN):
        draws = (
            make_draw(cell, seed)
            for seed in range(options.draws // (5 if cell.misspecified else 1))
        )
        rejected = [mr.lack_of_fit(model.fit(draw.X, draw.y)).pvalue < 0.05 for draw in draws]
        family, condition = str(cell).split(maxsplit=1)
        rates.setdefault(family, {})[condition] = 100 * np.mean(rejected)
    print(pd.DataFrame(rates).T.round(1).to_string())


if __name__ == "__main__":
    main()
