from collections.abc import Callable, Sequence
from typing import Any

from modelrobust._results.arrays import BatchFitArrays
from modelrobust._specification.spec import Spec
from modelrobust._types import Flags, Floats, Integers

# Columns are 1-D float64 arrays of one length, with any stride. The core never writes to them.
_Columns = Sequence[Floats]

level: str  # the vector instructions in use: "avx512", "avx2" or "baseline"
max_exact_sites: int  # a Gaussian process of more distinct rows uses inducing points

def available_levels() -> list[str]: ...
def fit(
    spec: Spec,
    columns: _Columns,
    responses: _Columns,
    weights: Floats | None,
    groups: Integers | None,
    fit_count: int,
    threads: int,
    progress: Callable[[float], None] | None,
) -> dict[str, Any]:
    """The fields of a `BatchFitArrays`, which share no memory with the input.

    `progress` gets the fraction done, about ten times a second.
    """

def kernel_weights(points: Floats, targets: Floats, bandwidth: Floats, kernel: str) -> Floats:
    """Normalised weights (m, n) for points (n, d) and targets (m, d), already scaled."""

def link_series(spec: Spec, columns: _Columns, phi: float) -> tuple[Integers, Floats]:
    """Each row's predecessor in its series, and their errors' correlation.

    The first row of a series is its own predecessor, with correlation 0.
    """

def compute_gp_likelihood(
    spec: Spec, columns: _Columns, response: Floats, weights: Floats, hyperparameters: Floats
) -> tuple[float, Floats]:
    """Minus the Gaussian process's log marginal likelihood, and its gradient in the logarithms.

    `hyperparameters` are ordered as `gp::Layout` says, for the standardised response.
    """

class Fits:
    """Stored fits, ready to evaluate. It cannot be pickled, and is cheap to build.

    Raises ValueError if the arrays do not belong together.
    """

    def __init__(self, spec: Spec, arrays: BatchFitArrays, /) -> None: ...
    def predict(
        self, columns: _Columns, fits: Integers | None, threads: int, /
    ) -> tuple[Floats, Floats, Flags]:
        """Model part, smooth part and whether the smoother reaches it, by row and fit (None: 0).

        The parts add up to the prediction. A row with a NaN, an infinity or fit -1 gives NaN.
        """

    def predict_intervals(
        self, columns: _Columns, fits: Integers | None, level: float, threads: int, /
    ) -> tuple[tuple[Floats, Floats, Flags], Floats, Floats]:
        """The parts and the support, the variances (6, m) and a summary (4, F).

        `Prediction::Variance` in cpp/fit/stored_fit.hpp lists the variances. The summary has the
        edf, scale, residual degrees of freedom and weight unit of each fit that `fits` names; it is
        empty if `fits` is None.
        """

    def compute_covariances(
        self,
        columns: _Columns,
        model_columns: _Columns,
        fits: Integers,
        block_size: int,
        threads: int,
        /,
    ) -> Floats:
        """The sampling covariances (m, block_size + 1) within blocks of consecutive rows.

        `StoredFits::compute_covariances` in cpp/batch/stored_fits.hpp defines them.
        """

    def estimate_edf_and_scale(self, threads: int, /) -> tuple[Floats, Floats]:
        """tr H and the error's standard deviation at weight 1, for each fit."""

    # The rest concerns fit 0, over its u used rows (USED or FAR_KEPT) in input order.

    def get_weight_unit(self, threads: int, /) -> float:
        """The mean of the user's weights; 1 without weights."""

    def find_supported(self, columns: _Columns, threads: int, /) -> Flags:
        """Whether each row resembles the training rows and has an estimable prediction."""

    def compute_variance_ratios(self, columns: _Columns, threads: int, /) -> Floats:
        """The error variance (m,) at each row over the square of the scale."""

    def compute_relative_variance(self, columns: _Columns, threads: int, /) -> Floats:
        """The sampling variance (m,) of each prediction over the error variance."""

    def compute_params_df(self, threads: int, /) -> Floats:
        """Each parameter's degrees of freedom (p,); empty if they are the residual ones."""

    def evaluate_model(self, columns: _Columns, threads: int, /) -> Floats:
        """The mean model alone (m,), whatever the mixing."""

    def compute_model_basis(self, columns: _Columns, threads: int, /) -> Floats:
        """The model's Jacobian (m, rank), in a basis orthonormal under the fit's weights."""

    def compute_model_leverage(self, columns: _Columns, threads: int, /) -> Floats:
        """The leverage (m,) in the model alone of a row of mean weight."""

    def get_working_rows(self, threads: int, /) -> tuple[Floats, Floats]:
        """The residuals (u,) and weights (u,) of the last least-squares step, on the link scale."""

    def compute_influence(self, threads: int, /) -> tuple[Floats, Floats]:
        """H_ii (u,), and each residual's variance over its error's: w_i Σ_j (I - H)²_ij / w_j."""

    def compute_covariance_root(self, threads: int, /) -> Floats:
        """R (p, p), with R @ R.T the covariance of `params`; NaN rows for aliased terms."""

    def compute_hat_rows(self, columns: _Columns | None, threads: int, /) -> Floats:
        """Dense rows (m, u) of H, with fixed robust weights, at `columns` or the used rows."""

    def get_smoother_parameters(self) -> dict[str, list[float]]:
        """A Gaussian process's hyperparameters, as in `Spec.smoother_params`; NaN where unused."""

    def profile(
        self, criterion: str, bandwidths: Floats, mixings: Floats, threads: int, /
    ) -> Floats:
        """The whole fit's criterion (b, l) for bandwidths (b, d) and mixings (l,), with the fit's
        other settings and robust weights fixed. With a span the bandwidths are ignored."""
