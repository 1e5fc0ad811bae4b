"""The examples and the code in the documentation run as a user would run them."""

import re
import subprocess
import sys
from pathlib import Path

import naive
import pandas as pd
import pytest
from matplotlib.image import imread
from scipy.optimize import brentq
from scipy.special import expit
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LinearRegression
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import KFold, cross_val_predict

import modelrobust as mr

ROOT = Path(__file__).resolve().parents[1]
EXAMPLES = ROOT / "examples"
CODE_BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
PAGES_WITH_CODE = [page for page in PAGES if CODE_BLOCK.search(page.read_text("utf-8"))]


@pytest.fixture
def run_script(tmp_path, monkeypatch):
    """Run a script in an empty directory, and return its output, or its errors if it must fail.

    A script that succeeds may write only the package's own warnings to standard error.
    """
    monkeypatch.setenv("PYTHONUTF8", "1")

    def run_and_check(script, *arguments, fails=False):
        command = [sys.executable, script, *arguments]
        process = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
        assert bool(process.returncode) == fails, process.stdout + process.stderr
        assert "Traceback" not in process.stderr
        assert set(re.findall(r"(\w+Warning): ", process.stderr)) <= {"ModelRobustWarning"}, (
            process.stderr
        )
        return process.stderr if fails else process.stdout

    return run_and_check


@pytest.fixture
def table():
    X, y, _ = naive.make_data(2, 60)
    return pd.DataFrame({"flow (l/min)": X[:, 0], "yield": y, "°C": X[:, 1]}).round(4)


@pytest.mark.parametrize("page", PAGES_WITH_CODE, ids=lambda page: page.name)
def test_code_in_the_documentation(run_script, tmp_path, page):
    script = tmp_path / "page.py"
    code = "\n".join(CODE_BLOCK.findall(page.read_text("utf-8")))
    script.write_text(code, "utf-8")
    assert len(run_script(script).splitlines()) >= len(re.findall(r"^print\(", code, re.MULTILINE))


def test_links_in_the_documentation_lead_to_files():
    for page in PAGES:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", prose):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


@pytest.fixture
def run_example(run_script, tmp_path):
    """Run an example, check its figure, and return its output."""

    def run_and_check_figure(name, *arguments):
        output = run_script(EXAMPLES / f"{name}.py", *arguments)
        assert imread(tmp_path / f"{name}.png").std() > 0.05  # not blank
        return output

    return run_and_check_figure


def find_numbers(pattern, output):
    """The numbers at each # of a regular expression."""
    match = re.search(pattern.replace("#", r"(-?[\d.]+)"), output)
    assert match, output
    return [float(group) for group in match.groups()]


def test_every_example_has_a_test():
    for script in EXAMPLES.glob("*.py"):
        assert any(name.startswith(f"test_{script.stem}_") for name in globals()), script.name


def test_calibration_brackets_the_true_doses(run_example):
    output = run_example("calibration")
    for reading in (2, 6, 10):
        lower, upper = find_numbers(rf" {reading}\.0 +[\d.]+ +# +# +ok", output)
        dose = brentq(lambda x, y: 9 * expit((x - 35) / 9) + 0.02 * x - y, 0, 100, args=reading)
        assert lower < dose < upper < lower + 15
    assert re.search(r" 15\.0 .* not reached", output)


def test_compound_screen_ranks_only_active_compounds(run_example):
    output = run_example("compound_screen", "--compounds", "600")
    ranked_count, inactive_count = find_numbers(r"Inactive compounds ranked: # of #", output)
    assert ranked_count <= 1 < 350 < inactive_count
    assert find_numbers(r"true EC50: #%", output)[0] > 85
    assert find_numbers(r"C\d+ +50 +# ", output)[0] < 0.03  # the smallest true EC50 is 0.02


def test_immunoassay_brackets_the_true_concentrations(run_example):
    output = run_example("immunoassay")
    covered_count = 0
    for sample, truth in {"A": 3, "B": 12, "C": 45, "D": 160, "E": 600}.items():
        estimate, lower, upper = find_numbers(rf"{sample} +[\d.]+ +# +# +# +ok", output)
        assert estimate == pytest.approx(truth, rel=0.15)
        covered_count += lower < truth < upper
    assert covered_count >= 4  # five 95% intervals all cover in only 77% of plates
    assert re.search(r"F .* not reached", output)


def test_response_surface_finds_the_true_peak(run_example):
    pattern = r"best is # .*\ntime +#\ntemp +#"
    assert find_numbers(pattern, run_example("response_surface")) == pytest.approx(
        [85, 38, 168], abs=2
    )


def test_sequential_experiment_confirms_a_feasible_compromise(run_example):
    output = run_example("sequential_experiment")
    time, temp = find_numbers(r"variable +point\n +time +#\n +temp +#", output)
    assert time * (temp - 120) <= 3600.1
    assert find_numbers("# of 6 values", output)[0] >= 5


