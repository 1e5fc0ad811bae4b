"""Model-robust regression: your model, plus as much of a robust smooth as the data support."""

# Each name is imported on first use, so that a program loads only the layers that it calls.
lazy import modelrobust.distributed as distributed
lazy import modelrobust.models as models
lazy import modelrobust.plot as plot
lazy import modelrobust.selection as selection
lazy from modelrobust._analysis.calibration.detection import estimate_detection_limits
lazy from modelrobust._analysis.calibration.effective_dose import estimate_effective_dose
lazy from modelrobust._analysis.calibration.inversion import invert
lazy from modelrobust._analysis.calibration.potency import estimate_relative_potency
lazy from modelrobust._analysis.diagnostics.anova import compute_anova
lazy from modelrobust._analysis.diagnostics.lack_of_fit import lack_of_fit
lazy from modelrobust._analysis.surfaces.canonical import canonical
lazy from modelrobust._analysis.surfaces.desirability import Goal, optimize_desirability
lazy from modelrobust._analysis.surfaces.next_runs import suggest_runs
lazy from modelrobust._analysis.surfaces.optimum import optimize
lazy from modelrobust._analysis.surfaces.ridge_path import compute_ridge_path
lazy from modelrobust._batch.fit import fit_many
lazy from modelrobust._batch.result import ManyFits
lazy from modelrobust._kernel_weights import kernel_weights
lazy from modelrobust._serialization.archive import load, save
lazy from modelrobust._warnings import ModelRobustWarning
lazy from modelrobust.estimators._dual import DualModel
lazy from modelrobust.estimators._regressors import (
    MRR,
    ORMRR,
    Hatlink,
    LinearModel,
    LocalRegression,
)

__version__ = "0.1.0"

__all__ = [
    "MRR",
    "ORMRR",
    "DualModel",
    "Goal",
    "Hatlink",
    "LinearModel",
    "LocalRegression",
    "ManyFits",
    "ModelRobustWarning",
    "canonical",
    "compute_anova",
    "compute_ridge_path",
    "distributed",
    "estimate_detection_limits",
    "estimate_effective_dose",
    "estimate_relative_potency",
    "fit_many",
    "invert",
    "kernel_weights",
    "lack_of_fit",
    "load",
    "models",
    "optimize",
    "optimize_desirability",
    "plot",
    "save",
    "selection",
    "suggest_runs",
]
