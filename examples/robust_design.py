"""Robust parameter design: reach a target mean with the least variance.

With no file, it simulates a filling machine whose spread depends on its settings.
"""

import argparse
import itertools

import numpy as np
import pandas as pd
from matplotlib import pyplot

import modelrobust as mr


def simulate_runs() -> pd.DataFrame:
    """A 5 x 5 grid, four times. A mean of 500 is steadiest at speed -0.5 and pressure 0.6."""
    grid = list(itertools.product(np.linspace(-1, 1, 5), repeat=2))
    runs = pd.DataFrame(4 * grid, columns=["speed", "pressure"])
    speed, pressure = runs["speed"], runs["pressure"]
    std = 3 * np.exp(0.6 * (speed + 0.5) ** 2 + 0.4 * (pressure - 0.6) ** 2)
    mean = 494 + 45 * speed + 40 * pressure - 15 * speed * pressure
    return runs.assign(y=mean + std * np.random.default_rng(1).normal(size=len(runs)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", help="a CSV with a row per run")
    parser.add_argument("--response", default="y")
    parser.add_argument("--target", type=float, default=500)
    parser.add_argument("--figure", default="robust_design.png")
    options = parser.parse_args()
    runs = pd.read_csv(options.file) if options.file else simulate_runs()
    X = runs.drop(columns=options.response)

    model = mr.DualModel(mean=mr.MRR(model="quadratic"), variance=mr.LinearModel(model="quadratic"))
    fit = model.fit(X, runs[options.response])
    print(fit.summary())
    best = mr.optimize(fit, options.target)
    print(f"\nA mean of {best.value:.4g} has its least standard deviation, {best.std:.3g}, at")
    print(best.point.to_string())

    x_name, y_name = X.columns[:2]
    fixed = best.point.drop([x_name, y_name])
    figure, (left, right) = pyplot.subplots(1, 2, figsize=(9, 3.7), layout="constrained")
    mr.plot.surface(fit, variables=[x_name, y_name], fixed=fixed, ax=left)
    mesh = np.meshgrid(
        *(np.linspace(X[name].min(), X[name].max(), 60) for name in (x_name, y_name))
    )
    grid = pd.DataFrame({x_name: mesh[0].ravel(), y_name: mesh[1].ravel(), **fixed})
    std = fit.predict_std(grid).reshape(60, 60)
    figure.colorbar(right.contourf(*mesh, std, 14, cmap="Oranges"), label="standard deviation")
    right.set_xlabel(x_name, parse_math=False)
    for ax in (left, right):
        ax.contour(*mesh, fit.predict(grid).reshape(60, 60), [options.target], colors="black")
        ax.plot(best.point[x_name], best.point[y_name], "r*", markersize=14, clip_on=False)
    right.set_title(f"the line is a mean of {options.target:g}", fontsize="medium")
    figure.savefig(options.figure, dpi=100)


if __name__ == "__main__":
    main()
