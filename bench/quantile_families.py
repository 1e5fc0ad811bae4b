"""Simulated responses whose conditional distribution is known, for the quantile study."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from accuracy_families import Floats
from scipy import stats


@dataclass(frozen=True)
class Family:
    get_distribution: Callable[[Floats], Any]  # from the columns of X, a frozen SciPy distribution
    column_count: int = 1

    def sample(self, row_count: int, seed: int) -> tuple[Floats, Floats]:
        rng = np.random.default_rng([15, seed])
        X = rng.uniform(size=(row_count, self.column_count))
        return X, self.get_distribution(X.T).rvs(random_state=rng)


FAMILIES = {
    "normal": Family(lambda x: stats.norm(np.sin(6 * x[0]), 0.2 + x[0])),
    "gamma": Family(lambda x: stats.gamma(2, np.sin(6 * x[0]), 0.2 + x[0])),
    "t3": Family(lambda x: stats.t(3, np.sin(6 * x[0]), 0.2 + x[0])),
    "constant spread": Family(lambda x: stats.norm(np.sin(6 * x[0]), 0.5)),
    "exponential": Family(lambda x: stats.expon(5 + 3 * x[0] ** 2, 0.1 * 10 ** x[0])),
    "Cauchy, peaked spread": Family(
        lambda x: stats.cauchy(2 * x[0], 0.1 + 0.5 * np.sin(np.pi * x[0]) ** 2)
    ),
    "left skew, step in spread": Family(
        lambda x: stats.gumbel_l(np.cos(4 * x[0]), np.where(x[0] < 0.5, 0.8, 0.2))
    ),
    "log-normal": Family(lambda x: stats.lognorm(0.3 + 0.7 * x[0], scale=np.exp(2 - 3 * x[0]))),
    "changing skew": Family(lambda x: stats.skewnorm(12 * (x[0] - 0.5), np.sin(6 * x[0]))),
    "changing tails": Family(lambda x: stats.t(1.5 * 20 ** x[0], np.sin(6 * x[0]), 0.4)),
    "gamma, 5 columns": Family(
        lambda x: stats.gamma(3, scale=np.exp(np.sin(4 * x[0]) + x[1] - x[2])), 5
    ),
    "t3, 5 columns": Family(
        lambda x: stats.t(3, 3 * x[1] * x[2] + np.sin(5 * x[3]), (0.2 + x[0]) * (0.5 + x[4])), 5
    ),
}
