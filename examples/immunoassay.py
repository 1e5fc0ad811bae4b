"""An immunoassay: fit the standards, find the assay's limits, and back-calculate the unknowns.

With no file, it simulates an ELISA with an asymmetric curve, noise in proportion to the signal, one
bad standard, and six unknowns in triplicate.
"""

import argparse

import numpy as np
import pandas as pd

import modelrobust as mr

STANDARDS = np.repeat(np.append(0, 1000 / 2.5 ** np.arange(9)), 3)
UNKNOWNS = {"A": 3.0, "B": 12.0, "C": 45.0, "D": 160.0, "E": 600.0, "F": 5000.0}


def simulate_plate() -> pd.DataFrame:
    """A row per well. Unknowns have a `sample` and no `conc`."""
    conc = np.append(STANDARDS, np.repeat(list(UNKNOWNS.values()), 3))
    mean = 0.05 + 3 * (conc**1.5 / (conc**1.5 + 300**1.5)) ** 0.65
    y = mean * np.random.default_rng(0).normal(1, 0.03, len(conc))
    y[13] *= 1.8
    sample = [None] * len(STANDARDS) + np.repeat(list(UNKNOWNS), 3).tolist()
    return pd.DataFrame({"conc": np.where(pd.isna(sample), conc, np.nan), "y": y, "sample": sample})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", help="a CSV of conc, y and, for unknowns, sample")
    parser.add_argument("--figure", default="immunoassay.png")
    options = parser.parse_args()
    wells = pd.read_csv(options.file) if options.file else simulate_plate()
    standards = wells.dropna(subset="conc")

    # The usual weights of an immunoassay: 1 / y², with y the median signal of each standard.
    weights = standards.groupby("conc")["y"].transform("median") ** -2
    estimator = mr.ORMRR(model=mr.models.LogLogistic4("conc"), monotone={"conc": "increasing"})
    fit = estimator.fit(standards[["conc"]], standards["y"], weights)
    print(mr.estimate_detection_limits(fit).to_string(float_format="{:.3g}".format))
    figure = mr.plot.fit(fit)

    if "sample" in wells:
        unknowns = wells.groupby("sample")["y"].agg(["mean", "count"])
        table = mr.invert(fit, unknowns["mean"], replicates=unknowns["count"])
        print(f"\n{table.drop(columns='reading').to_string(float_format='{:.3g}'.format)}")
        ax, found = figure.axes[0], table[table["status"] == "ok"]
        ax.hlines(found["y"], found["lower"], found["upper"], color="green", linewidth=3)
        for name, row in found.iterrows():
            style = {"textcoords": "offset points", "color": "green", "parse_math": False}
            ax.annotate(str(name), (row["lower"], row["y"]), (-12, 4), **style)
    figure.savefig(options.figure, dpi=100)


if __name__ == "__main__":
    main()
