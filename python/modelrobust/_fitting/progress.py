"""The progress bar of a long call."""

import sys
import time
from contextlib import suppress

lazy from tqdm import tqdm

_DELAY = 2.0  # seconds before an automatic bar appears
_FORMAT = "Fitting {percentage:3.0f}% |{bar:30}| {elapsed}, {remaining} left"


class ProgressBar:
    """A callback for the core, which draws on standard error and ignores that stream's errors.

    tqdm only formats the line: an instance of it would start a monitor thread and create a
    multiprocessing lock, which both outlive the bar.
    """

    def __init__(self, automatic: bool) -> None:
        self._start_time = time.monotonic()
        self._line = ""  # the last one drawn
        if not automatic:
            self._draw(0.0)

    def __call__(self, fraction: float) -> None:
        if self._line or (time.monotonic() - self._start_time >= _DELAY and _is_interactive()):
            self._draw(fraction)

    def close(self, finished: bool) -> None:
        if self._line:
            if finished:
                self._draw(1.0)
            _write("\n")

    def _draw(self, fraction: float) -> None:
        elapsed = time.monotonic() - self._start_time
        line = tqdm.format_meter(fraction, 1.0, elapsed, ascii=" #", bar_format=_FORMAT)
        if line != self._line:
            _write("\r" + line.ljust(len(self._line)))
            self._line = line


def _write(text: str) -> None:
    with suppress(Exception):  # sys.stderr may be None, closed, or any object
        sys.stderr.write(text)
        sys.stderr.flush()


def _is_interactive() -> bool:
    """Whether standard error is a terminal or a notebook, rather than a log."""
    with suppress(Exception):
        return "ipykernel" in type(sys.stderr).__module__ or sys.stderr.isatty()
    return False
