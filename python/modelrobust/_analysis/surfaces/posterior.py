"""What a fit's runs leave unknown about its surface, including a smooth that they cannot show.

The surface is the model, with a flat prior, plus a second-order polynomial and a Matérn 5/2
process. Their amplitudes and length scales are sampled from their posterior, not selected: few runs
cannot exclude a smooth, although they give no evidence for one. Each sample corrects the fitted
surface by kriging its residuals.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
lazy from scipy.linalg import solve_triangular

from modelrobust._analysis.surfaces.sites import Sites
from modelrobust._inference.mean_variance import Values
from modelrobust._types import Floats, Integers


@dataclass(frozen=True)
class PosteriorOptions:
    """Priors are log-normal: a median, and the standard deviation of the logarithm."""

    sample_count: int = 10  # Metropolis chains, each of which gives one sample
    initial_count: int = 100  # prior draws, from which the chains start
    step_count: int = 40
    step_sizes: tuple[float, ...] = (0.1, 0.3, 0.6)  # in logarithms; each step draws one
    length_prior: tuple[float, float] = (0.4, 0.6)  # of the geometric mean, in ranges times √d
    anisotropy_std: float = 0.5  # of each log length scale about that mean
    smooth_prior: tuple[float, float] = (0.5, 1.5)  # in standard deviations of the response
    polynomial_prior: tuple[float, float] = (0.5, 2.0)  # the same
    noise_prior: tuple[float, float] = (0.05, 2.5)  # the same
    max_amplitude: float = 1e4  # in standard deviations of the errors; keeps Cholesky stable


OPTIONS = PosteriorOptions()


class Marginals(NamedTuple):
    """The posterior at m points, for each of s samples."""

    coordinates: Floats  # (m, d)
    means: Floats  # (s, m)
    variances: Floats  # (s, m)
    explained: Floats  # (s, n, m): the prior covariance loses explained' explained
    model_errors: Floats  # (s, p, m): and gains model_errors' model_errors

    def select_points(self, indices: Integers) -> Marginals:
        return Marginals(self.coordinates[indices], *(each[..., indices] for each in self[1:]))


class SurfacePosterior:
    """An equally weighted mixture of Gaussian processes, on the link scale.

    `cubic_ratio` adds the terms x_k³ and x_k‖x‖², of that size relative to the surface's curvature,
    whatever the likelihood says: three-level and spherical designs confound them with x_k.
    """

    def __init__(self, sites: Sites, cubic_ratio: float = 0.0) -> None:
        self.fit, self.sites = sites.fit, sites
        self._cubic_variances = np.zeros((1, 1, 1))
        self._parameters = self._sample_parameters()
        self.noise_variances = self._estimate_noise(self._whiten(self._parameters)[1])[0]
        variances = (cubic_ratio * self.sites.compute_curvature()) ** 2 / self.noise_variances
        self._cubic_variances = variances.clip(max=OPTIONS.max_amplitude**2)[:, None, None]
        factors, whitened = self._whiten(self._parameters)
        self._inverse_factors = np.linalg.inv(factors)
        self._basis, triangles = np.linalg.qr(whitened[:, :, :-2])
        self._inverse_triangles = np.linalg.inv(triangles).mT
        self._residuals = whitened[:, :, -2:-1].mT

    def evaluate(self, values: Values) -> Marginals:
        coordinates, basis = self.sites.compute_features(values)
        prior = self._compute_kernel(self._parameters, self.sites.coordinates, coordinates)
        explained = self._inverse_factors @ prior
        model_errors = self._inverse_triangles @ basis.T - self._basis.mT @ explained
        correction = self._residuals @ explained + (self._residuals @ self._basis) @ model_errors
        smooth, polynomial = np.exp(2 * self._parameters[:, :2, None]).swapaxes(0, 1)
        variances = smooth + polynomial * _expand_polynomial(np.mean(coordinates**2, axis=1))
        variances += self._cubic_variances[:, 0] * np.square(self._expand_cubic(coordinates)).sum(1)
        variances += np.square(model_errors).sum(axis=1) - np.square(explained).sum(axis=1)
        return Marginals(
            coordinates,
            self.sites.predict(values) + correction[:, 0],
            self.noise_variances[:, None] * variances.clip(0),
            explained,
            model_errors,
        )

    def compute_covariances(self, a: Marginals, b: Marginals) -> Floats:
        """(s, points of `a`, points of `b`)."""
        covariances = self._compute_kernel(self._parameters, a.coordinates, b.coordinates)
        covariances += a.model_errors.mT @ b.model_errors - a.explained.mT @ b.explained
        return np.asarray(self.noise_variances[:, None, None] * covariances)

    def _whiten(self, parameters: Floats) -> tuple[Floats, Floats]:
        """L with L L' the sites' covariance, and L⁻¹ times their basis, residuals and means."""
        sites = self.sites
        covariances = self._compute_kernel(parameters, sites.coordinates, sites.coordinates)
        factors = np.linalg.cholesky(covariances + sites.error_covariance)
        columns = np.column_stack([sites.basis, sites.residuals, sites.means])
        return factors, solve_triangular(factors, columns, lower=True, check_finite=False)

    def _estimate_noise(self, whitened: Floats) -> tuple[Floats, Floats]:
        """The REML estimate of the error variance, and half the log determinant of the basis."""
        triangles = np.linalg.qr(np.delete(whitened, -2, axis=2), mode="r")
        diagonals = np.abs(np.diagonal(triangles, axis1=1, axis2=2))
        rank = self.sites.basis.shape[1]
        sums = np.square(diagonals[:, rank:]).sum(axis=1) + self.sites.pure_error
        floor = (self.sites.response_std / OPTIONS.max_amplitude**1.5) ** 2
        return np.maximum(sums / self.sites.df, floor), np.log(diagonals[:, :rank]).sum(axis=1)

    def _compute_log_density(self, parameters: Floats) -> Floats:
        """`parameters` has the log amplitudes over the noise's, then the log length scales."""
        factors, whitened = self._whiten(parameters)
        variances, log_determinants = self._estimate_noise(whitened)
        log_determinants += np.log(np.diagonal(factors, axis1=1, axis2=2)).sum(axis=1)
        noise, lengths = np.log(np.sqrt(variances) / self.sites.response_std), parameters[:, 2:]
        common = lengths.mean(axis=1)
        penalties = np.var(lengths, axis=1) * lengths.shape[1] / OPTIONS.anisotropy_std**2
        for logarithms, (median, std) in (
            (noise, OPTIONS.noise_prior),
            (noise + parameters[:, 0], OPTIONS.smooth_prior),
            (noise + parameters[:, 1], OPTIONS.polynomial_prior),
            (common, OPTIONS.length_prior),
        ):
            penalties += ((logarithms - np.log(median)) / std) ** 2
        return np.asarray(-self.sites.df * noise - log_determinants - penalties / 2)

    def _sample_parameters(self) -> Floats:
        """Run seeded Metropolis chains from the most probable of some dispersed starts."""
        rng, count = np.random.default_rng(0), OPTIONS.initial_count
        dimension, limit = self.sites.coordinates.shape[1], np.log(OPTIONS.max_amplitude)
        median, std = OPTIONS.length_prior
        lengths = rng.normal(np.log(median), std, (count, 1))
        lengths = lengths + rng.normal(0, OPTIONS.anisotropy_std, (count, dimension))
        starts = np.hstack([rng.normal(2, 2.5, (count, 2)).clip(max=limit), lengths])
        densities = self._compute_log_density(starts)
        chosen = np.argsort(-densities - rng.gumbel(size=count))[: OPTIONS.sample_count]
        current, densities = starts[chosen], densities[chosen]
        for _ in range(OPTIONS.step_count):
            steps = rng.normal(size=current.shape)
            steps[:, :2] = 2 * steps[:, :2] + rng.normal(size=(len(steps), 1))
            steps[:, 2:] = (steps[:, 2:] + rng.normal(size=(len(steps), 1))) / 2
            trials = current + rng.choice(OPTIONS.step_sizes, (len(steps), 1)) * steps
            trials[:, :2] = trials[:, :2].clip(max=limit)
            trial_densities = self._compute_log_density(trials)
            accepted = trial_densities - densities > -rng.exponential(size=len(trials))
            current[accepted], densities[accepted] = trials[accepted], trial_densities[accepted]
        return current

    def _compute_kernel(self, parameters: Floats, a: Floats, b: Floats) -> Floats:
        """The prior covariance (s, len(a), len(b)) over the error variance."""
        dimension, products = a.shape[1], a @ b.T
        scales = np.exp(-parameters[:, None, 2:]) * np.sqrt(5 / (4 * dimension))  # ranges are 2
        u, v = a * scales, b * scales
        squares = u @ (-2 * v.mT)
        squares += np.square(u).sum(axis=2)[:, :, None]
        squares += np.square(v).sum(axis=2)[:, None]
        distances = np.sqrt(np.abs(squares))
        smooth, polynomial = np.exp(2 * parameters[:, :2, None, None]).swapaxes(0, 1)
        kernel = squares / 3
        kernel += distances + 1
        kernel *= np.exp(-distances) * smooth
        kernel += polynomial * _expand_polynomial(products / dimension)
        if self._cubic_variances.any():
            kernel += self._cubic_variances * (self._expand_cubic(a) @ self._expand_cubic(b).T)
        return np.asarray(kernel)

    def _expand_cubic(self, x: Floats) -> Floats:
        max_square = np.square(self.sites.coordinates).sum(axis=1).max() or 1.0
        return np.hstack([x * x * x, x * np.square(x).sum(axis=1, keepdims=True) / max_square])


def _expand_polynomial(products: Floats) -> Floats:
    """The covariance of random first- and second-order terms, from mean products of coordinates."""
    return products * (1 + 2 * products)
