"""The accuracy benchmarks measure what they say, and fail on a missed target."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from accuracy_peers import run_r_peer
from realistic_families import REALISTIC, make_realistic_draw
from report import check_target

ROOT = Path(__file__).resolve().parents[1]


@pytest.fixture
def table_directory(tmp_path):
    """One table of three folds, on which least squares is far from the truth."""
    rng = np.random.default_rng(0)
    x = rng.uniform(size=90)
    table = pd.DataFrame({"y": np.sin(9 * x) + rng.normal(0, 0.1, 90), "x1": x})
    table.assign(fold=np.arange(90) % 3).to_csv(tmp_path / "wave.csv.gz", index=False)
    return tmp_path


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks need Linux")
@pytest.mark.parametrize(("catboost_rmse", "exit_status"), [(1.0, 0), (0.01, 1)])
def test_tables_pools_the_folds_and_checks_the_targets(table_directory, catboost_rmse, exit_status):
    (table_directory / "baselines.csv").write_text(
        "table,training_rows,fold_count,rmse_catboost,seconds_catboost\n"
        f"wave,60,2,{catboost_rmse},1e9\n"
    )
    options = ["--data", table_directory, "--peers", "ols", "--skip", "contaminated"]
    command = [sys.executable, ROOT / "bench" / "tables.py", *options]
    process = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert process.returncode == exit_status, process.stdout + process.stderr

    table, errors = pd.read_csv(table_directory / "wave.csv.gz"), []
    for fold in (0, 1):
        train, test = table[table.fold != fold], table[table.fold == fold]
        errors += list(np.polyval(np.polyfit(train.x1, train.y, 1), test.x1) - test.y)
    assert f"| {np.sqrt(np.mean(np.square(errors))):#.3g} |" in process.stdout


def test_a_missing_figure_misses_its_target():
    assert check_target("ratio", pd.Series({"a": 0.5, "b": 1.0}), 1)
    assert not check_target("ratio", pd.Series({"a": 0.5, "b": np.nan}), 1)


@pytest.mark.usefixtures("rscript")
@pytest.mark.parametrize("name", ["fourfold24", "lot_curves200", "technical50"])
def test_the_expert_call_recovers_its_family(name, tmp_path):
    draw = make_realistic_draw(name, "clean", 0)
    (prediction,) = run_r_peer(REALISTIC[name].get_expert_call("clean"), [draw], tmp_path)
    assert np.mean((prediction - draw.truth) ** 2) < REALISTIC[name].sigma ** 2 / 2
