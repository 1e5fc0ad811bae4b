"""The arrays that the core returns."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from modelrobust._types import Flags, Floats, Integers


class FitStatus(IntEnum):
    """How a fit ended. Every output of a fit that is not ``OK`` is NaN."""

    OK = 0
    NO_ROWS = 1
    TOO_FEW_ROWS = 2  # detail: the number of usable rows
    INFINITE_COLUMN = 3  # detail: the column
    INFINITE_RESPONSE = 4
    BAD_WEIGHT = 5  # negative or infinite
    EXTREME_RESPONSE = 6  # the largest |y| is above 1e150, or not 0 and below 1e-100
    SPAN_TOO_SMALL = 7  # the span holds fewer than two rows
    NOT_FINITE = 8  # the arithmetic overflowed
    TIED_TIMES = 9  # in one AR(1) series; detail: the column
    UNIDENTIFIED_EFFECT = 10  # detail: the index in random_effects, or -1 for autocorrelation
    NEGATIVE_DOSE = 11  # detail: the column
    UNDEFINED_MODEL = 12  # a nonlinear model is not finite at its start
    RESPONSE_OUT_OF_RANGE = 13  # of its family; detail: the row
    CORRELATED_FAMILY = 14  # a 0/1 response with random effects or autocorrelation


class RowStatus(IntEnum):
    """What a fit did with a row."""

    USED = 0
    MISSING = 1  # NaN in a column, the response or the weight; its outputs are NaN
    ZERO_WEIGHT = 2  # not used, but predicted
    FAR_DROPPED = 3  # a mistyped regressor under a robust loss: not used, but predicted
    FAR_KEPT = 4  # the same in least squares or a plain M-estimate with the MAD scale: used


def is_used(row_status: NDArray[np.uint8]) -> Flags:
    used: Flags = (row_status == RowStatus.USED) | (row_status == RowStatus.FAR_KEPT)
    return used


@dataclass(frozen=True)
class BatchFitArrays:
    """F fits of n rows: one fit, one per group (R = 1), or one per response (R = F).

    Rows keep their input order. cpp/batch/fit_arrays.hpp declares each array in one line.
    """

    columns: Floats  # (c, n)
    response: Floats  # (R, n)
    weights: Floats  # (n,) as given, or (0,)
    groups: Integers  # (n,) each row's fit, or -1 for none; (0,) without groups

    fitted: Floats  # (R, n)
    row_status: NDArray[np.uint8]  # (R, n) RowStatus
    model_weights: Floats  # (R, n) robust weights of the model; (0, n) if it has none
    smooth_weights: Floats  # (R, n) robust weights of the smooth; (0, n) if it has none
    smooth_input: Floats  # (R, n) z, where the smooth at v is L(v) z; (0, n) without a smooth

    status: Integers  # (F,) FitStatus
    status_detail: Integers  # (F,)
    centre: Floats  # (F, c) the core works on (column - centre) / unit
    unit: Floats  # (F, c)
    lower: Floats  # (F, c) least value over the rows used
    upper: Floats  # (F, c) greatest value
    coefficients: Floats  # (F, p) of the centred terms
    params: Floats  # (F, p) in the user's units
    aliased: Flags  # (F, p) terms that were dropped; their coefficient is 0
    param_status: NDArray[np.uint8]  # (F, p) CurveStatus; (F, 0) for a linear model
    bandwidth: Floats  # (F, d); NaN with a span, infinite for a constant or repeated variable
    mixing: Floats  # (F,) 0 without a smooth, 1 without a model
    passes: Integers  # (F,)
    # A nonlinear model without a smooth has its error scale here under any loss.
    robust_scale: Floats  # (F,) scale of the last robust stage; NaN under the squared loss
    autocorrelation: Floats  # (F,) of AR(1) errors at the median step; 0 for independent errors
    variance_components: Floats  # (F, number of random effects)
    converged: Flags  # (F,)
    at_bound: Flags  # (F,) the bandwidth search ended at its lower bound
    smoother: Integers  # (F,) 0: local, or none; 1: Gaussian process
    log_floors: Floats  # (F, c) the smallest positive value of a column on a log scale; else 0
    family: NDArray[np.uint8]  # (F,) Family
    dispersion: Floats  # (F,) NaN for a Gaussian fit
    separated: Flags  # (F,) the likelihood has no finite maximum

    # Each fit's smoother state. docs/files.md names the header that defines each layout.
    smoother_state_offsets: Integers  # (F + 1,) where each fit's part of smoother_states starts
    smoother_states: Floats  # may contain NaN
