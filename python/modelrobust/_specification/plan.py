"""Build the feature encoder and the core's specification from settings and variables."""

import math
from functools import lru_cache
from typing import Any

from modelrobust._data.table import format_list
from modelrobust._data.variable import Variable
from modelrobust._formula.encoder import FeatureEncoder
from modelrobust._formula.models import BuiltinModel, Model
from modelrobust._formula.terms import MAX_TERMS, TermBuilder, count_terms, get_formula
from modelrobust._specification.error_structure import build_structure_fields
from modelrobust._specification.nonlinear import build_nonlinear_spec
from modelrobust._specification.settings import DIRECTION_SIGNS, Settings
from modelrobust._specification.smoother_choice import encode_smoother_params
from modelrobust._specification.spec import Spec
from modelrobust._types import Integers

MAX_MODEL_CELLS = 10**9  # rows times terms: 8 GB of model matrix
MAX_SHRUNK_QUADRATIC_TERMS = 91  # 12 variables; with more the smooth holds the products


@lru_cache(maxsize=64)
def get_quadratic_min_rows(settings: Settings, variables: tuple[Variable, ...]) -> float:
    """The minimum number of usable rows for which model="auto" selects the quadratic model."""
    terms = count_terms("quadratic", variables)
    if settings.smoother != "local":
        numeric = [variable for variable in variables if not variable.is_factor]
        named = dict(settings.smoother_params).get("term_variances")
        if isinstance(named, tuple):  # they repeat an earlier fit's model
            return 0 if len(named) > len(variables) else math.inf
        if count_terms("quadratic", numeric) > MAX_SHRUNK_QUADRATIC_TERMS:
            return math.inf
    return max(terms + 3, math.ceil(1.25 * terms)) if terms <= MAX_TERMS else math.inf


def select_automatic_model(settings: Settings, variables: tuple[Variable, ...], rows: float) -> str:
    return "quadratic" if rows >= get_quadratic_min_rows(settings, variables) else "linear"


def check_model_matrix_size(design: FeatureEncoder, rows: int) -> None:
    if rows * len(design.terms) > MAX_MODEL_CELLS:
        raise ValueError(
            f"{len(design.terms):,} terms in {rows:,} rows exceeds the limit of "
            f"{MAX_MODEL_CELLS:,} for their product: use a simpler model or fewer rows."
        )


def build_plan(
    settings: Settings,
    model: Model | None,
    inputs: tuple[str, ...],
    named: bool,
    variables: tuple[Variable, ...],
) -> tuple[FeatureEncoder, Spec]:
    """Build the encoder and the spec. `model` overrides `settings.model`, which may be "auto"."""
    terms = TermBuilder(model, variables, set(settings.factors))
    nonlinear = build_nonlinear_spec(model, variables)
    for name in nonlinear.terms if nonlinear else ():
        terms.add_term(name, ())
    design = FeatureEncoder(
        inputs, named, variables, tuple(terms.derived), tuple(terms.names), model
    )
    smoothed = _select_smoothing_variables(settings, design) if settings.has_smooth else ()
    powers = terms.build_powers()
    powers.flags.writeable = False
    return design, Spec(
        powers=powers,
        nonlinear=nonlinear,
        smooth_columns=tuple(design.names.index(name) for name in smoothed),
        screened_columns=tuple(index for index, each in enumerate(variables) if not each.is_factor),
        hatlink=settings.hatlink,
        loss=settings.loss,
        tuning_constant=settings.tuning_constant,
        scale_rule=settings.scale_rule,
        degree=settings.degree,
        kernel=settings.kernel,
        span=settings.span,
        bandwidth=broadcast_bandwidth(settings.bandwidth, smoothed),
        shared_bandwidth=settings.bandwidth == "shared",
        mixing=settings.mixing,
        passes=settings.passes,
        criterion=settings.criterion,
        smooth_tol=settings.smooth_tol,
        **_plan_smoother(settings, design, smoothed, powers),
        family=settings.family,
        dispersion=settings.dispersion,
        monotone=_resolve_monotone(settings, design),
        **build_structure_fields(settings, design, smoothed),
    )


