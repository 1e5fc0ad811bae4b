"""How many threads a call may use."""

import os
from functools import cache

import joblib


def resolve_thread_count(n_jobs: int | None) -> int:
    """`n_jobs`, where None means the usable cores and, as in joblib, -2 means all but one."""
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    core_count = _count_cores(os.process_cpu_count(), os.environ.get("OMP_NUM_THREADS", ""))
    return core_count if n_jobs is None else max(1, core_count + 1 + n_jobs)


@cache
def _count_cores(affinity_count: int | None, omp_num_threads: str) -> int:
    """The least of the affinity mask's size, the cgroup's CPU quota and OMP_NUM_THREADS.

    Reading the quota takes longer than a small prediction, so it is read again only when one of
    the arguments changes.
    """
    core_count: int = min(affinity_count or 1, joblib.cpu_count())
    limit = omp_num_threads.partition(",")[0]
    return min(core_count, int(limit)) if limit.isdecimal() and int(limit) > 0 else core_count
