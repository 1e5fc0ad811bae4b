"""The decomposition that the summary and the plot report, for mixtures and random effects too."""

import weakref
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from modelrobust._analysis.effects.decomposition import Decomposition, get_decomposition
from modelrobust._analysis.equalities import find_mixture_names
from modelrobust._data.variable import NEW_LEVEL
from modelrobust._inference.mean_variance import MeanVarianceFit
from modelrobust._inference.sample import Sample
from modelrobust._results.fit_result import FitResult
from modelrobust._types import Floats, Integers


class ConstrainedDecomposition(Decomposition):
    """The population mean, without random effects, at points that keep a mixture's sum.

    A part's term is its response trace through the centroid, in Piepel's direction: the other
    parts share the rest in proportion to the centroid's excess over their minima.
    """

    def __init__(self, fitted: FitResult, part_names: Sequence[str]) -> None:
        self.part_indices = tuple(map(fitted.design.names.index, part_names))
        self.random_indices = tuple(
            index for index, each in enumerate(fitted.design.variables) if each.is_random
        )
        parts = [Sample(fitted).columns[index] for index in self.part_indices]
        self._centroid = np.array([column.mean() for column in parts])
        self._excess = self._centroid - [column.min() for column in parts]
        super().__init__(fitted)

    @cached_property
    def variances(self) -> Floats:
        """The traces of a mixture overlap, so their remainder measures no interaction."""
        variances = super().variances
        return np.append(variances[:-1], 0.0) if self.part_indices else variances

    def predict_rows(self, rows: Floats) -> Floats:
        rows = rows.copy()
        rows[self.random_indices, :] = NEW_LEVEL
        return super().predict_rows(rows)

    def substitute_values(self, points: Floats, indices: Integers, values: Floats) -> None:
        for index, centre, excess in zip(
            self.part_indices, self._centroid, self._excess, strict=True
        ):
            (rows,) = np.nonzero(indices == index)
            steps = (centre - values[rows]) / (self._excess.sum() - excess)
            blends = self._centroid[:, None] + np.outer(self._excess, steps)
            points[np.ix_(self.part_indices, rows)] = blends
        super().substitute_values(points, indices, values)

    def _select_anchor(self) -> Floats:
        return self._centre_parts(super()._select_anchor())

    def _select_background(self) -> Floats:
        return self._centre_parts(super()._select_background())

    def _centre_parts(self, rows: Floats) -> Floats:
        rows[self.part_indices, :] = self._centroid[:, None]
        return rows


def get_reported_decomposition(fit: MeanVarianceFit) -> Decomposition:
    """That of `predict_terms`, unless the mean has a mixture or random effects. It is cached."""
    fitted, key = fit.mean, "reported_decomposition"
    if key not in vars(fitted):
        parts = find_mixture_names(fit)
        parts = parts if set(parts) <= set(fitted.design.names) else []
        if parts or any(each.is_random for each in fitted.design.variables):
            vars(fitted)[key] = ConstrainedDecomposition(weakref.proxy(fitted), parts)
        else:
            vars(fitted)[key] = get_decomposition(fitted)
    decomposition: Decomposition = vars(fitted)[key]
    return decomposition
