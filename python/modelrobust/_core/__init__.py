"""The compiled core, at the widest vector level that this processor runs.

The environment variable MODELROBUST_SIMD names another level. ``__init__.pyi`` is the interface.
"""

import os
from importlib import import_module
from importlib.util import find_spec

_LEVELS = ("baseline", "avx2", "avx512")


def available_levels() -> list[str]:
    """The levels that were built and that this processor runs, widest first."""
    max_level = import_module("._cpu", __name__).highest_level()
    return [name for name in _LEVELS[max_level::-1] if find_spec(f"._{name}", __name__)]


def _choose_level() -> str:
    levels = available_levels()
    if not levels:
        raise ImportError("this build of modelrobust has no vector level that this processor runs")
    requested = os.environ.get("MODELROBUST_SIMD") or levels[0]
    if requested not in levels:
        raise ImportError(f"MODELROBUST_SIMD is {requested!r}; available here: {', '.join(levels)}")
    return requested


level = _choose_level()
_module = import_module(f"._{level}", __name__)
max_exact_sites = _module.max_exact_sites
fit = _module.fit
kernel_weights = _module.kernel_weights
link_series = _module.link_series
Fits = _module.Fits
