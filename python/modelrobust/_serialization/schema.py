"""The file format: every key, and the attribute that it maps to.

Saved files and Dask records are both written and read through these tables. To rename an
attribute, keep the entry's key and set its `attribute`. To store a new one, add an entry whose
`default` is the value that older files imply. Any other change needs a migration.
"""

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from modelrobust._data.variable import Variable
from modelrobust._formula.encoder import DerivedColumn, FeatureEncoder
from modelrobust._serialization.codecs import (
    REQUIRED,
    Field,
    make_codec,
    make_mapping_codec,
    make_nested_codec,
    make_optional_codec,
    make_record_codec,
    make_tuple_codec,
)
from modelrobust._serialization.labels import check_timezone, read_value, write_value
from modelrobust._serialization.models import read_model, write_model
from modelrobust.estimators._dual import DualModel
from modelrobust.estimators._regressors import MRR, ORMRR, Hatlink, LinearModel, LocalRegression

ESTIMATORS = {
    "ORMRR": ORMRR,
    "MRR": MRR,
    "Hatlink": Hatlink,
    "LocalRegression": LocalRegression,
    "LinearModel": LinearModel,
    "DualModel": DualModel,
}

_MODEL = make_codec(write_model, read_model)
_LIST = make_nested_codec(list)
_DICT = make_mapping_codec()
_LABELS = make_tuple_codec(make_codec(write_value, read_value))


def _read_random_effects(data: Any) -> Any:
    if not isinstance(data, list):
        return data
    return [names[0] if len(names) == 1 else tuple(names) for names in data]


# Constructor parameters. Each estimator stores those that it has.
PARAMETERS = (
    Field("model", codec=_MODEL),
    Field("factors", codec=_LIST),
    Field("smooth_over", codec=_LIST),
    Field("bandwidth", codec=_LIST),
    Field("mixing"),
    Field("passes"),
    Field("criterion"),
    Field("loss"),
    Field("tuning_constant"),
    Field("scale_rule"),
    Field("degree"),
    Field("kernel"),
    Field("span"),
    Field("smooth_tol"),
    Field("smoother", default="auto"),
    Field("smoother_params", codec=_DICT, default=None),
    Field("input_transform", codec=_DICT, default="auto"),
    Field("monotone", codec=make_optional_codec(make_codec(dict, dict)), default=None),
    Field("random_effects", codec=make_codec(lambda x: x, _read_random_effects), default=None),
    Field("autocorrelation", default="auto"),
    Field("family", default="gaussian"),
    Field("dispersion", default="auto"),
    Field("n_jobs"),
    Field("progress"),
    Field("max_iter"),
    Field("tol"),
)
ESTIMATOR_PARAMETERS = ("mean", "variance")  # these hold an estimator or None

VARIABLE = (
    Field("name"),
    Field("kind"),
    Field("levels", codec=_LABELS),
    Field("timezone", codec=make_optional_codec(make_codec(check_timezone, check_timezone))),
    Field("absent", codec=_LABELS),
    Field("source_type", default="other"),
    Field("is_random", default=False),
)

DERIVED_COLUMN = (
    Field("name"),
    Field("expressions"),
    Field("indicators"),
    Field("contrasts", default=()),
    Field("level_values", default=()),
    Field("level_tests", default=()),
)

ENCODER = (
    Field("inputs"),
    Field("named"),
    Field("variables", codec=make_tuple_codec(make_record_codec(Variable, *VARIABLE))),
    Field("derived", codec=make_tuple_codec(make_record_codec(DerivedColumn, *DERIVED_COLUMN))),
    Field("terms"),
    Field("model", codec=_MODEL),
)

SPEC = (
    Field("powers", codec=make_codec(np.ndarray.tolist, lambda rows: np.array(rows, np.int64))),
    Field("smooth_columns"),
    Field("screened_columns"),
    Field("hatlink"),
    Field("loss"),
    Field("tuning_constant"),
    Field("scale_rule"),
    Field("degree"),
    Field("kernel"),
    Field("span"),
    Field("bandwidth"),
    Field("shared_bandwidth"),
    Field("mixing"),
    Field("passes"),
    Field("criterion"),
    Field("smooth_tol"),
    Field("smoother", default="local"),
    Field("log_columns", default=()),
    Field("shrinks_terms", default=False),
    Field("level_counts", default=()),
    Field("smoothed_factors", default=()),
    Field("adjusted_terms", default=()),
    Field("smoother_params", default=()),
    Field("monotone", default=()),
    Field("random_effects", default=()),
    Field("autocorrelation", default="none"),
    Field("family", default="gaussian"),
    Field("dispersion", default=None),
    Field("time_column", default=0),
    Field("series_columns", default=()),
)

