"""Find the best settings of a process from a designed experiment.

With no file, it simulates a reaction whose yield peaks away from where a quadratic puts it.
"""

import argparse
import itertools

import numpy as np
import pandas as pd

import modelrobust as mr


def simulate_runs() -> pd.DataFrame:
    """A 7 x 7 grid with one outlier. The true peak is at 38 minutes and 168 degrees."""
    grid = itertools.product(np.linspace(20, 80, 7), np.linspace(150, 210, 7))
    runs = pd.DataFrame(grid, columns=["time", "temp"])
    time, temp = np.log(runs["time"] / 38), (runs["temp"] - 168) / 40
    noise = np.random.default_rng(1).normal(scale=0.8, size=len(runs))
    runs["y"] = 55 + 30 * np.exp(-2.5 * time**2 - 2.5 * temp**2 - 2 * time * temp) + noise
    runs.loc[33, "y"] -= 15
    return runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", help="a CSV with a row per run")
    parser.add_argument("--response", default="y")
    parser.add_argument("--factors", nargs="+", help="columns such as a block number")
    parser.add_argument("--goal", choices=["max", "min"], default="max")
    parser.add_argument("--figure", default="response_surface.png")
    options = parser.parse_args()
    runs = pd.read_csv(options.file) if options.file else simulate_runs()

    model = mr.ORMRR(model="quadratic", factors=options.factors)
    fit = model.fit(runs.drop(columns=options.response), runs[options.response])
    print(fit.summary())
    print(f"\n{mr.compute_anova(fit).round(4)}")
    print(f"\nLack of fit of the quadratic: p = {mr.lack_of_fit(fit).pvalue:.2g}")

    stationary = mr.canonical(fit)
    print(f"The quadratic alone has a {stationary.kind} of {stationary.value:.4g} at")
    print(stationary.point.to_string(), f"\nEigenvalues: {stationary.eigenvalues.round(4)}")

    best = mr.optimize(fit, options.goal)
    lower, upper = best.interval
    edge = ", on the edge of the data," if best.on_boundary else ""
    print(f"\nThe whole fit's best is {best.value:.4g} ({lower:.4g} to {upper:.4g}){edge} at")
    print(best.point.to_string())
    print(f"The true optimum lies within\n{best.point_interval.round(2)}")

    x_name, y_name = stationary.point.index[:2]
    figure = mr.plot.surface(
        fit, variables=[x_name, y_name], fixed=best.point.drop([x_name, y_name])
    )
    contours = figure.axes[0]
    contours.plot(best.point[x_name], best.point[y_name], "r*", markersize=14, label="best")
    if stationary.inside and len(stationary.point) == 2:
        contours.plot(
            *stationary.point, "P", color="white", mec="black", ms=9, label="quadratic alone"
        )
    contours.legend(fontsize="small", loc="upper left")
    figure.savefig(options.figure, dpi=100)


if __name__ == "__main__":
    main()
