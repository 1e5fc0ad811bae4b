"""modelrobust and its peers behind one interface.

An implementation fits every draw of a sample. Its input is put into the form that it prefers before
the clock starts; the clock stops when it has the fitted values.
"""

import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from measure import MIN_TOTAL_SECONDS, WARM_UP_ROWS, Cost, measure_cost
from workloads import make_weights

Fit = Callable[[], np.ndarray]


@dataclass(frozen=True)
class PythonPeer:
    """`prepare(X, y, **options)` gives the call that fits one draw."""

    name: str
    prepare: Callable[..., Fit]
    options: dict[str, Any] = field(default_factory=dict)
    warm_up: bool = False  # for code that is compiled or loaded on first use

    def run(self, X: np.ndarray, y: np.ndarray) -> tuple[Cost, np.ndarray]:
        if self.warm_up:
            self.prepare(X[0, :WARM_UP_ROWS], y[0, :WARM_UP_ROWS], **self.options)()
        fits = [self.prepare(*draw, **self.options) for draw in zip(X, y, strict=True)]
        cost, fitted = measure_cost(lambda: [fit() for fit in fits])
        return cost, np.reshape(fitted, y.shape)


@dataclass(frozen=True)
class RPeer:
    """A function of peers.R, timed inside R: start-up and data transfer are free."""

    name: str
    function: str
    setting: float = 0.0

    def run(self, X: np.ndarray, y: np.ndarray) -> tuple[Cost, np.ndarray]:
        with tempfile.TemporaryDirectory() as directory:
            data_path = Path(directory) / "doubles"
            np.concatenate([y[:, None], X.transpose(0, 2, 1)], axis=1).tofile(data_path)
            arguments = [
                self.function,
                data_path,
                self.setting,
                MIN_TOTAL_SECONDS,
                WARM_UP_ROWS,
                *X.shape,
            ]
            script = Path(__file__).with_name("peers.R")
            subprocess.run(["Rscript", script, *map(str, arguments)], check=True)
            output = np.fromfile(data_path)
        return Cost(*output[:3]), output[3:].reshape(y.shape)


@dataclass(frozen=True)
class ModelRobust:
    """One `fit` per draw, or one `fit_many` over all of them."""

    estimator: str
    options: dict[str, Any] = field(default_factory=dict)
    weighted: bool = False
    many: bool = False
    name = "modelrobust"

    def model(self) -> Any:
        import modelrobust as mr

        return getattr(mr, self.estimator)(**{"n_jobs": 1, "progress": False, **self.options})

    def prepare(self, X: np.ndarray, y: np.ndarray) -> Fit:
        weights = make_weights(len(y)) if self.weighted else None
        return lambda: self.model().fit(X, y, sample_weight=weights).fitted_

    def run(self, X: np.ndarray, y: np.ndarray) -> tuple[Cost, np.ndarray]:
        if not self.many:
            return PythonPeer(self.name, self.prepare, warm_up=True).run(X, y)
        import modelrobust as mr

        draws, n, d = X.shape
        rows, response, groups = X.reshape(-1, d), y.ravel(), np.arange(draws).repeat(n)
        cost, fitted = measure_cost(
            lambda: mr.fit_many(self.model(), rows, response, groups).fitted_
        )
        return cost, np.reshape(fitted, y.shape)


Implementation = PythonPeer | RPeer | ModelRobust
