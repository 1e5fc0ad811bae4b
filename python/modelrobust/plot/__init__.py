"""Figures of a fit. Each function takes a fitted estimator and returns a matplotlib figure."""

from modelrobust.plot._components import components
from modelrobust.plot._curves import fit
from modelrobust.plot._effects import effects
from modelrobust.plot._residuals import residuals
from modelrobust.plot._selection import selection
from modelrobust.plot._surfaces import surface

__all__ = ["components", "effects", "fit", "residuals", "selection", "surface"]
