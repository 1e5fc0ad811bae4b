"""Threads, forks, interruptions, progress and limits."""

import io
import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from helpers import all_adapters, make_regression_data, model_adapters

import modelrobust as mr
from modelrobust import _threads
from modelrobust._fitting import progress

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and POSIX signals")


def fit_with_threads(adapter):
    return np.array(
        adapter.fit(*make_regression_data(3000), bandwidth=0.2, smooth_tol=0, n_jobs=2).fitted_
    )


@posix_only
@all_adapters
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_after_a_threaded_fit(adapter):
    expected = fit_with_threads(adapter)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert np.array_equal(
            pool.apply_async(fit_with_threads, [adapter]).get(timeout=120), expected
        )


@all_adapters
def test_fits_and_predictions_from_several_python_threads(adapter):
    samples = [make_regression_data(200, seed) for seed in range(8)]
    shared = adapter.fit(*samples[0])

    def fit_and_predict(sample):
        return [adapter.fit(*sample).fitted_, adapter.predict(shared, sample[0])]

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(fit_and_predict, samples))
    assert np.array_equal(results, [fit_and_predict(sample) for sample in samples])


LONG_JOBS = """
import os, signal, threading, time
import numpy as np, modelrobust as mr
signal.signal(signal.SIGINT, signal.default_int_handler)
X = np.random.default_rng(0).uniform(size=(400_000, 6))
y = np.sin(9 * X).sum(axis=1)
exact = mr.MRR(model="linear", bandwidth=0.5, mixing=1, smooth_tol=0, n_jobs=2)
for job in (lambda: exact.fit(X, y), lambda: mr.fit_many(exact, X, y, np.arange(len(y)) % 2)):
    threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
    start = time.process_time()
    try:
        job()
    except KeyboardInterrupt:
        print(time.process_time() - start, hasattr(exact, "params_"))
"""


@posix_only
def test_ctrl_c_stops_a_long_fit():
    """Each job takes minutes. Processor time, unlike the clock, does not grow on a busy machine."""
    run = subprocess.run([sys.executable, "-c", LONG_JOBS], capture_output=True, timeout=120)
    lines = [line.split() for line in run.stdout.decode().splitlines()]
    assert [fitted for _, fitted in lines] == ["False", "False"], run.stderr
    assert all(float(seconds) < 2 * (0.5 + 1) for seconds, _ in lines)


@all_adapters
def test_a_bar_is_shown_when_asked_for(adapter, capsys):
    adapter.fit(*make_regression_data(), progress=True)
    assert "100%" in capsys.readouterr().err
    adapter.fit(*make_regression_data())
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("terminal", "delay", "shown"), [(True, 0, True), (True, 1e9, False), (False, 0, False)]
)
def test_the_automatic_bar_needs_a_terminal_and_a_wait(terminal, delay, shown, capsys, monkeypatch):
    monkeypatch.setattr(progress, "_DELAY", delay)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    bar = progress.ProgressBar(automatic=True)
    bar(0.25)
    bar.close(finished=False)
    assert ("25%" in capsys.readouterr().err) == shown


class BrokenPipe:
    def write(self, text):
        raise BrokenPipeError


def make_closed_stream():
    with io.StringIO() as stream:
        return stream


@pytest.mark.parametrize("stream", [None, object(), BrokenPipe(), make_closed_stream()])
def test_an_unusable_standard_error_does_not_break_a_fit(stream, monkeypatch):
    expected = mr.MRR(progress=False).fit(*make_regression_data()).fitted_
    monkeypatch.setattr(progress, "_DELAY", 0)
    monkeypatch.setattr(sys, "stderr", stream)
    assert np.array_equal(mr.MRR(progress=True).fit(*make_regression_data()).fitted_, expected)
    progress.ProgressBar(automatic=True)(0.5)


def test_a_bar_leaves_no_thread_or_multiprocessing_state():
    code = (
        "import multiprocessing, threading, modelrobust as mr;"
        "mr.LinearModel(progress=True).fit([1, 2, 3], [1, 3, 2]);"
        "print(threading.active_count(), multiprocessing.get_start_method(allow_none=True))"
    )
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "100%" in run.stderr
    assert run.stdout.split() == ["1", "None"]


@pytest.mark.parametrize(
    ("affinity", "quota", "omp_num_threads", "n_jobs", "expected"),
    [
        (64, 3, "", None, 3),
        (64, 3, "", -2, 2),
        (64, 3, "", 8, 8),
        (64, 3, "2,1", -1, 2),
        (2, 3, "0", None, 2),
    ],
)
def test_the_thread_count_respects_each_limit(
    affinity, quota, omp_num_threads, n_jobs, expected, monkeypatch, request
):
    quotas = iter([quota])  # a second read raises StopIteration
    monkeypatch.setattr(joblib, "cpu_count", lambda: next(quotas))
    monkeypatch.setattr(os, "process_cpu_count", lambda: affinity)
    monkeypatch.setenv("OMP_NUM_THREADS", omp_num_threads)
    _threads._count_cores.cache_clear()
    request.addfinalizer(_threads._count_cores.cache_clear)
    assert [_threads.resolve_thread_count(n_jobs) for _ in range(2)] == [expected] * 2


@model_adapters
def test_a_model_that_is_too_large_states_the_limit(adapter):
    X = np.random.default_rng(0).normal(size=(10, 3000))
    with pytest.raises(ValueError, match="4,504,501 terms, and the limit is 2,000"):
        adapter.fit(X, X[:, 0], model="quadratic")
    many_rows = np.broadcast_to(X[0, :50], (1_000_000, 50))
    with pytest.raises(ValueError, match="limit of 1,000,000,000"):
        adapter.fit(many_rows, many_rows[:, 0], model="quadratic")


def test_dense_matrices_state_their_limit():
    x = np.linspace(0, 1, 1_000_000)
    with pytest.raises(ValueError, match="limited to 20,000 rows"):
        mr.LinearModel().fit(x, x**2).hat_matrix()
    with pytest.raises(ValueError, match="limit of 400,000,000"):
        mr.kernel_weights(x, x, 0.1)


@pytest.mark.parametrize(
    ("statement", "unloaded"),
    [
        ("import modelrobust", {"numpy", "pandas", "sklearn"}),
        ("from modelrobust import *", {"formulaic", "tqdm", "matplotlib", "dask", "polars"}),
    ],
)
def test_libraries_are_imported_on_first_use(statement, unloaded):
    code = f"{statement}; import sys; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not unloaded & set(loaded.stdout.split())
