"""Calibrate an instrument, then read new measurements back through the fitted curve.

With no file, it simulates a sensor that saturates, with two faulty standards.
"""

import argparse

import numpy as np
import pandas as pd

import modelrobust as mr


def simulate_standards() -> pd.DataFrame:
    dose = np.linspace(0, 100, 60)
    signal = 9 / (1 + np.exp((35 - dose) / 9)) + 0.02 * dose
    signal += np.random.default_rng(1).normal(scale=0.15, size=len(dose))
    signal[[14, 41]] += [2.0, -2.5]
    return pd.DataFrame({"dose": dose, "y": signal})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", help="a CSV of the standards: the input and its reading")
    parser.add_argument("--response", default="y")
    parser.add_argument("--readings", type=float, nargs="+", default=[2, 6, 10, 15])
    parser.add_argument("--figure", default="calibration.png")
    options = parser.parse_args()
    standards = pd.read_csv(options.file) if options.file else simulate_standards()

    fit = mr.ORMRR().fit(standards.drop(columns=options.response), standards[options.response])
    print(fit.summary())
    estimates = mr.invert(fit, options.readings)
    print(f"\n{estimates.round(2).to_string(index=False)}")

    figure = mr.plot.fit(fit)
    ax, reached = figure.axes[0], estimates.dropna()
    left, right = ax.get_xlim()
    limits = reached["lower"].clip(lower=left), reached["upper"].clip(upper=right)
    ax.hlines(reached["y"], *limits, color="green", linewidth=3)
    ax.set_title("In green, the 95% interval of each reading's input", fontsize="medium")
    figure.savefig(options.figure, dpi=100)


if __name__ == "__main__":
    main()
