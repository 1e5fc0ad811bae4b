"""The estimators as dense NumPy, written from their formulas. Slow, and independent of the core.

There is no guard for ill-posed local fits and no clamping away from the data: `is_well_posed`
tells where the core must agree.
"""

from dataclasses import dataclass
from itertools import combinations, combinations_with_replacement

import numpy as np

KERNELS = {  # of the distance in bandwidths
    "gaussian": lambda t: np.exp(-(t**2)),
    "uniform": lambda t: 1.0 * (t <= 1),
    "epanechnikov": lambda t: np.maximum(1 - t**2, 0),
    "quartic": lambda t: np.maximum(1 - t**2, 0) ** 2,
    "tricube": lambda t: np.maximum(1 - t**3, 0) ** 3,
}

ROBUST_WEIGHTS = {  # of the residual in scales
    "huber": lambda t, c=1.345: c / np.maximum(np.abs(t), c),
    "bisquare": lambda t, c=4.685: np.maximum(1 - (t / c) ** 2, 0) ** 2,
}


def make_model_matrix(X, model):
    """Intercept, linear terms, products, squares."""
    terms = [np.ones(len(X)), *X.T]
    if model in ("interaction", "quadratic"):
        terms += [a * b for a, b in combinations(X.T, 2)]
    if model == "quadratic":
        terms += list(X.T**2)
    return np.column_stack(terms)


def compute_wls_operator(P, w):
    """The matrix that takes y to its weighted least-squares coefficients."""
    return np.linalg.pinv(P * np.sqrt(w)[:, None]) * np.sqrt(w)


def compute_m_weights(P, y, w, loss, scale_rule="adjusted", constant=None):
    """The robust weights of M-regression, by IRLS from least squares."""
    weight_function = ROBUST_WEIGHTS[loss]
    rho = np.ones(len(y))
    for _ in range(5000):
        residuals = np.sqrt(w) * (y - P @ (compute_wls_operator(P, w * rho) @ y))
        absolute_residuals = np.sort(np.abs(residuals))[
            P.shape[1] - 1 if scale_rule == "adjusted" else 0 :
        ]
        scaled = residuals / (np.median(absolute_residuals) / 0.6745)
        previous, rho = (
            rho,
            weight_function(scaled) if constant is None else weight_function(scaled, constant),
        )
        if np.max(np.abs(rho - previous)) < 1e-12:
            return rho
    raise RuntimeError("the reference IRLS did not converge")


@dataclass
class Smoother:
    """A local polynomial on the rows X, each column scaled to [0, 1]."""

    X: np.ndarray
    bandwidth: object = None
    span: float | None = None
    kernel: str = "gaussian"
    degree: int = 1

    def offsets(self, target):
        """Every row less the target, in bandwidths."""
        offsets = (self.X - target) / np.ptp(self.X, axis=0)
        if self.span is None:
            return offsets / np.asarray(self.bandwidth)
        neighbours = int(self.span * len(self.X) + 1e-5)
        return offsets / np.sort(np.linalg.norm(offsets, axis=1))[neighbours - 1]

    def kernel_weights(self, target):
        # Rounded, so that the row that sets a span's radius is at 1 exactly.
        return KERNELS[self.kernel](np.linalg.norm(self.offsets(target), axis=1).round(14))

    def local_terms(self, target):
        columns = self.offsets(target).T
        products = (
            np.prod(factors, axis=0)
            for power in range(1, self.degree + 1)
            for factors in combinations_with_replacement(columns, power)
        )
        return np.column_stack([np.ones(len(self.X)), *products])

    def row(self, target, w):
        return compute_wls_operator(self.local_terms(target), self.kernel_weights(target) * w)[0]

    def rows(self, targets, w, passes=1):
        """L Σ_{j < passes} (I - L)^j at the targets."""
        at_targets = np.array([self.row(target, w) for target in targets])
        if passes == 1:
            return at_targets
        residual_operator = np.eye(len(w)) - self.rows(self.X, w)
        return at_targets @ sum(np.linalg.matrix_power(residual_operator, j) for j in range(passes))

    def is_well_posed(self, target, w):
        """The local condition number is below 1e6 and the row of L has norm at most 3."""
        terms = self.local_terms(target)
        moments = terms.T * (self.kernel_weights(target) * w) @ terms
        return np.linalg.cond(moments) < 1e6 and np.linalg.norm(self.row(target, w)) <= 3


def compute_error_scale(errors, skipped=0):
    """The median scale, refined by a root mean square that is consistent for normal errors."""
    median_scale = np.median(np.sort(errors)[skipped:]) / 0.6745
    weights = (2 / np.maximum(errors / median_scale, 2)) ** 4
    return np.sqrt(weights @ errors**2 / (0.9 * (weights.sum() - skipped)))


