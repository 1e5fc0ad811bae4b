"""The simulated families of the accuracy study, and their seeded draws."""

import itertools
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy import cos, exp, sin, tanh
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Design = Callable[[np.random.Generator, int], Floats]

TEST_POINTS = 400


@dataclass(frozen=True)
class Family:
    """A design, a quadratic base, a departure from it, and the errors."""

    row_count: int
    design: Design
    test_design: Design
    base: Callable[..., Floats]
    departure: Callable[..., Floats]
    sigma: float
    heavy_tails: bool = False  # contaminate with t(2) errors, not with 10% at five times sigma


@dataclass(frozen=True)
class Cell:
    family: str
    misspecified: bool  # the truth includes the departure
    contaminated: bool

    def __str__(self) -> str:
        model = "wrong" if self.misspecified else "right"
        return f"{self.family} {model} {'contaminated' if self.contaminated else 'clean'}"


@dataclass(frozen=True)
class Draw:
    X: Floats | pd.DataFrame
    y: Floats
    X_test: Floats | pd.DataFrame
    truth: Floats


def make_uniform(d: int, low: float = 0, high: float = 1, inset: float = 0) -> Design:
    margin = inset * (high - low)
    return lambda rng, n: rng.uniform(low + margin, high - margin, (n, d))


def make_inset(d: int, low: float = 0, high: float = 1) -> Design:
    return make_uniform(d, low, high, inset=0.03)


def make_lattice(levels: int, d: int, low: float = 0, high: float = 1) -> Design:
    """A full factorial, replicated to fill n rows."""
    points = np.array(list(itertools.product(np.linspace(low, high, levels), repeat=d)))
    return lambda _, n: np.tile(points, (n // len(points), 1))


def make_skewed(d: int) -> Design:
    return lambda rng, n: rng.beta(1.2, 4, (n, d))


def sample_clustered(rng: np.random.Generator, n: int) -> Floats:
    centres = np.array([[0.2, 0.2], [0.8, 0.3], [0.5, 0.55], [0.25, 0.8], [0.8, 0.85]])
    return centres[rng.integers(len(centres), size=n)] + 0.07 * rng.normal(size=(n, 2))


def sample_correlated(rng: np.random.Generator, n: int) -> Floats:
    return 0.55 * rng.uniform(size=(n, 1)) + 0.45 * rng.uniform(size=(n, 3))


# fmt: off
MAIN = {
    "saddle49": Family(49, make_lattice(7, 2, -3, 3), make_inset(2, -3, 3),
        lambda a, b: 2 * a**2 - 2 * b**2, lambda a, b: 3 * sin(0.75 * a * b), 1),
    "saddle120": Family(120, make_uniform(2, -3, 3), make_inset(2, -3, 3),
        lambda a, b: 2 * a**2 - 2 * b**2, lambda a, b: 3 * sin(0.75 * a * b), 1),
    "wave25": Family(25, make_lattice(25, 1, 1, 10), make_inset(1, 1, 10),
        lambda x: 2 * (x - 5.5) ** 2 + 5 * x, lambda x: 7.5 * sin(np.pi * (x - 1) / 2.25), 4),
    "kink100": Family(100, make_uniform(1), make_inset(1),
        lambda x: 1 + 4 * x - 2 * x**2, lambda x: 6 * abs(x - 0.3) - 5 * abs(x - 0.7), 0.3),
    "bump200": Family(200, make_uniform(2), make_inset(2),
        lambda a, b: 3 * a - 4 * b**2 + 2 * a * b,
        lambda a, b: 3 * exp(-((a - 0.3) ** 2 + (b - 0.6) ** 2) / 0.03), 0.5),
    "cube125": Family(125, make_lattice(5, 3, -1, 1), make_inset(3, -1, 1),
        lambda a, b, c: 5 - 2 * a**2 - b**2 + a * c + c,
        lambda a, b, c: 1.5 * exp(a * b + 0.5 * c) * cos(2 * a), 0.5),
    "sparse300": Family(300, make_uniform(4), make_inset(4),
        lambda a, b, c, d: a + 2 * b - c + 3 * d + 2 * c * d,
        lambda a, b, *_: 2 * sin(7 * a) * cos(3 * b), 0.5),
}

# Other kinds of design and error than the main study has.
HELD_OUT = {
    "skewed80": Family(80, make_skewed(1), make_skewed(1),
        lambda x: 2 - x + 3 * x**2, lambda x: 2 * exp(-9 * x) + 0.6 * sin(11 * x), 0.25),
    "skewed150": Family(150, make_skewed(2), make_skewed(2),
        lambda a, b: a - 2 * b + 4 * a * b, lambda a, b: 1.5 * cos(9 * a + 5 * b), 0.4),
    "clustered150": Family(150, sample_clustered, sample_clustered,
        lambda a, b: 2 * a**2 + b, lambda a, b: 1.5 * sin(8 * a) * sin(7 * b), 0.4),
    "replicated40": Family(40, make_lattice(10, 1), make_inset(1),
        lambda x: 3 * x - x**2, lambda x: 1.5 * tanh(10 * (x - 0.45)), 0.3),
    "replicated75": Family(75, make_lattice(5, 2), make_inset(2),
        lambda a, b: 4 * a * b - 2 * b**2, lambda a, b: 1.5 * sin(5 * a - 3 * b), 0.5),
    "heavy120": Family(120, make_uniform(2), make_inset(2),
        lambda a, b: a + b - 3 * a**2, lambda a, b: 2 * tanh(6 * (a - b)), 0.4, heavy_tails=True),
    "correlated200": Family(200, sample_correlated, sample_correlated,
        lambda a, b, c: a + b * c, lambda a, b, c: 1.2 * sin(7 * a + 3 * c), 0.4, heavy_tails=True),
    "two_of_8": Family(400, make_uniform(8), make_inset(8),
        lambda a, b, c, *_: a - b + 2 * c**2,
        lambda a, b, *_: 2 * sin(6 * a) * sin(5 * b), 0.5),
    "three_of_12": Family(600, make_uniform(12), make_inset(12),
        lambda a, b, c, *_: 2 * a + b * c,
        lambda a, b, c, *_: 2 * sin(2 * np.pi * a * b) + cos(8 * c), 0.5),
}
# fmt: on

FAMILIES = MAIN | HELD_OUT


def list_cells(families: Iterable[str]) -> list[Cell]:
    return [Cell(*key) for key in itertools.product(families, (False, True), (False, True))]


def make_draw(cell: Cell, seed: int) -> Draw:
    family = FAMILIES[cell.family]
    rng = np.random.default_rng([seed, zlib.crc32(str(cell).encode())])
    X, X_test = family.design(rng, family.row_count), family.test_design(rng, TEST_POINTS)
    errors = rng.normal(size=len(X))
    if cell.contaminated and family.heavy_tails:
        errors = rng.standard_t(2, len(X))
    elif cell.contaminated:
        errors *= np.where(rng.uniform(size=len(X)) < 0.1, 5, 1)

    def compute_truth(points: Floats) -> Floats:
        return family.base(*points.T) + cell.misspecified * family.departure(*points.T)

    return Draw(X, compute_truth(X) + family.sigma * errors, X_test, compute_truth(X_test))
