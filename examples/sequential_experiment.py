"""From a central composite design to a compromise setting and its confirmation runs.

A simulated reaction has a yield to raise and an impurity to lower. It needs pyDOE3.
"""

import argparse

import numpy as np
import pandas as pd
from matplotlib import pyplot
from pyDOE3 import ccdesign

import modelrobust as mr

CODING = {"time": (50, 20), "temp": (180, 20)}
CONSTRAINTS = ["time * (temp - 120) <= 3600"]  # the heat that the vessel may take


def compute_true_means(runs: pd.DataFrame) -> pd.DataFrame:
    """Neither response is a quadratic."""
    time, temp = np.log(runs["time"] / 50), (runs["temp"] - 186) / 35
    yields = 55 + 30 * np.exp(-2.5 * time**2 - 2.5 * temp**2 - 2 * time * temp)
    impurity = 1 + 2 * np.exp(1.6 * temp + 0.6 * time)
    return pd.DataFrame({"yield": yields, "impurity": impurity})


def measure_runs(runs: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    errors = rng.normal(0, [0.6, 0.08], (len(runs), 2))
    return runs.join(compute_true_means(runs) + errors)


def fit_response(data: pd.DataFrame, name: str) -> mr.ORMRR:
    return mr.ORMRR(model="quadratic").fit(data[list(CODING)], data[name])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--figure", default="sequential_experiment.png")
    options = parser.parse_args()
    rng, (figure, axes) = np.random.default_rng(0), pyplot.subplots(1, 3, layout="constrained")
    figure.set_size_inches(14, 4)

    centres, half_widths = np.array(list(CODING.values())).T
    coded = ccdesign(2, center=(3, 2), alpha="rotatable")
    data = measure_runs(pd.DataFrame(centres + half_widths * coded, columns=list(CODING)), rng)
    fit = fit_response(data, "yield")
    print(f"1. The design of {len(data)} runs\n{mr.compute_anova(fit).round(4)}\n")
    print(mr.optimize(fit, "max"), end="\n\n")
    path = mr.compute_ridge_path(fit, "max", coding=CODING)
    mr.plot.surface(fit, ax=axes[0])
    axes[0].plot(path["time"], path["temp"], "r--", label="ridge path")
    axes[0].set_title("The design")

    design_size = len(data)
    for goal in (None, "max"):  # first to learn the surface, then its peak
        runs = mr.suggest_runs(fit, 8, goal, constraints=CONSTRAINTS)
        data = pd.concat([data, measure_runs(runs.round(1), rng)], ignore_index=True)
        fit = fit_response(data, "yield")
    print(f"2. After {len(data) - design_size} suggested runs\n{mr.optimize(fit, 'max')}\n")

    fits = [fit, fit_response(data, "impurity")]
    goals = [mr.Goal(fits[0], "max", 75, 86), mr.Goal(fits[1], "min", 1.8, 3.2)]
    best = mr.optimize_desirability(goals, constraints=CONSTRAINTS)
    print(f"3. {best}\n")
    for ax, each, title in zip(axes[1:], fits, ["Yield", "Impurity"], strict=True):
        mr.plot.surface(each, ax=ax)
        added, time = data[design_size:], np.linspace(data["time"].min(), data["time"].max())
        ax.plot(added["time"], added["temp"], "o", color="white", mec="black", label="suggested")
        ax.set_ylim(ax.get_ylim())
        ax.plot(time, 120 + 3600 / time, "k:", label="constraint")
        ax.plot(*best.point, "r*", markersize=14, label="compromise")
        ax.set_title(f"{title}, after the suggested runs")

    confirmation = measure_runs(pd.DataFrame([best.point] * 3, range(3)), rng)[best.table.index]
    is_inside = (confirmation >= best.table["new_lower"]) & (
        confirmation <= best.table["new_upper"]
    )
    print(f"4. Confirmation runs\n{confirmation.round(2)}")
    print(f"{is_inside.sum().sum()} of {is_inside.size} values are within their 95% intervals.")
    figure.legend(
        handles=[x for ax in axes[:2] for x in ax.lines if x.get_label() != "data"],
        loc="outside lower center",
        ncols=5,
    )
    figure.savefig(options.figure, dpi=90)


if __name__ == "__main__":
    main()