def _plan_smoother(
    settings: Settings, design: FeatureEncoder, smoothed: tuple[str, ...], powers: Integers
) -> dict[str, Any]:
    """The spec's fields that concern the choice of the smoother and the Gaussian process."""
    transformed = settings.input_transform
    if unknown := [name for name in transformed or () if name not in smoothed]:
        raise ValueError(
            f"input_transform names {format_list(unknown)}: use the numeric smoothing variables, "
            f"{format_list(smoothed)}."
        )
    fields: dict[str, Any] = {
        "log_columns": None if transformed is None else tuple(map(design.names.index, transformed))
    }
    model = design.model
    if (
        transformed is None
        and isinstance(model, BuiltinModel)
        and model.has_log_input
        and smoothed == model.variables
    ):
        fields["log_columns"] = (design.names.index(model.variable),)  # the curve's own scale
    if settings.smoother == "local":
        return fields
    factors = {index: each for index, each in enumerate(design.variables) if each.is_fixed_factor}
    sources = [[name] for name in design.names] + [each.list_variables() for each in design.derived]
    is_adjusted = [not set(names) <= set(smoothed) for names in sources]
    shrinks_terms = settings.model == "auto"
    return fields | {
        "smoother": settings.smoother,
        "shrinks_terms": shrinks_terms,
        "level_counts": tuple(len(each.levels) for each in factors.values() if shrinks_terms),
        "smoothed_factors": tuple(
            index
            for index, each in factors.items()
            if settings.smooth_over is None or each.name in settings.smooth_over
        ),
        "adjusted_terms": tuple(powers[:, is_adjusted].any(axis=1).nonzero()[0].tolist()),
        "smoother_params": encode_smoother_params(settings.smoother_params, design, shrinks_terms),
    }


def broadcast_bandwidth(
    bandwidth: str | float | tuple[float, ...], names: tuple[str, ...]
) -> tuple[float, ...] | None:
    """A bandwidth for each smoothing variable, or None if they are to be selected."""
    if isinstance(bandwidth, str):
        return None
    if not isinstance(bandwidth, tuple):
        return (bandwidth,) * len(names)
    if len(bandwidth) != len(names):
        raise ValueError(
            f"bandwidth has {len(bandwidth)} values, but the smooth has {len(names)} variables "
            f"({format_list(names)}): give one number, or one for each."
        )
    return bandwidth


def _resolve_monotone(settings: Settings, design: FeatureEncoder) -> tuple[tuple[int, int], ...]:
    for name, _ in settings.monotone:
        if design.get_variable(name).kind == "factor":
            raise ValueError(f"monotone names the factor {name!r}: name a numeric variable.")
    return tuple((design.names.index(name), DIRECTION_SIGNS[to]) for name, to in settings.monotone)


def _select_smoothing_variables(settings: Settings, design: FeatureEncoder) -> tuple[str, ...]:
    names = settings.smooth_over
    if names is None and design.model is None:
        names = design.names
    elif names is None:
        formula = get_formula(design.model)
        numeric = [variable.name for variable in design.variables if not variable.is_factor]
        names = tuple(name for name in numeric if not formula or name in formula.variables)
    if settings.smoother != "local":
        names = tuple(name for name in names if not design.get_variable(name).is_factor)
    for name in names:
        if design.get_variable(name).is_factor:
            raise ValueError(
                f"Column {name!r} is a factor, which cannot be smoothed locally: name the numeric "
                "columns in smooth_over. MRR and ORMRR fit factors in their model."
            )
    if not names:
        raise ValueError(
            "There is no numeric variable to smooth over: name one in smooth_over, "
            "or use LinearModel."
        )
    return names
