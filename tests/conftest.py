"""Fixtures for what lies outside the repository: public data sets and R."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

os.environ["MPLBACKEND"] = "Agg"  # also for the subprocesses that tests start

ROOT = Path(__file__).resolve().parents[1]


@pytest.fixture(scope="session")
def shared_data():
    """The directory of public data, with `nist/` and `real/` in it."""
    directory = Path(os.environ.get("MODELROBUST_DATA", ROOT.parent / "shared" / "data"))
    if not directory.is_dir():
        pytest.skip("no public data: set MODELROBUST_DATA to its directory")
    return directory


@pytest.fixture(scope="session")
def rscript():
    """The path of Rscript, with the packages that the tests compare against."""
    path = shutil.which("Rscript")
    if path is None:
        pytest.skip("R is not installed")
    probe = "for (name in c('MASS', 'mgcv', 'robustbase')) find.package(name)"
    if subprocess.run([path, "-e", probe], capture_output=True).returncode:
        pytest.skip("R lacks MASS, mgcv or robustbase")
    return path
