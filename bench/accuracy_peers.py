"""Runs the R peers of the accuracy study, and caches their predictions."""

import hashlib
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy_families import Draw, Floats

SCRIPT = Path(__file__).with_suffix(".R")
CACHE = Path.home() / ".cache" / "modelrobust-accuracy"


def format_draws(draws: Sequence[Draw]) -> str:
    """The CSV text that accuracy_peers.R reads. An array's columns are named x1, x2, ..."""
    frames = []
    for index, draw in enumerate(draws):
        frame = pd.concat(map(pd.DataFrame, (draw.X, draw.X_test)), ignore_index=True)
        frame.columns = [name if isinstance(name, str) else f"x{name + 1}" for name in frame]
        frames.append(frame.assign(draw=index, y=pd.Series(draw.y)))
    return pd.concat(frames).to_csv(index=False, float_format="%.12g")


def run_r_peer(
    peer: str, draws: Sequence[Draw], cache: Path, script: Path = SCRIPT, rscript: str = "Rscript"
) -> list[Floats]:
    """The peer's predictions for each draw, NaN where it fails. The cache is keyed by content."""
    table = format_draws(draws)
    cache_path = cache / hashlib.sha256((peer + script.read_text() + table).encode()).hexdigest()
    if not cache_path.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as directory:
            input_path, output_path = Path(directory, "rows.csv"), Path(directory, "answers.csv")
            input_path.write_text(table)
            subprocess.run([rscript, script, peer, input_path, output_path], check=True)
            output_path.replace(cache_path)
    ends = np.cumsum([len(draw.X_test) for draw in draws])
    return np.split(np.genfromtxt(cache_path), ends[:-1])
