"""The simulation that introduced ORMRR, repeated over many draws.

The truth is 2 x1² - 2 x2² + 3 sin(0.75 x1 x2) on [-3, 3]², observed on a 7×7 grid with N(0, 1)
errors, 10% of them at five times the spread. The user's model is a full quadratic, so it lacks the
sine. A method's error is its mean squared distance from the truth on a 41×41 grid.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import modelrobust as mr

METHODS = {
    "M-regression": mr.LinearModel(model="quadratic", loss="huber"),
    "loess, span 0.5": mr.LocalRegression(kernel="tricube", span=0.5),
    "loess, span 0.25": mr.LocalRegression(kernel="tricube", span=0.25),
    "ORMRR, bandwidth 0.1": mr.ORMRR(model="quadratic", bandwidth=0.1, mixing=1),
    "ORMRR, automatic": mr.ORMRR(),
}
TEXTBOOK = "ORMRR, bandwidth 0.1"


def make_grid(size: int) -> np.ndarray:
    axis = np.linspace(-3, 3, size)
    return np.column_stack([np.repeat(axis, size), np.tile(axis, size)])


def compute_truth(X: np.ndarray) -> np.ndarray:
    x1, x2 = X.T
    return 2 * x1**2 - 2 * x2**2 + 3 * np.sin(0.75 * x1 * x2)


DESIGN, TEST_GRID = make_grid(7), make_grid(41)


def sample_responses(draws: int) -> np.ndarray:
    rng, shape = np.random.default_rng(0), (draws, len(DESIGN))
    return compute_truth(DESIGN) + np.where(rng.random(shape) < 0.1, 5, 1) * rng.normal(size=shape)


def compute_errors(y: np.ndarray) -> dict[str, float]:
    return {
        name: np.mean((method.fit(DESIGN, y).predict(TEST_GRID) - compute_truth(TEST_GRID)) ** 2)
        for name, method in METHODS.items()
    }


def plot_surfaces(y: np.ndarray) -> Figure:
    errors = compute_errors(y)  # also leaves every method fitted to y
    surfaces = {
        "True surface": compute_truth(TEST_GRID),
        "Data": None,
        "Smoothed residuals": METHODS[TEXTBOOK].predict_frame(TEST_GRID)["smooth_part"].to_numpy(),
    }
    for name in (TEXTBOOK, "loess, span 0.25", "M-regression"):
        surfaces[f"{name}: error {errors[name]:.2f}"] = METHODS[name].predict(TEST_GRID)

    figure, axes = plt.subplots(
        2, 3, figsize=(12, 7.5), subplot_kw={"projection": "3d"}, layout="constrained"
    )
    for ax, (title, values) in zip(axes.flat, surfaces.items(), strict=True):
        if values is None:
            ax.plot_wireframe(*DESIGN.T.reshape(2, 7, 7), y.reshape(7, 7), color="0.7", lw=0.6)
            ax.scatter(*DESIGN.T, y, color="black", s=12, depthshade=False)
        else:
            ax.plot_surface(*TEST_GRID.T.reshape(2, 41, 41), values.reshape(41, 41), cmap="viridis")
        height = 8 if title == "Smoothed residuals" else 22
        ax.set(title=title, xlabel="x1", ylabel="x2", zlim=(-height, height))
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--figure", default="ormrr_study.png")
    options = parser.parse_args()

    responses = sample_responses(options.draws)
    errors = pd.DataFrame(map(compute_errors, responses))
    table = errors.quantile([0.5, 0.1, 0.9]).T.set_axis(["median", "10%", "90%"], axis="columns")
    print(f"Mean squared error against the truth, over {options.draws} draws\n")
    print(table.to_string(float_format="{:.2f}".format))

    median_draw = (errors[TEXTBOOK] - errors[TEXTBOOK].median()).abs().idxmin()
    plot_surfaces(responses[median_draw]).savefig(options.figure, dpi=90)
    print(f"\nSaved {options.figure}, for the draw with ORMRR's median error")


if __name__ == "__main__":
    main()
