"""The families of the realistic study, each with the mgcv call that an expert would write for it.

The expert knows the structure (transformations, factors, replicates), but not the function. The
call uses `scat()` if there are outliers, and `train` is the training table.
"""

import itertools
import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from accuracy_families import TEST_POINTS, Draw, Floats
from numpy import exp, log, sin, tanh

Design = Callable[[np.random.Generator, int], pd.DataFrame]
# From the rows and their responses with normal errors, gives the training table and responses.
Distortion = Callable[[np.random.Generator, pd.DataFrame, Floats], tuple[pd.DataFrame, Floats]]


@dataclass(frozen=True)
class RealisticFamily:
    """`design` samples the test rows, and the training rows unless `rows` is a fixed table."""

    rows: int | pd.DataFrame
    design: Design
    mean: Callable[[pd.DataFrame], pd.Series]
    sigma: float
    formula: str
    training_data: str = "train"
    distortion: Distortion = lambda _, X, y: (X, y)
    # "clean", or with outliers: "contaminated" (10% at five times sigma) or "as distorted".
    conditions: tuple[str, ...] = ("clean", "contaminated")

    def get_expert_call(self, condition: str) -> str:
        family = "gaussian" if condition == "clean" else "scat"
        return f'gam({self.formula}, {family}(), {self.training_data}, method = "REML")'


def make_design(**samplers: Callable[[np.random.Generator, int], np.ndarray]) -> Design:
    return lambda rng, n: pd.DataFrame({name: sample(rng, n) for name, sample in samplers.items()})


def sample_uniform(rng: np.random.Generator, n: int) -> Floats:
    return rng.uniform(size=n)


def sample_coded(rng: np.random.Generator, n: int) -> Floats:
    return rng.uniform(-1, 1, n)


def sample_lognormal(rng: np.random.Generator, n: int) -> Floats:
    return rng.lognormal(sigma=1.2, size=n)


def sample_binary(rng: np.random.Generator, n: int) -> Floats:
    return 1.0 * (rng.uniform(size=n) < 0.35)


def sample_lots(rng: np.random.Generator, n: int) -> np.ndarray:
    return rng.permutation(np.resize(list("pqrst"), n))


def make_dilution_series(
    ratio: float, dose_count: int, replicates: int
) -> tuple[pd.DataFrame, Design]:
    """Doses down from 100, and a zero control. A tenth of the test rows are controls."""
    doses = np.append(0, 100 / ratio ** np.arange(dose_count))

    def sample_doses(rng: np.random.Generator, n: int) -> Floats:
        return 100 / ratio ** rng.uniform(0, dose_count - 1, n) * (np.arange(n) % 10 > 0)

    return pd.DataFrame({"dose": doses.repeat(replicates)}), make_design(dose=sample_doses)


def make_experiment(points: list[tuple[float, ...]]) -> tuple[pd.DataFrame, Design]:
    """The runs of a design in coded units, and test rows in [-1, 1]."""
    names = list("abc")[: len(points[0])]
    return pd.DataFrame(points, columns=names), make_design(**dict.fromkeys(names, sample_coded))


def duplicate_rows(
    rng: np.random.Generator, X: pd.DataFrame, y: Floats
) -> tuple[pd.DataFrame, Floats]:
    rows = rng.permutation(np.arange(len(y)).repeat(rng.integers(1, 5, len(y))))
    return X.iloc[rows], y[rows]


def add_technical_replicates(
    rng: np.random.Generator, X: pd.DataFrame, y: Floats
) -> tuple[pd.DataFrame, Floats]:
    """Three readings of each sample, which share its error."""
    rows = np.arange(len(y)).repeat(3)
    return X.iloc[rows], y[rows] + rng.normal(0, 0.05, len(rows))


def add_clustered_outliers(
    rng: np.random.Generator, X: pd.DataFrame, y: Floats
) -> tuple[pd.DataFrame, Floats]:
    """A third of the rows in a strip of width 0.25 are 3 too high."""
    in_strip = (X["a"] - rng.uniform(0.2, 0.8)).abs().to_numpy() < 0.125
    return X, y + 3 * (in_strip & (rng.uniform(size=len(y)) < 1 / 3))


def add_leverage_points(
    rng: np.random.Generator, X: pd.DataFrame, y: Floats
) -> tuple[pd.DataFrame, Floats]:
    """In 5% of the rows, `a` is recorded 2 to 4 too high."""
    return X.assign(a=X["a"] + rng.uniform(2, 4, len(y)) * (np.arange(len(y)) % 20 == 0)), y


def compute_curve(X: pd.DataFrame) -> pd.Series:
    return 2 * X["a"] + sin(6 * X["a"])


def compute_surface(X: pd.DataFrame) -> pd.Series:
    return compute_curve(X) + 3 * (X["b"] - 0.4) ** 2


def get_lot_effects(X: pd.DataFrame, effects: list[float]) -> pd.Series:
    return X["lot"].map(dict(zip("pqrst", effects, strict=True)))


