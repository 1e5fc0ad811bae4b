"""Tell index mismatches that scikit-learn's tools create from those in the user's data.

The indexes alone cannot: a permutation within groups equals a y that the user has reordered. So
the call stack is read, and only after a mismatch.
"""

import traceback
from itertools import pairwise

import pandas as pd


def is_relabelled_by_sklearn(argument: str, indexes: list[pd.Index]) -> bool:
    """Whether a scikit-learn caller caused the mismatch of `indexes`, the last from `argument`.

    `permutation_test_score` permutes y with its labels. `set_output` gives an array a default
    index, so arguments that agreed in one call differ in the call that it makes.
    """
    calls, is_permutation_test = [indexes], False
    for frame, _ in traceback.walk_stack(None):
        module, arguments = frame.f_globals.get("__name__", ""), frame.f_locals
        if module.startswith("sklearn.") and "X" in arguments and "y" in arguments:
            inputs = arguments["X"], arguments["y"]
            calls.append([x.index for x in inputs if isinstance(x, (pd.DataFrame, pd.Series))])
            if frame.f_code.co_name == "permutation_test_score" and not _are_equal(calls[-1]):
                return False
            is_permutation_test |= frame.f_code.co_name == "_permutation_test_score"
    if is_permutation_test and argument == "y":
        return True
    return any(
        _are_equal(caller)
        and not _are_equal(callee)
        and _has_default_index(callee)
        and not _has_default_index(caller)
        for callee, caller in pairwise(calls)
    )


def _are_equal(indexes: list[pd.Index]) -> bool:
    return all(left.equals(right) for left, right in pairwise(indexes))


def _has_default_index(indexes: list[pd.Index]) -> bool:
    return any(index.equals(pd.RangeIndex(len(index))) for index in indexes)
