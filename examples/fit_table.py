"""Fit a table automatically with ORMRR: print its summary and held-out error, and plot its effects.

Every named column but the response is a regressor, unless --columns lists them. Names match in any
letter case. With no file, it fits the progression of diabetes in 442 patients from ten measurements
(Efron and others, 2004), which scikit-learn ships.
"""

import argparse
import csv
import sys
import warnings

import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes
from sklearn.model_selection import KFold

import modelrobust as mr

ADVICE = "Check the names, --sep, --skip and --encoding."
DIABETES_NAMES = {
    "bp": "blood_pressure",
    "s1": "cholesterol",
    "s2": "ldl",
    "s3": "hdl",
    "s4": "cholesterol_to_hdl",
    "s5": "log_triglycerides",
    "s6": "glucose",
    "target": "progression",
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", help="a CSV or TSV file with a header row")
    parser.add_argument("--response", metavar="NAME", help="the column to predict")
    parser.add_argument("--columns", nargs="+", metavar="NAME", help="the regressors")
    parser.add_argument("--factors", nargs="+", metavar="NAME", help="numbers that are labels")
    parser.add_argument("--dates", nargs="+", metavar="NAME", help="columns of ISO dates")
    parser.add_argument("--folds", type=int, default=5, help="for the held-out error; 0 skips it")
    parser.add_argument("--figure", default="fit_table.png", help="default: %(default)s")
    parser.add_argument("--sep", help="the field separator; by default, taken from the header")
    parser.add_argument("--decimal", default=".", help="the decimal mark")
    parser.add_argument("--encoding", default="utf-8", help="such as cp1252 or utf-16")
    parser.add_argument("--skip", type=int, default=0, help="lines above the header")
    parser.set_defaults(columns=[], factors=[], dates=[])
    options = parser.parse_args()
    if options.file is None and not options.response:
        options.response = "progression"
    if not options.response:
        parser.error("name the column to predict with --response")
    if options.folds < 2 and options.folds != 0:
        parser.error("--folds must be 0, or at least 2")
    return options


def read_table(options: argparse.Namespace) -> pd.DataFrame:
    if options.file is None:
        table = load_diabetes(as_frame=True, scaled=False).frame.rename(columns=DIABETES_NAMES)
        return table.astype({"sex": "category"})
    try:
        table = pd.read_csv(
            options.file,
            sep=options.sep,
            engine="python",
            decimal=options.decimal,
            encoding=options.encoding,
            skiprows=options.skip,
            skipinitialspace=True,
        )
    except (ValueError, csv.Error) as error:
        raise ValueError(f"Cannot read {options.file}: {str(error).strip()}. {ADVICE}") from None
    if not table.index.equals(pd.RangeIndex(len(table))):  # pandas made row labels of a column
        raise ValueError(f"The rows have more fields than the header. {ADVICE}")
    # A column without a header holds row numbers, or comes from a separator at each line's end.
    table = table.loc[:, ~table.columns.str.match(r"Unnamed: \d+$")]
    return table.rename(columns=str.strip).dropna(how="all")


def match_columns(table: pd.DataFrame, names: list[str]) -> list[str]:
    """For each name, the column with that name or else the one that differs in letter case."""
    columns = []
    for name in names:
        matches = [column for column in table if column.casefold() == name.casefold()]
        if name not in table and len(matches) > 1:
            raise ValueError(f"{name!r} matches the columns {matches}: give the exact name.")
        if not matches:
            raise ValueError(f"No column {name!r} among {list(table)}. {ADVICE}")
        columns.append(name if name in table else matches[0])
    return columns


def select_data(table: pd.DataFrame, options: argparse.Namespace) -> tuple[pd.DataFrame, pd.Series]:
    for name in match_columns(table, options.dates):
        table[name] = pd.to_datetime(table[name], format="ISO8601")
    (response,) = match_columns(table, [options.response])
    y = table.pop(response)
    return table[match_columns(table, options.columns) or table.columns], y


def report_held_out_errors(
    X: pd.DataFrame, y: pd.Series, factors: list[str], fold_count: int
) -> str:
    """Cross-validate ORMRR and least squares on the same folds."""
    estimators = {
        "ORMRR": mr.ORMRR(factors=factors),
        "least squares": mr.LinearModel(model="linear", factors=factors),
    }
    labels = [name for name in X if name in factors or X[name].dtype.kind == "O"]
    errors = pd.DataFrame(np.nan, range(len(X)), list(estimators))
    with warnings.catch_warnings(action="ignore", category=mr.ModelRobustWarning):
        for train, test in KFold(min(fold_count, len(X)), shuffle=True, random_state=0).split(X):
            complete = X.iloc[train][y.iloc[train].notna()].dropna()
            # A level that no training row has cannot be predicted.
            rows = test
            for name in labels:
                rows = rows[X[name].iloc[rows].isin(complete[name])]
            for name, estimator in estimators.items():
                try:
                    predictions = estimator.fit(X.iloc[train], y.iloc[train]).predict(X.iloc[rows])
                except ValueError as error:
                    return f"No held-out error: {name} failed on a fold. {error}"
                errors.loc[rows, name] = y.iloc[rows].to_numpy(float) - predictions
    errors = errors.dropna()
    lines = [f"Held-out error ({fold_count}-fold cross-validation, {len(errors):,} rows)"]
    lines.append(f"  {'':13}  {'RMSE':>9}  {'MAE':>9}")
    for name, column in errors.items():
        lines.append(f"  {name:13}  {(column**2).mean() ** 0.5:9.4g}  {column.abs().mean():9.4g}")
    return "\n".join(lines)


def main() -> None:
    options = parse_options()
    try:
        X, y = select_data(read_table(options), options)
        factors = match_columns(X, options.factors)
        fit = mr.ORMRR(factors=factors).fit(X, y)
        print(fit.summary())
        if options.folds:
            print(f"\n{report_held_out_errors(X, y, factors, options.folds)}")
        mr.plot.effects(fit).savefig(options.figure, dpi=110)
    except (ImportError, OSError, TypeError, ValueError) as error:
        sys.exit(f"error: {error}")
    print(f"\nSaved {options.figure}")


if __name__ == "__main__":
    main()