# A FitResult without its arrays and row labels. `spec` is read as Spec's keyword arguments.
FIT = (
    Field("design", codec=make_record_codec(FeatureEncoder, *ENCODER)),
    Field("spec", codec=make_record_codec(dict, *SPEC)),
    Field("response_name"),
    Field("n_jobs"),
)

DUAL_FITS = (
    Field("mean", "_fitted"),
    Field("variance", "_variance"),
)

DUAL_NUMBERS = (
    Field("log_variance_offset", "_offset"),
    Field("min_log_variance", "_min_log_variance"),
    Field("max_log_variance", "_max_log_variance"),
    Field("weight_unit", "_weight_unit"),
    Field("converged", "_converged"),
    Field("replicated", "replicated_"),
    Field("iteration_count", "n_iter_"),
)


class ArrayField(NamedTuple):
    """One array of `BatchFitArrays`, for F fits of n rows.

    The layouts are "fit", of shape (F, ...); "row", of shape (..., n), or (0,) if unused;
    "ragged", where fit f owns ``values[offsets[f] : offsets[f + 1]]``; and "groups".
    """

    key: str
    layout: Literal["fit", "row", "ragged", "groups"]
    dtype: type[np.generic] = np.float64
    attribute: str = ""  # the Python name, if it differs from `key`
    # For older files: computes the array from the preceding ones, by key. The default of a ragged
    # array must be empty.
    default: Callable[[Mapping[str, Any]], Any] = REQUIRED
    offsets_key: str = ""
    offsets_attribute: str = ""

    @property
    def name(self) -> str:
        return self.attribute or self.key


ARRAYS = (
    ArrayField("columns", "row"),
    ArrayField("response", "row"),
    ArrayField("weights", "row"),
    ArrayField("groups", "groups", np.int64),
    ArrayField("fitted", "row"),
    ArrayField("row_status", "row", np.uint8),
    ArrayField("model_weights", "row"),
    ArrayField("smooth_weights", "row"),
    ArrayField("smooth_input", "row"),
    ArrayField("status", "fit", np.int64),
    ArrayField("status_detail", "fit", np.int64),
    ArrayField("centre", "fit"),
    ArrayField("unit", "fit"),
    ArrayField("lower", "fit"),
    ArrayField("upper", "fit"),
    ArrayField("coefficients", "fit"),
    ArrayField("params", "fit"),
    ArrayField("aliased", "fit", np.bool_),
    ArrayField("param_status", "fit", np.uint8, default=lambda arrays: arrays["params"][:, :0]),
    ArrayField("bandwidth", "fit"),
    ArrayField("mixing", "fit"),
    ArrayField("passes", "fit", np.int64),
    ArrayField("robust_scale", "fit"),
    ArrayField("autocorrelation", "fit", default=lambda arrays: np.zeros(len(arrays["status"]))),
    ArrayField("variance_components", "fit", default=lambda arrays: arrays["params"][:, :0]),
    ArrayField("converged", "fit", np.bool_),
    ArrayField("at_bound", "fit", np.bool_),
    ArrayField("smoother", "fit", np.int64, default=lambda arrays: np.zeros_like(arrays["status"])),
    ArrayField("log_floors", "fit", default=lambda arrays: np.zeros_like(arrays["centre"])),
    ArrayField("family", "fit", np.uint8, default=lambda arrays: np.zeros_like(arrays["status"])),
    ArrayField("dispersion", "fit", default=lambda arrays: np.full(len(arrays["status"]), np.nan)),
    ArrayField(
        "separated", "fit", np.bool_, default=lambda arrays: np.zeros_like(arrays["status"])
    ),
    ArrayField(
        "grid_values",
        "ragged",
        attribute="smoother_states",
        offsets_key="grid_offsets",
        offsets_attribute="smoother_state_offsets",
    ),
)


def list_arrays() -> list[ArrayField]:
    """`ARRAYS`, followed by an entry for the offsets of each ragged array."""
    return [*ARRAYS, *(_make_offsets_field(field) for field in ARRAYS if field.layout == "ragged")]


def _make_offsets_field(values: ArrayField) -> ArrayField:
    field = ArrayField(values.offsets_key, "ragged", np.int64, values.offsets_attribute)
    if values.default is REQUIRED:
        return field
    return field._replace(default=lambda arrays: np.zeros(len(arrays["status"]) + 1))
