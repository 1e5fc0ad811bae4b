"""The data that the speed benchmarks fit."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


def uniform(rng: np.random.Generator, n: int, d: int) -> np.ndarray:
    return rng.random((n, d))


def lognormal(rng: np.random.Generator, n: int, d: int) -> np.ndarray:
    # A log-scale spread of 0.5 keeps the longest tail short of what counts as a mistyped value.
    return _scale_to_unit_box(rng.lognormal(sigma=0.5, size=(n, d)))


def clustered(rng: np.random.Generator, n: int, d: int) -> np.ndarray:
    centres = rng.random((8, d))
    return _scale_to_unit_box(centres[rng.integers(8, size=n)] + 0.02 * rng.normal(size=(n, d)))


def sorted_series(rng: np.random.Generator, n: int, d: int) -> np.ndarray:
    """Even time steps, then random walks."""
    return _scale_to_unit_box(
        np.column_stack([np.arange(n), rng.normal(size=(n, d - 1)).cumsum(axis=0)])
    )


def tied(rng: np.random.Generator, n: int, d: int) -> np.ndarray:
    return rng.integers(7, size=(n, d)) / 6


def collinear(rng: np.random.Generator, n: int, d: int) -> np.ndarray:
    return _scale_to_unit_box(rng.random((n, 1)) + 0.01 * rng.normal(size=(n, d)))


def _scale_to_unit_box(X: np.ndarray) -> np.ndarray:
    return (X - X.min(axis=0)) / np.ptp(X, axis=0)


DESIGNS = {f.__name__: f for f in (uniform, lognormal, clustered, sorted_series, tied, collinear)}


def compute_true_mean(X: np.ndarray) -> np.ndarray:
    """Σx + 2Σ(x - 0.5)² + sin(6 x1 x2), or sin(6 x1) for one variable."""
    return (X + 2 * (X - 0.5) ** 2).sum(axis=-1) + np.sin(6 * X[..., :2].prod(axis=-1))


def compute_additive_mean(X: np.ndarray) -> np.ndarray:
    """A curve in each of the first five variables; the others have no effect."""
    x1, x2, x3, x4, x5 = np.moveaxis(X[..., :5], -1, 0)
    return np.sin(6 * x1) + 2 * np.abs(x2 - 0.4) + np.exp(-30 * (x3 - 0.5) ** 2) + x4 + x5**2


@dataclass(frozen=True)
class Workload:
    """Independent draws of n rows in d variables."""

    d: int
    n: int
    draws: int = 1
    design: str = "uniform"
    mean: Callable[[np.ndarray], np.ndarray] = compute_true_mean

    def sample(self, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """X (draws, n, d) and y (draws, n): errors are N(0, 1), 10% at five times the spread."""
        rng = np.random.default_rng(seed)
        shape = (self.draws, self.n)
        X = DESIGNS[self.design](rng, self.draws * self.n, self.d).reshape(*shape, self.d)
        error_std = np.where(rng.random(shape) < 0.1, 5.0, 1.0)
        return X, self.mean(X) + error_std * rng.normal(size=shape)


def make_weights(n: int) -> np.ndarray:
    """Weights for the weighted fits."""
    return np.random.default_rng(1).uniform(0.5, 2.0, n)
