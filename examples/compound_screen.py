"""Rank the compounds of a screen by EC50, from a long table with a row per well.

With no file, it simulates a screen in which most compounds are inactive, some are too weak to reach
their plateau, and 2% of the wells are bad.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import modelrobust as mr

DOSES = np.repeat(np.append(0, 30 / 3.0 ** np.arange(9)), 2)


def simulate_screen(compound_count: int) -> tuple[pd.DataFrame, pd.Series]:
    """The wells, and each compound's true EC50: NaN if it is inactive."""
    rng, shape = np.random.default_rng(0), (compound_count, 1)
    ec50, hill = 10 ** rng.uniform(-1.7, 2.3, shape), rng.uniform(0.8, 2, shape)
    effect = rng.uniform(60, 100, shape) * (rng.random(shape) < 0.3)
    y = 100 - effect * (1 - 1 / (1 + (DOSES / ec50) ** hill))
    y += rng.normal(0, 4, y.shape) + (rng.random(y.shape) < 0.02) * rng.normal(0, 50, y.shape)
    names = pd.Index([f"C{number:05}" for number in range(compound_count)])
    columns = {"compound": names.repeat(len(DOSES)), "dose": np.tile(DOSES, compound_count)}
    truth = pd.Series(np.where(effect > 0, ec50, np.nan).ravel(), names)
    return pd.DataFrame(columns | {"y": y.ravel()}), truth


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", help="a CSV with a row per well")
    parser.add_argument("--compound", default="compound", help="the column that names it")
    parser.add_argument("--dose", default="dose")
    parser.add_argument("--response", default="y")
    parser.add_argument("--compounds", type=int, default=10_000, help="to simulate")
    parser.add_argument("--figure", default="compound_screen.png")
    options = parser.parse_args()
    wells, truth = (
        (pd.read_csv(options.file), None) if options.file else simulate_screen(options.compounds)
    )

    estimator = mr.ORMRR(model=mr.models.LogLogistic4(options.dose))
    fits = mr.fit_many(estimator, wells, wells[options.response], groups=options.compound)
    doses = mr.estimate_effective_dose(fits)
    ranked = doses[doses["status"] == "ok"].sort_values("estimate")
    print(doses["status"].value_counts().to_string())
    print(f"\nThe most potent:\n{ranked.head(10).to_string(float_format='{:.3g}'.format)}")
    if truth is not None:
        true_doses = truth[ranked.index]
        coverage = true_doses.dropna().between(
            *ranked[true_doses.notna()][["lower", "upper"]].T.to_numpy()
        )
        print(f"\nInactive compounds ranked: {true_doses.isna().sum()} of {truth.isna().sum()}")
        print(f"Intervals that hold the true EC50: {coverage.mean():.1%}")

    # The most potent compound, and one for each of the most frequent other statuses.
    others = (
        doses["status"].value_counts().drop("ok", errors="ignore").drop("failed", errors="ignore")
    )
    shown = [
        *ranked.index[:1],
        *(doses.index[doses["status"] == each][0] for each in others.index[:2]),
    ]
    figure, axes = plt.subplots(
        1, len(shown), figsize=(4.2 * len(shown), 3.8), layout="constrained", squeeze=False
    )
    for ax, key in zip(axes[0], shown, strict=True):
        mr.plot.fit(fits[key], ax=ax)
        row = doses.loc[key]
        title = f"{key}: {row['status']}, EC50 {row['lower']:.2g} to {row['upper']:.2g}"
        ax.set_title(title, fontsize="medium", parse_math=False)
    figure.savefig(options.figure, dpi=100)


if __name__ == "__main__":
    main()