CORNERS = list(itertools.product((-1.0, 1.0), repeat=2))
COMPOSITE = [*CORNERS, (-1.414, 0), (1.414, 0), (0, -1.414), (0, 1.414), *[(0, 0)] * 5]
BOX_BEHNKEN = [(*pair[:k], 0, *pair[k:]) for pair in CORNERS for k in range(3)] + [(0, 0, 0)] * 3
FACTORIAL = list(itertools.product(np.linspace(-1, 1, 6), np.linspace(-1, 1, 5)))
PLANE = make_design(a=sample_uniform, b=sample_uniform)
LOTS = make_design(a=sample_uniform, lot=sample_lots)
SKEWED = make_design(**dict.fromkeys("abc", sample_lognormal))
INDICATORS = make_design(a=sample_uniform, **dict.fromkeys("uvwz", sample_binary))

# fmt: off
REALISTIC = {
    "fourfold24": RealisticFamily(*make_dilution_series(4, 7, 3),
        lambda X: 5 + 95 / (1 + (X.dose / 1.5) ** 1.2), 4, "y ~ s(asinh(dose / 0.024), k = 7)"),
    "twofold24": RealisticFamily(*make_dilution_series(2, 11, 2),
        lambda X: 0.1 + 2.4 * X.dose / (8 + X.dose), 0.05, "y ~ s(asinh(dose / 0.098), k = 8)"),
    "lognormal200": RealisticFamily(200, SKEWED,
        lambda X: log(X.a) + 2 * X.b / (1 + X.b), 0.4, "y ~ s(log(a)) + s(log(b)) + s(log(c))"),
    "lognormal600": RealisticFamily(600, SKEWED,
        lambda X: 0.3 * X.c + tanh(log(X.a)) * log(1 + X.b), 0.4, "y ~ te(log(a), log(b)) + s(c)"),
    "binary120": RealisticFamily(120, INDICATORS,
        lambda X: compute_curve(X) + X.u - 0.6 * X.v, 0.4, "y ~ s(a) + u + v + w + z"),
    "binary300": RealisticFamily(300, INDICATORS,
        lambda X: 2 * X.a + X.u * sin(7 * X.a) + X.v * X.w, 0.4,
        "y ~ s(a) + s(a, by = u) + v * w + z"),
    "lot_offsets100": RealisticFamily(100, LOTS,
        lambda X: compute_curve(X) + get_lot_effects(X, [0, 1, -0.5, 2, 0.3]), 0.3,
        "y ~ lot + s(a)"),
    "lot_curves200": RealisticFamily(200, LOTS,
        lambda X: 2 * X.a + sin(6 * X.a + get_lot_effects(X, [0, 0.5, 1.5, 2.5, -1])), 0.3,
        "y ~ lot + s(a, by = lot, id = 1)"),
    "design7": RealisticFamily(*make_experiment([(a,) for a in np.linspace(-1, 1, 7)]),
        lambda X: 4 * exp(-2 * (X.a - 0.3) ** 2), 0.2, "y ~ s(a, k = 5)", conditions=("clean",)),
    "composite13": RealisticFamily(*make_experiment(COMPOSITE),
        lambda X: 80 + X.a + 0.5 * X.b - 1.4 * X.a**2 - X.b**2 + 0.25 * X.a * X.b, 0.27,
        "y ~ a * b + I(a^2) + I(b^2)", conditions=("clean",)),
    "box_behnken15": RealisticFamily(*make_experiment(BOX_BEHNKEN),
        lambda X: 3 * exp(0.5 * X.a) + X.b * X.c - 1.5 * X.b**2, 0.3,
        "y ~ (a + b + c)^2 + I(a^2) + I(b^2) + I(c^2)", conditions=("clean",)),
    "factorial30": RealisticFamily(*make_experiment(FACTORIAL),
        lambda X: 5 * exp(-(X.a - 0.3) ** 2 - (X.b + 0.2) ** 2 - X.a * X.b), 0.25,
        "y ~ s(a, b, k = 20)"),
    "duplicated80": RealisticFamily(80, PLANE, compute_surface, 0.4, "y ~ s(a) + s(b)",
        "unique(train)", duplicate_rows),
    "technical50": RealisticFamily(50, PLANE, compute_surface, 0.3, "y ~ s(a) + s(b)",
        "aggregate(y ~ a + b, train, mean)", add_technical_replicates),
    "rounded200": RealisticFamily(200, PLANE, compute_surface, 0.4, "y ~ s(a) + s(b)",
        distortion=lambda _, X, y: (X, y.round())),
    "clustered_outliers150": RealisticFamily(150, PLANE, compute_surface, 0.3, "y ~ s(a) + s(b)",
        distortion=add_clustered_outliers, conditions=("as distorted",)),
    "leverage120": RealisticFamily(120, PLANE, compute_surface, 0.3, "y ~ s(a, k = 20) + s(b)",
        distortion=add_leverage_points, conditions=("as distorted",)),
}
# fmt: on


def make_realistic_draw(name: str, condition: str, seed: int) -> Draw:
    family = REALISTIC[name]
    rng = np.random.default_rng([seed, zlib.crc32(f"{name} {condition}".encode())])
    X = family.design(rng, family.rows) if isinstance(family.rows, int) else family.rows
    errors = family.sigma * rng.normal(size=len(X))
    if condition == "contaminated":
        errors *= np.where(rng.uniform(size=len(X)) < 0.1, 5, 1)
    X, y = family.distortion(rng, X, family.mean(X).to_numpy() + errors)
    X_test = family.design(rng, TEST_POINTS)
    return Draw(X.reset_index(drop=True), y, X_test, family.mean(X_test).to_numpy())
