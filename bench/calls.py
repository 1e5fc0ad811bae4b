"""Time every public call, through every kind of input, on small and large tables.

    python bench/calls.py                          # 50, 5,000 and 1e6 rows
    python bench/calls.py -n 50 5000 -k predict    # only the calls whose name holds "predict"

The table has a uniform, a log-normal and a clustered column. Each figure is the best of repeated
runs on one thread. A call on a fitted model gets an unused copy every time, so it pays for whatever
the first call caches.
"""

import argparse
import io
import pickle
import re
import signal
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
from measure import format_duration, run_isolated
from workloads import clustered, compute_true_mean, lognormal, uniform

import modelrobust as mr

INPUTS = ("array", "pandas", "polars", "formula")
FORMULA = "x1 + x2 + x3 + x1:x2 + I(x1**2) + I(x2**2) + I(x3**2) + sin(3 * x1)"
GROUP_ROWS = 50
BLOCK_ROWS = 10
MIN_TOTAL_SECONDS = 0.1  # seconds of repeats for each figure


def convert_table(X: np.ndarray, kind: str) -> Any:
    names = [f"x{k + 1}" for k in range(X.shape[1])]
    if kind == "array":
        return X
    return pl.DataFrame(X, names) if kind == "polars" else pd.DataFrame(X, columns=names)


def convert_response(y: np.ndarray, kind: str) -> Any:
    if kind == "array":
        return y
    return pl.Series("y", y) if kind == "polars" else pd.Series(y, name="y")


