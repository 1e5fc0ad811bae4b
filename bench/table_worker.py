"""Usage: table_worker.py METHOD IN.csv OUT.csv. tables.py runs it, under Python 3.14 for CatBoost.

IN is in the format of accuracy_peers.R. OUT gets a line per test row: the prediction, the CPU
seconds of its fold's fit and predict, and the 95% interval for a new observation or NaN.
"""

import sys
import time
import warnings
from typing import Any

import numpy as np
import pandas as pd


def make_estimator(method: str, column_count: int) -> Any:
    if method in ("ormrr", "intervals"):
        from modelrobust import ORMRR

        return ORMRR(n_jobs=1, progress=False)
    if method == "catboost":
        from catboost import CatBoostRegressor

        return CatBoostRegressor(thread_count=1, verbose=False, allow_writing_files=False)
    if method == "ols":
        from sklearn.linear_model import LinearRegression

        return LinearRegression()
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    matern = kernels.Matern(np.full(column_count, np.sqrt(column_count)), nu=2.5)
    kernel = kernels.ConstantKernel() * matern + kernels.WhiteKernel(0.1)
    return make_pipeline(StandardScaler(), GaussianProcessRegressor(kernel, normalize_y=True))


def run_fold(method: str, rows: pd.DataFrame) -> np.ndarray:
    X, y = rows.drop(columns=["draw", "y"]).to_numpy(float), rows["y"].to_numpy()
    is_test = np.isnan(y)
    X_train, y_train, X_test = X[~is_test], y[~is_test], X[is_test]
    estimator = make_estimator(method, X.shape[1])
    output = np.full((len(X_test), 4), np.nan)
    start = time.process_time()
    output[:, 0] = estimator.fit(X_train, y_train).predict(X_test)
    output[:, 1] = time.process_time() - start
    if method == "intervals":
        output[:, 2:] = estimator.predict_frame(X_test)[["new_lower", "new_upper"]]
    return output


def main() -> None:
    method, input_path, output_path = sys.argv[1:]
    warnings.simplefilter("ignore")
    folds = pd.read_csv(input_path).groupby("draw")
    np.savetxt(output_path, np.vstack([run_fold(method, rows) for _, rows in folds]))


if __name__ == "__main__":
    main()