def test_robust_design_finds_the_target_with_the_least_variance(run_example):
    speed, pressure = find_numbers(r"at\nspeed +#\npressure +#", run_example("robust_design"))
    assert 494 + 45 * speed + 40 * pressure - 15 * speed * pressure == pytest.approx(500, abs=2)
    assert [speed, pressure] == pytest.approx([-0.5, 0.6], abs=0.2)


def test_sensor_fleet_removes_the_drift(run_example):
    output = run_example("sensor_fleet")
    linear, ormrr = find_numbers(r"linear drift .*: #\nORMRR .*: #", output)
    assert ormrr < 0.5 < 2 < linear  # the noise alone is 0.3
    assert "S0007: Too few rows" in output


def test_fit_table_cross_validates_the_diabetes_data_by_default(run_example):
    output = run_example("fit_table")
    assert "442 rows" in output
    X, y = load_diabetes(return_X_y=True)
    folds = KFold(5, shuffle=True, random_state=0)
    expected = root_mean_squared_error(y, cross_val_predict(LinearRegression(), X, y, cv=folds))
    errors = dict(re.findall(r"^  (ORMRR|least squares) +([\d.]+) ", output, re.MULTILINE))
    assert float(errors["least squares"]) == pytest.approx(expected, abs=0.01)


def test_fit_table_cross_validates_a_rare_level_and_missing_values(run_script, tmp_path, table):
    table["lot"] = ["rare"] + ["common"] * (len(table) - 1)
    table.loc[3, "yield"] = None
    table.to_csv(tmp_path / "runs.csv", index=False)
    output = run_script(EXAMPLES / "fit_table.py", "runs.csv", "--response", "yield")
    assert f"5-fold cross-validation, {len(table) - 2} rows" in output


def test_ormrr_study_reproduces_the_published_ranking(run_example):
    output = run_example("ormrr_study")
    median = {
        name: float(value)
        for name, value in re.findall(r"^(.+?) +([\d.]+) +[\d.]+ +[\d.]+$", output, re.MULTILINE)
    }
    assert median["ORMRR, bandwidth 0.1"] <= min(1.7, median["M-regression"] / 2)
    assert median["loess, span 0.25"] < median["M-regression"] < median["loess, span 0.5"]


def test_fit_table_reads_a_spreadsheets_export(run_script, tmp_path, table):
    text = table.to_csv(sep=";", decimal=",", lineterminator="\n").replace("\n", ";\r\n")
    (tmp_path / "runs.csv").write_bytes(f"Runs in May\r\n{text};;;\r\n".encode("cp1252"))
    reading = ["--decimal", ",", "--encoding", "cp1252", "--skip", "1"]
    output = run_script(EXAMPLES / "fit_table.py", "runs.csv", "--response", "yield", *reading)
    assert str(mr.ORMRR().fit(table.drop(columns="yield"), table["yield"]).summary()) in output


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_fit_table_needs_neither_the_separator_nor_the_letter_case(
    run_script, tmp_path, table, separator
):
    table["Lot"] = table.index % 3
    table["Day"] = pd.date_range("2024-01-01", periods=len(table))
    table.to_csv(tmp_path / "runs.csv", sep=separator, index=False)
    names = ["--columns", "°c", "lot", "day", "--factors", "LOT", "--dates", "DAY"]
    output = run_script(EXAMPLES / "fit_table.py", "runs.csv", "--response", "Yield", *names)
    expected = mr.ORMRR(factors=["Lot"]).fit(table[["°C", "Lot", "Day"]], table["yield"])
    assert str(expected.summary()) in output


def test_fit_table_refuses_an_ambiguous_name(run_script, tmp_path, table):
    table.assign(Yield=table["°C"]).to_csv(tmp_path / "runs.csv", index=False)
    error = run_script(EXAMPLES / "fit_table.py", "runs.csv", "--response", "YIELD", fails=True)
    assert "matches the columns ['yield', 'Yield']" in error


@pytest.mark.parametrize(
    ("csv_options", "message"),
    [({"sep": "#", "index": False}, "--sep"), ({"index_label": False}, "more fields")],
)
def test_fit_table_refuses_what_it_would_misread(run_script, tmp_path, table, csv_options, message):
    table.set_index(table["°C"] + 1).to_csv(tmp_path / "runs.csv", **csv_options)
    error = run_script(EXAMPLES / "fit_table.py", "runs.csv", "--response", "yield", fails=True)
    assert message in error


@pytest.mark.parametrize("name", ["ethanol", "airfoil", "power_plant"])
def test_fit_table_on_real_data(run_script, tmp_path, shared_data, name):
    path = shared_data / "real" / f"{name}.csv"
    output = run_script(EXAMPLES / "fit_table.py", path, "--response", "y", "--folds", "0")
    assert all(column in output for column in pd.read_csv(path))
    assert (tmp_path / "fit_table.png").exists()
