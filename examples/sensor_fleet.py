"""Calibrate a fleet of drifting sensors against a reference, all in one call.

Each simulated sensor has its own offset and gain, saturates a little, and drifts in its own way
over half a year. A few readings are glitches, and one sensor died after three readings.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import modelrobust as mr

START, DAYS = pd.Timestamp("2024-01-01"), 180


def simulate_readings(sensors: int, readings: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    sensor = rng.integers(sensors, size=sensors * readings)
    offset, gain, drift, phase = rng.normal([0, 1, 0, 0], [4, 0.1, 4, 3], (sensors, 4))[sensor].T
    day, truth = rng.uniform(0, DAYS, len(sensor)), rng.uniform(10, 100, len(sensor))
    baseline_shift = drift * day / DAYS + 3 * np.sin(day / 18 + phase)
    signal = (
        offset + gain * truth - 0.001 * truth**2 + baseline_shift + rng.normal(0, 0.3, len(sensor))
    )
    is_outlier = rng.random(len(sensor)) < 0.03
    rows = pd.DataFrame(
        {
            "sensor": [f"S{number:04}" for number in sensor],
            "time": START + pd.to_timedelta(day, unit="D"),
            "signal": signal,
            "reference": truth + is_outlier * rng.normal(0, 25, len(sensor)),
            "truth": truth,
        }
    )
    return rows.drop(index=rows.index[rows.sensor == "S0007"][3:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sensors", type=int, default=500)
    parser.add_argument("--figure", default="sensor_fleet.png")
    options = parser.parse_args()
    rows = simulate_readings(options.sensors, readings=150)
    train = rows.sample(frac=0.7, random_state=0)  # the readings that have a reference
    test = rows.drop(index=train.index)

    # The model is the usual calibration curve. The smooth takes up the drift over time.
    curve = "signal + I(signal**2)"
    methods = {
        "least-squares curve": mr.LinearModel(model=curve),
        "robust, linear drift": mr.LinearModel(model=f"{curve} + time", loss="huber"),
        "ORMRR": mr.ORMRR(model=f"{curve} + time"),
    }
    errors = {}
    for name, estimator in methods.items():
        fits = mr.fit_many(estimator, train, train["reference"], groups="sensor")
        errors[name] = fits.predict(test, "sensor") - test["truth"]
        print(f"{name:20} RMS error in the field: {np.sqrt((errors[name] ** 2).mean()):.2f}")

    table = fits.table()
    print("\nSensors that could not be calibrated:")
    for sensor, status in table.status[table.status != "ok"].items():
        print(f"  {sensor}: {status}")
    table["drift per month"] = -table["time"] * 30 * 86400  # coefficients of time are per second
    worst = table["drift per month"].abs().nlargest(3).index
    print("\nThe fastest drifters:", table.loc[worst, ["rows", "drift per month"]], sep="\n")

    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
    days = np.arange(DAYS)
    timeline = pd.DataFrame({"time": START + pd.to_timedelta(days, unit="D"), "signal": 50.0})
    for sensor in worst:
        band = fits.predict_frame(timeline, sensor)
        left.plot(days, band["prediction"], label=sensor)
        left.fill_between(days, band["lower"], band["upper"], alpha=0.25)
    left.set(title="What a signal of 50 means", xlabel="day", ylabel="calibrated value")
    left.legend()
    for name, error in errors.items():
        right.hist(error.dropna(), np.linspace(-8, 8, 81), histtype="step", label=name)
    right.set(title="Errors in the field, all sensors", xlabel="error", ylabel="readings")
    right.legend(fontsize="small", loc="upper left")
    figure.savefig(options.figure, dpi=100)


if __name__ == "__main__":
    main()
