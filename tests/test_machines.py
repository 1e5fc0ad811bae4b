"""Results do not depend on the processor's vector instructions or on the number of threads."""

import os
import subprocess
import sys
from pathlib import Path

import naive
import pytest
from numpy.testing import assert_array_equal

import modelrobust as mr
from modelrobust import _core
from modelrobust._core import _cpu

NUMERICAL_TESTS = ["test_reference.py", "test_criteria.py", "test_tolerance.py"]

# The x86-64 psABI's levels, in the names of /proc/cpuinfo: pni is SSE3, and abm is LZCNT.
V2_FLAGS = {"cx16", "lahf_lm", "pni", "popcnt", "sse4_1", "sse4_2", "ssse3"}
V3_FLAGS = V2_FLAGS | {"abm", "avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "movbe", "xsave"}
V4_FLAGS = V3_FLAGS | {"avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl"}


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc/cpuinfo")
def test_the_highest_level_matches_the_kernels_flags():
    flags = set(Path("/proc/cpuinfo").read_text().split())
    assert _cpu.highest_level() == flags.issuperset(V3_FLAGS) + flags.issuperset(V4_FLAGS)


@pytest.mark.parametrize("level", [x for x in _core.available_levels() if x != _core.level])
def test_numerical_tests_pass_at_the_other_vector_levels(level):
    program = (
        "import sys, pytest; from modelrobust import _core; "
        f"assert _core.level == {level!r}; sys.exit(pytest.main(sys.argv[1:]))"
    )
    run = subprocess.run(
        [sys.executable, "-c", program, "-qx", "-p", "no:cacheprovider", *NUMERICAL_TESTS],
        cwd=Path(__file__).parent,
        env=os.environ | {"MODELROBUST_SIMD": level},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr


@pytest.mark.parametrize(
    ("estimator", "d", "n"),
    [
        (mr.LinearModel(model="quadratic"), 4, 100_000),
        (mr.LinearModel(loss="huber"), 4, 100_000),
        (mr.LinearModel(loss="mm"), 3, 5000),
        (mr.LocalRegression(bandwidth=0.2, smooth_tol=0), 3, 3000),
        (mr.LocalRegression(span=0.2, kernel="tricube", loss="bisquare"), 2, 2000),
        (mr.LocalRegression(bandwidth=0.5), 7, 4000),
        (mr.LocalRegression(bandwidth=0.8, loss="bisquare"), 5, 20_000),
        (mr.LocalRegression(bandwidth=0.05, degree=2), 1, 300_000),
        (mr.Hatlink(bandwidth=0.15, passes=3), 3, 100_000),
        (mr.MRR(bandwidth="shared", criterion="press**"), 2, 1500),
        (mr.MRR(), 2, 200_000),
        (mr.ORMRR(), 2, 200_000),
        (mr.ORMRR(), 4, 2000),
    ],
    ids=str,
)
def test_one_and_two_threads_agree_bit_for_bit(estimator, d, n):
    X, y, w = naive.make_data(d, n, outliers=True)

    def compute_outputs(threads):
        fit = estimator.set_params(n_jobs=threads).fit(X, y, sample_weight=w)
        return fit.fitted_, fit.robust_weights_, fit.predict(1.02 * X[:20_000]), fit.edf_

    for one, two in zip(compute_outputs(1), compute_outputs(2), strict=True):
        assert_array_equal(one, two)
