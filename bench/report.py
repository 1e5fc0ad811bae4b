"""Tables and targets, as the accuracy benchmarks print them."""

from typing import Any

import numpy as np
import pandas as pd


def compute_geometric_mean(ratios: pd.Series | pd.DataFrame) -> Any:
    """By column, over the values that are not NaN."""
    return np.exp(np.log(ratios).mean())


def print_markdown(table: pd.DataFrame) -> None:
    print("| | " + " | ".join(table.columns) + " |\n" + "|---" * (table.shape[1] + 1) + "|")
    for name, row in table.iterrows():
        cells = ("" if np.isnan(value) else f"{value:#.3g}".rstrip(".") for value in row)
        print(f"| {name} | " + " | ".join(cells) + " |")
    print()


def check_target(name: str, values: pd.Series | float, upper: float, lower: float = 0) -> bool:
    """Print and return whether all values are within limits. NaN is not."""
    values = values if isinstance(values, pd.Series) else pd.Series({"value": values})
    missed = values[~values.between(lower, upper)]
    shown = missed if len(missed) else values.nlargest(1)
    limits = f"{lower:g} to {upper:g}" if lower else f"at most {upper:g}"
    details = ", ".join(f"{label} {value:.3f}" for label, value in shown.items())
    print(f"{'MISSED' if len(missed) else 'met   '} {name}, {limits}: {details}")
    return missed.empty
