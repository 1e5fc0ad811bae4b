"""The package's warning, attributed to the caller's own line."""

import os
import warnings

_PACKAGE = os.path.dirname(__file__) + os.sep


class ModelRobustWarning(UserWarning):
    """Something about the data or the fit that its user should know."""


def warn(message: str, category: type[ModelRobustWarning] = ModelRobustWarning) -> None:
    """Issue a `ModelRobustWarning` from the first frame outside this package."""
    warnings.warn(message, category, skip_file_prefixes=(_PACKAGE,))
