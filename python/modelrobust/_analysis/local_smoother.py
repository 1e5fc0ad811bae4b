"""Everything that analysis and plots know about a smoother's settings."""

from collections.abc import Iterator

from modelrobust._results.fit_result import FitResult
from modelrobust._results.selection import get_input_transform, get_smoother_name
from modelrobust._specification.settings import CRITERIA, check_choice, check_criterion_passes
from modelrobust._types import Floats


def get_length_scale(fit: FitResult, name: str) -> float:
    """The smooth's resolution along a variable, as a fraction of its range; inf if it has none."""
    if name not in fit.smooth_names or fit.single.mixing == 0:
        return float("inf")
    return (
        fit.spec.span / 4 if fit.spec.span else fit.single.bandwidth[fit.smooth_names.index(name)]
    )


def describe_settings(fit: FitResult) -> str:
    """The summary's line of smoother settings."""
    spec, single = fit.spec, fit.single
    pairs = ", ".join(map("{} {:.3g}".format, fit.smooth_names, single.bandwidth, strict=True))
    logs = f" On a log scale: {', '.join(names)}." if (names := get_input_transform(fit)) else ""
    if get_smoother_name(fit) == "gp":
        scales = f"; length scales {pairs}" if single.mixing > 0 else ""
        return f"Mixing {single.mixing:.3g}; Gaussian process{scales}.{logs}"
    width = f"bandwidth {pairs}" if spec.span is None else f"span {spec.span:g}"
    return (
        f"Mixing {single.mixing:.3g}; {width}; {single.passes} pass{'es' * (single.passes > 1)}; "
        f"{spec.kernel} kernel of degree {spec.degree}.{logs}"
    )


def check_selection(fit: FitResult) -> Iterator[str]:
    """Yield the summary's cautions about the selection of the smoother's settings."""
    if fit.single.at_bound and fit.single.mixing > 0:
        yield (
            "The bandwidth search ended at its lower bound: the data may hold finer detail than "
            "the smooth can follow, or errors that neighbouring rows share."
        )


def profile_criterion(fit: FitResult, name: str, bandwidths: Floats, mixings: Floats) -> Floats:
    """Criterion `name` at b bandwidths (b, d) and m mixings, (b, m); all else is fixed."""
    check_criterion_passes(check_choice("criterion", name, CRITERIA), fit.single.passes)
    return fit.fits.profile(name, bandwidths, mixings, fit.threads)
