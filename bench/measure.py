"""Time and memory of a call, each measured in a process of its own. Memory needs Linux."""

import multiprocessing
import os
import re
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# A call is repeated until it has used this many seconds, and its best time counts. It runs at least
# twice, unless the first run took four times as long as this.
MIN_TOTAL_SECONDS = 1.0
WARM_UP_ROWS = 1000


@dataclass(frozen=True)
class Cost:
    seconds: float
    added_mb: float  # the peak of resident memory, less what was resident before the call
    peak_mb: float  # the whole process's, with the libraries and the input


def read_resident_mb(field: str) -> float:
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure_cost(
    call: Callable[[], Any], min_total_seconds: float = MIN_TOTAL_SECONDS
) -> tuple[Cost, Any]:
    """The best time of `call`, the memory of its first run, and its result."""
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = read_resident_mb("VmRSS")
    times: list[float] = []
    while sum(times) < (4 * min_total_seconds if len(times) < 2 else min_total_seconds):
        result = None  # free the last result outside the timing
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
        if len(times) == 1:
            peak = read_resident_mb("VmHWM")
    return Cost(min(times), peak - before, peak), result


def limit_library_threads() -> None:
    """Give the numerical libraries of child processes one thread."""
    for library in ("OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON"):
        os.environ[f"{library}_NUM_THREADS"] = "1"


def run_isolated(function: Callable[..., Any], *args: Any) -> Any:
    """`function(*args)` in a new process, whose numerical libraries use one thread."""
    limit_library_threads()
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["modelrobust._batch.fit"])
    with ProcessPoolExecutor(1, mp_context=context) as pool:
        return pool.submit(function, *args).result()


def format_duration(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= 0.9995 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def get_processor_name() -> str:
    return re.search(r"model name\s*: (.*)|$", Path("/proc/cpuinfo").read_text())[1] or "unknown"