class Data:
    """A table with its response, and variants of both for the other kinds of model."""

    def __init__(self, n: int, kind: str) -> None:
        rng = np.random.default_rng(5)
        X = np.hstack([design(rng, n, 1) for design in (uniform, lognormal, clustered)])
        mean, errors = compute_true_mean(X), 0.3 * rng.standard_t(3, n)
        self.groups = rng.permutation(n) // GROUP_ROWS
        self.model = {"model": FORMULA} if kind == "formula" else {}
        self.X, self.y = convert_table(X, kind), convert_response(mean + errors, kind)
        self.first_row = self.X[:1]
        self.counts = convert_response(rng.poisson(np.exp(mean / 2)), kind)
        # x4 is a block or a time.
        self.blocked = convert_table(np.column_stack([X, np.arange(n) // BLOCK_ROWS]), kind)
        self.timed = convert_table(np.column_stack([X, np.arange(n)]), kind)
        # x1 is a dose, and x2 one of two compounds.
        doses = np.column_stack([3.0 ** rng.integers(-4, 5, n), rng.integers(2, size=n)])
        self.doses = convert_table(doses, kind)
        curve = 10 / (1 + (1 + doses[:, 1]) / doses[:, 0])
        self.readings = convert_response(curve + errors, kind)
        self._pickles: dict[str, bytes] = {}

    def get_uncached_copy(self, name: str) -> Any:
        if name not in self._pickles:
            self._pickles[name] = pickle.dumps(FITS[name](self))
        return pickle.loads(self._pickles[name])

    def fit(self, estimator: Any = mr.ORMRR, **options: Any) -> Any:
        return estimator(**self.model, **options).fit(self.X, self.y)

    def fit_many(self, **options: Any) -> Any:
        return mr.fit_many(mr.ORMRR(**self.model, **options), self.X, self.y, self.groups)

    def smooth(self, **options: Any) -> Any:
        return self.fit(mr.MRR, mixing=1, **options)

    def fit_counts(self, estimator: Any) -> Any:
        return estimator(**self.model, family="poisson").fit(self.X, self.counts)

    def fit_blocks(self, estimator: Any) -> Any:
        return estimator(**self.model, random_effects=["x4"]).fit(self.blocked, self.y)

    def fit_series(self, estimator: Any) -> Any:
        return estimator(**self.model, autocorrelation="x4").fit(self.timed, self.y)

    def fit_doses(self, estimator: Any) -> Any:
        model = mr.models.LogLogistic4("x1", by="x2")
        return estimator(model=model).fit(self.doses, self.readings)


def render_figure(figure: Any) -> None:
    figure.savefig(io.BytesIO(), format="png", dpi=80)
    plt.close(figure)


def save_and_load(fit: Any) -> None:
    with tempfile.TemporaryDirectory() as directory:
        mr.save(fit, Path(directory) / "fit")
        mr.load(Path(directory) / "fit")


FITS: dict[str, Callable[[Data], Any]] = {
    "ORMRR": Data.fit,
    "MRR": lambda d: d.fit(mr.MRR),
    "ORMRR, local": lambda d: d.fit(smoother="local"),
    "ORMRR, monotone": lambda d: d.fit(monotone={"x1": "increasing"}),
    "ORMRR, Poisson": lambda d: d.fit_counts(mr.ORMRR),
    "ORMRR, random blocks": lambda d: d.fit_blocks(mr.ORMRR),
    "ORMRR, AR(1)": lambda d: d.fit_series(mr.ORMRR),
    "ORMRR, LogLogistic4": lambda d: d.fit_doses(mr.ORMRR),
    "LinearModel, Poisson": lambda d: d.fit_counts(mr.LinearModel),
    "LinearModel, random blocks": lambda d: d.fit_blocks(mr.LinearModel),
    "LinearModel, AR(1)": lambda d: d.fit_series(mr.LinearModel),
    "LinearModel, LogLogistic4": lambda d: d.fit_doses(mr.LinearModel),
    "Hatlink": lambda d: d.fit(mr.Hatlink),
    "LocalRegression": lambda d: mr.LocalRegression().fit(d.X, d.y),
    "LinearModel": lambda d: d.fit(mr.LinearModel),
    "LinearModel, huber": lambda d: d.fit(mr.LinearModel, loss="huber"),
    "LinearModel, mm": lambda d: d.fit(mr.LinearModel, loss="mm"),
    "ORMRR, mm": lambda d: d.fit(loss="mm"),
    "ORMRR, degree 2": lambda d: d.fit(degree=2),
    "MRR, press**": lambda d: d.fit(mr.MRR, bandwidth="shared", criterion="press**"),
    "MRR, gcv": lambda d: d.fit(mr.MRR, criterion="gcv"),
    "MRR, bandwidth 0.2": lambda d: d.smooth(bandwidth=0.2),
    "MRR, degree 2": lambda d: d.smooth(bandwidth=0.2, degree=2),
    "MRR, Epanechnikov": lambda d: d.smooth(bandwidth=0.3, kernel="epanechnikov"),
    "MRR, span 0.3": lambda d: d.smooth(span=0.3, kernel="tricube"),
    "DualModel": lambda d: mr.DualModel(mean=mr.MRR(**d.model)).fit(d.X, d.y),
    "fit_many": Data.fit_many,
    "fit_many, bandwidth 0.3": lambda d: d.fit_many(bandwidth=0.3),
    "kernel_weights, one row": lambda d: mr.kernel_weights(d.X, d.first_row, 0.2),
    "selection.profile": lambda d: mr.selection.profile(mr.MRR(**d.model), d.X, d.y),
}
FIT_CALLS: dict[str, Callable[[Any, Data], Any]] = {
    "predict, one row": lambda fit, d: fit.predict(d.first_row),
    "predict": lambda fit, d: fit.predict(d.X),
    "score": lambda fit, d: fit.score(d.X, d.y),
    "predict_frame, one row": lambda fit, d: fit.predict_frame(d.first_row),
    "predict_frame": lambda fit, d: fit.predict_frame(d.X),
    "predict_frame, simultaneous": lambda fit, d: fit.predict_frame(d.X[:200], simultaneous=True),
    "predict_terms": lambda fit, d: fit.predict_terms(d.X),
    "predict_quantiles": lambda fit, d: fit.predict_quantiles(d.X, [0.05, 0.5, 0.95]),
    "get_selected_params": lambda fit, d: fit.get_selected_params(),
    "gradient": lambda fit, d: fit.gradient(d.X),
    "edf_": lambda fit, d: fit.edf_,
    "params_table": lambda fit, d: fit.params_table(),
    "summary": lambda fit, d: str(fit.summary()),
    "diagnostics": lambda fit, d: fit.diagnostics(),
    "hat_matrix": lambda fit, d: fit.hat_matrix(),
    "criterion_value": lambda fit, d: mr.selection.criterion_value(fit, "gcv"),
    "lack_of_fit": lambda fit, d: mr.lack_of_fit(fit),
    "canonical": lambda fit, d: mr.canonical(fit),
    "optimize": lambda fit, d: mr.optimize(fit, "max"),
    "optimize, constraints": lambda fit, d: mr.optimize(fit, "max", constraints=["x1 + x3 <= 1"]),
    "optimize, point_interval": lambda fit, d: mr.optimize(fit, "max").point_interval,
    "optimize_desirability": lambda fit, d: mr.optimize_desirability(
        [mr.Goal(fit, "max", lower=1, upper=4), mr.Goal(fit, "min", lower=2, upper=5)]
    ),
    "compute_anova": lambda fit, d: mr.compute_anova(fit),
    "compute_ridge_path": lambda fit, d: mr.compute_ridge_path(fit, "max"),
    "suggest_runs": lambda fit, d: mr.suggest_runs(fit, 4, "max"),
    "invert": lambda fit, d: mr.invert(
        fit, np.linspace(2, 3, 100), variable="x1", fixed={"x2": 0.2, "x3": 0.5}
    ),
    "save and load": lambda fit, d: save_and_load(fit),
    **{
        f"plot.{name}": lambda fit, d, name=name: render_figure(getattr(mr.plot, name)(fit))
        for name in ("fit", "surface", "effects", "components", "residuals", "selection")
    },
}
BATCH_CALLS: dict[str, Callable[[Any, Data], Any]] = {
    "fit_many predict": lambda fits, d: fits.predict(d.X, d.groups),
    "fit_many predict_frame": lambda fits, d: fits.predict_frame(d.X, d.groups),
    "fit_many predict_terms": lambda fits, d: fits.predict_terms(d.X, d.groups),
    "fit_many predict_quantiles": lambda fits, d: fits.predict_quantiles(
        d.X, quantiles=[0.05, 0.5, 0.95], groups=d.groups
    ),
    "fit_many table": lambda fits, d: fits.table(),
}
DOSE_CALLS: dict[str, Callable[[Any, Data], Any]] = {
    "estimate_effective_dose": lambda fit, d: mr.estimate_effective_dose(fit, [10, 50, 90]),
    "estimate_relative_potency": lambda fit, d: mr.estimate_relative_potency(fit, 0),
    "estimate_detection_limits": lambda fit, d: mr.estimate_detection_limits(fit),
}
# Each call, with the name of the fit that it takes.
CALLS = {
    name: (call, fit_name)
    for calls, fit_name in (
        (FIT_CALLS, "ORMRR"),
        (BATCH_CALLS, "fit_many, bandwidth 0.3"),
        (DOSE_CALLS, "ORMRR, LogLogistic4"),
    )
    for name, call in calls.items()
}


def measure_best_time(name: str, data: Data, limit: float) -> str:
    """The call's time, or why there is none."""
    times: list[float] = []
    deadline = time.perf_counter() + MIN_TOTAL_SECONDS
    while time.perf_counter() < deadline or (len(times) < 2 and sum(times) < 1):
        if name in FITS:
            call = partial(FITS[name], data)
        else:
            function, fit_name = CALLS[name]
            call = partial(function, data.get_uncached_copy(fit_name), data)
        signal.setitimer(signal.ITIMER_REAL, limit)
        try:
            times.append(timeit.timeit(call, number=1))
        except TimeoutError:
            return f"> {format_duration(limit)}"
        except ValueError:
            return "refused"
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    return format_duration(min(times))


def time_calls(names: list[str], n: int, kind: str, limit: float) -> list[str]:
    """The figures for one size and one kind of input."""

    def raise_timeout(*_: object) -> None:  # the core polls for signals, as it does for Ctrl-C
        raise TimeoutError

    signal.signal(signal.SIGALRM, raise_timeout)
    plt.switch_backend("Agg")
    data = Data(n, kind)
    return [measure_best_time(name, data, limit) for name in names]


def time_import(statement: str) -> float:
    command = [sys.executable, "-c", statement]
    return min(timeit.repeat(lambda: subprocess.run(command, check=True), number=1, repeat=3))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("-n", type=float, nargs="+", default=[50, 5000, 1e6], help="rows")
    parser.add_argument("-k", default="", metavar="PATTERN", help="only the calls that match")
    parser.add_argument("--inputs", nargs="+", choices=INPUTS, default=INPUTS)
    parser.add_argument("--limit", type=float, default=20, help="seconds allowed for one call")
    args = parser.parse_args()
    names = [name for name in FITS | CALLS if re.search(args.k, name)]

    if re.search(args.k, "import"):
        for statement in ("import modelrobust", "from modelrobust import ORMRR", "import sklearn"):
            print(f"{statement}: {format_duration(time_import(statement))}")
    for n in map(int, args.n):
        timings = {
            kind: run_isolated(time_calls, names, n, kind, args.limit) for kind in args.inputs
        }
        print(f"\n{n:,} rows\n{pd.DataFrame(timings, names).to_string()}", flush=True)


if __name__ == "__main__":
    main()
