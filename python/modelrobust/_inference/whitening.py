"""Inner products in the inverse of a fit's error covariance, at a cost linear in the rows."""

from collections.abc import Callable

import numpy as np
lazy from scipy.sparse import csr_array, eye_array, hstack
lazy from scipy.sparse.linalg import splu

from modelrobust import _core
from modelrobust._inference.intervals import Inference
from modelrobust._inference.sample import find_replicate_groups
from modelrobust._types import Floats, Integers

BLOCK_VALUES = 2**17  # a block of this many numbers stays in the cache
MIN_BLOCK_ROWS = 2048

# From a selection of the used rows to the vectors' values there, one vector in each row.
type VectorBuilder = Callable[[slice | Integers], Floats]


def compute_gram_matrix(
    inference: Inference, phi: float, build_vectors: VectorBuilder, size: int
) -> Floats:
    """B V⁻¹ B' for the `size` vectors B, with V the errors' covariance over their variance.

    V has the user's weights, the autocorrelation `phi`, and the fit's random effects.
    """
    sample = inference.sample
    own = np.sqrt(sample.working_weights)
    if is_lagged := phi != 0:
        previous, correlations = _core.link_series(sample.fitted.spec, sample.columns, phi)
        innovation_std = np.sqrt(1 - correlations**2)
        own, lagged = own / innovation_std, correlations * own[previous] / innovation_std
    if has_levels := bool(sample.fitted.spec.random_effects):
        indicators = _build_level_matrix(inference)
        levels = indicators * own[:, None]
        levels = csr_array(levels - indicators[previous] * lagged[:, None] if is_lagged else levels)
        level_sums = np.zeros((levels.shape[1], size))

    products = np.zeros((size, size))
    step = max(BLOCK_VALUES // size, MIN_BLOCK_ROWS)
    for start in range(0, sample.count, step):
        part = slice(start, start + step)
        block = build_vectors(part)
        block *= own[part]
        if is_lagged:
            block -= lagged[part] * build_vectors(previous[part])
        products += block @ block.T
        if has_levels:
            present = np.unique(levels[part].indices)
            level_sums[present] += levels[part][:, present].T @ block.T
    if has_levels:  # Woodbury's identity
        equations = (levels.T @ levels + eye_array(len(level_sums))).tocsc()
        products -= level_sums.T @ splu(equations, "MMD_AT_PLUS_A", 0).solve(level_sums)
    return products


def _build_level_matrix(inference: Inference) -> csr_array:
    """The levels' indicators, each times its effect's standard deviation over the error's."""
    sample, fitted = inference.sample, inference.fitted
    ratios = np.sqrt(fitted.state.variance_components[0]) / max(inference.scale, sample.resolution)
    blocks = []
    for effect, ratio in zip(fitted.spec.random_effects, ratios, strict=True):
        codes = find_replicate_groups([sample.columns[k] for k in effect])
        blocks.append(csr_array((np.full(sample.count, ratio), (np.arange(sample.count), codes))))
    return hstack(blocks, format="csr")
