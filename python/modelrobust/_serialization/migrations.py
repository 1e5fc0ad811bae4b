"""Upgrades from older format versions. Readers see only the current version."""

from typing import Any

FORMAT_VERSION = 2

_DUAL_KEYS_1 = {
    "_fitted": "mean",
    "_variance": "variance",
    "_offset": "log_variance_offset",
    "_lowest": "min_log_variance",
    "_highest": "max_log_variance",
    "_weight_unit": "weight_unit",
    "_settled": "converged",
    "replicated_": "replicated",
    "n_iter_": "iteration_count",
}


def migrate_document(document: dict[str, Any]) -> dict[str, Any]:
    """Upgrade a file's `model.json` or a Dask record's plan, in place."""
    version = document["version"]
    if version not in range(1, FORMAT_VERSION + 1):
        raise ValueError(
            f"it has format version {version!r}, and this release reads versions 1 to "
            f"{FORMAT_VERSION}. If it is newer, upgrade modelrobust"
        )
    for migrate in _MIGRATIONS[version - 1 :]:
        migrate(document)
    return document


def _migrate_1_to_2(document: dict[str, Any]) -> None:
    if "object" not in document:
        unused = {"weights"} - {key for key, _, _ in document["per_row"]}
        document |= {"unused": list(unused), "ragged": ["grid_values"], "checksum": None}
    elif (model := document["object"])["class"] == "DualModel":
        for section in ("fits", "numbers"):
            # Format 1 also stored any attribute that the user had set on the estimator.
            data = model[section]
            model[section] = {new: data[old] for old, new in _DUAL_KEYS_1.items() if old in data}


_MIGRATIONS = (_migrate_1_to_2,)
