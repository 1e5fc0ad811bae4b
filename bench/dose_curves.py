"""Simulated dose-response curves: ten doses, twice each, with some bad wells."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

DOSES = np.repeat(np.logspace(-3, 1.5, 10), 2)
NOISE_STD = 5.0


def compute_logistic(x, bottom, top, log10_ec50, hill):
    return bottom + (top - bottom) / (1 + 10 ** (hill * (log10_ec50 - np.log10(x))))


@dataclass(frozen=True)
class Screen:
    truth: np.ndarray  # a row per curve: the parameters of compute_logistic
    responses: np.ndarray  # a row per curve

    def make_table(self) -> pd.DataFrame:
        count = len(self.truth)
        return pd.DataFrame(
            {
                "curve": np.repeat(np.arange(count), len(DOSES)),
                "dose": np.tile(DOSES, count),
                "y": self.responses.ravel(),
            }
        )


def simulate_screen(count: int, flat_fraction: float = 0, incomplete_fraction: float = 0) -> Screen:
    """Falling curves. An incomplete one has its EC50 near or beyond the largest dose."""
    random = np.random.default_rng(0)
    bottom, top = random.normal(0, 5, count), random.normal(100, 5, count)
    kind = random.uniform(size=count)
    log10_ec50 = random.uniform(-2, 0.5, count)
    log10_ec50 = np.where(kind < incomplete_fraction, random.uniform(1, 2.5, count), log10_ec50)
    bottom = np.where(kind > 1 - flat_fraction, top, bottom)
    truth = np.column_stack([bottom, top, log10_ec50, random.uniform(-2.5, -0.6, count)])
    shape = (count, len(DOSES))
    noise = random.normal(0, NOISE_STD, shape) * np.where(random.uniform(size=shape) < 0.05, 8, 1)
    return Screen(truth, compute_logistic(DOSES, *truth.T[:, :, None]) + noise)