def compute_leverage_odds(smoother, w, rho, passes, mixing):
    """The odds of each row's leverage, from a local fit in which that row has its full weight."""
    leverages = np.array(
        [
            smoother.row(target, w * np.where(np.arange(len(w)) == i, 1, rho))[i]
            for i, target in enumerate(smoother.X)
        ]
    )
    odds = passes**0.45 * leverages / (1 - leverages)
    return mixing * odds / (1 + (1 - mixing) * rho * odds)


def compute_smooth_weights(smoother, target, residuals, w, loss, term_count, passes, mixing):
    """The smooth's robust weights by plain iteration, for data without patches of large errors.

    `target` is the smoothed vector, and `residuals` are the model's, or y less its median.
    """

    def compute_weights(t):
        fade = 1 - np.clip((t - 4) / 4, 0, 1) ** 2
        return (ROBUST_WEIGHTS[loss](t / 1.5) * fade) ** 2

    errors = np.sqrt(w) * np.abs(residuals)
    scale, is_scale_fixed = compute_error_scale(errors, max(term_count - 1, 0)), False
    rho = compute_weights(1.15 * errors / scale)
    for _ in range(500):
        smooth = smoother.rows(smoother.X, w * rho, passes) @ target
        odds = compute_leverage_odds(smoother, w, rho, passes, mixing)
        fit_residuals = (1 - mixing) * residuals + mixing * (target - smooth)
        errors = np.sqrt(w) * np.abs(fit_residuals) * (1 + rho * odds) / np.sqrt(1 + odds)
        if not is_scale_fixed:
            previous_scale, scale = scale, compute_error_scale(errors)
            is_scale_fixed = abs(scale / previous_scale - 1) < 0.05
        previous, rho = rho, compute_weights(errors / scale)
        if np.max(np.abs(rho - previous)) < 1e-7:
            return rho
    raise RuntimeError("the reference iteration did not converge")


@dataclass
class Estimator:
    """A model, a smoother, or both, with the weights of each stage fixed."""

    X: np.ndarray
    model: str | None = None
    model_weights: np.ndarray | None = None
    smoother: Smoother | None = None
    smooth_weights: np.ndarray | None = None
    mixing: float = 1.0
    passes: int = 1
    hatlink: bool = False

    def coefficients(self, y):
        return compute_wls_operator(make_model_matrix(self.X, self.model), self.model_weights) @ y

    def model_rows(self, targets):
        return make_model_matrix(targets, self.model) @ self.coefficients(np.eye(len(self.X)))

    def hat(self, targets):
        """The rows that take y to the predictions at the targets."""
        if self.smoother is None:
            return self.model_rows(targets)
        smooth = self.smoother.rows(targets, self.smooth_weights, self.passes)
        if self.model is None:
            return smooth
        if self.hatlink:
            return (1 - self.mixing) * self.model_rows(targets) + self.mixing * smooth
        to_residuals = np.eye(len(self.X)) - self.model_rows(self.X)
        return self.model_rows(targets) + self.mixing * smooth @ to_residuals


def compute_criteria(X, y, w, **settings):
    """The five criteria under the squared loss. PRESS refits both stages without each row."""

    def hat(targets, weights):
        return Estimator(X, model_weights=weights, smooth_weights=weights, **settings).hat(targets)

    n, w = len(y), w / w.mean()
    left_out = np.array([hat(X[[i]], w * (np.arange(n) != i))[0] @ y for i in range(n)])
    H = hat(X, w)
    press, sse, trace = w @ (y - left_out) ** 2, w @ (y - H @ y) ** 2, np.trace(H)
    sst = w @ (y - np.average(y, weights=w)) ** 2
    return {
        "press": press,
        "press*": press / (n - trace),
        "press**": press / (n - trace + (n - 1) * (sst - sse) / sst),
        "gcv": n * sse / (n - trace) ** 2,
        "aicc": np.log(sse / n) + 1 + 2 * (trace + 1) / (n - trace - 2),
    }


def make_data(d, n, seed=0, outliers=False):
    """Rows in unequal units, a response that no quadratic fits, and weights."""
    rng = np.random.default_rng([seed, d, n])
    U = rng.random((n, d))
    noise = 0.3 * rng.normal(size=n)
    if outliers:
        noise[rng.choice(n, n // 12, replace=False)] *= 8
    y = U.sum(axis=1) + np.sin(6 * U[:, :2].prod(axis=1)) + noise
    return U * np.arange(1, d + 1) - 0.7, y, rng.uniform(0.5, 2, n)
