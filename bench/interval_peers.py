"""mgcv's intervals, in the form of `predict_frame`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy_families import Draw
from accuracy_peers import CACHE, run_r_peer


def get_peer_frames(peer: str, draws: Sequence[Draw]) -> list[pd.DataFrame]:
    """95% intervals from "gam" or "gaulss" for each draw, and the error's `std`."""
    frames = []
    for output in run_r_peer(peer, draws, CACHE, script=Path(__file__).with_suffix(".R")):
        mean, se, std, quantile = output.T
        columns = {"prediction": mean, "std": std}
        for prefix, half_width in (("", quantile * se), ("new_", quantile * np.hypot(se, std))):
            columns |= {f"{prefix}lower": mean - half_width, f"{prefix}upper": mean + half_width}
        frames.append(pd.DataFrame(columns))
    return frames


def compute_new_coverage(
    frame: pd.DataFrame, truth: np.ndarray, sigma: np.ndarray | float
) -> np.ndarray:
    """The chance that each interval holds a new observation with a normal error."""
    from scipy.special import ndtr

    lower, upper = ((frame[end].to_numpy() - truth) / sigma for end in ("new_lower", "new_upper"))
    return ndtr(upper) - ndtr(lower)
