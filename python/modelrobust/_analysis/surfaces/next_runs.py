"""The next runs of an experiment, chosen one after another."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product
from math import prod
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from modelrobust._analysis.surfaces import criteria, search
from modelrobust._analysis.surfaces.objective import check_goal
from modelrobust._analysis.surfaces.posterior import Marginals, SurfacePosterior
from modelrobust._analysis.surfaces.region import FeasibleRegion
from modelrobust._analysis.surfaces.sites import Sites
from modelrobust._inference.mean_variance import MeanVarianceFit, get_mean_variance_fit
from modelrobust._inference.sample import select_spread_indices
from modelrobust._results.family import Family
from modelrobust._types import Floats


@dataclass(frozen=True)
class NextRunOptions:
    candidate_count: int = 1200  # over all combinations of levels
    local_count: int = 400  # more, around the best of them, for a goal
    reference_count: int = 250  # points over which the variance is averaged
    shortlist_size: int = 80  # candidates that may turn out to be the optimum
    max_level_combinations: int = 32  # of the factors; more are sampled
    tolerance: float = 1e-3  # of SLSQP, on the logarithm of the criterion
    max_run_count: int = 1000


OPTIONS = NextRunOptions()


def suggest_runs(
    fit: Any,
    run_count: int,
    goal: str | float | None = None,
    *,
    bounds: Any = None,
    fixed: Mapping[Any, Any] | None = None,
    constraints: Any = None,
) -> pd.DataFrame:
    """Choose the settings of the next runs, anywhere in the feasible region.

    The choice allows for a smooth that the runs so far could not show, whatever the estimator.

    Parameters
    ----------
    fit : fitted estimator
    run_count : int
        The number of runs. Each is chosen as if the earlier ones had been made.
    goal : {"max", "min"} or float, optional
        Choose by expected improvement towards this goal or target. For "max" and "min" the runs
        alternate between improving on the best run and improving the predicted optimum. By default,
        the runs reduce the mean prediction variance over the region most.
    bounds : mapping of name to (lower, upper), optional
        The default is each variable's range in the data. Linear equalities that all the rows
        satisfy, such as a mixture's, are kept.
    fixed : mapping of name to value, optional
        Variables that do not vary. The levels of other factors and booleans are chosen too.
    constraints : str or sequence of str, optional
        As in `optimize`.

    Returns
    -------
    DataFrame
        A row per run, the most useful first, and a column per variable.
    """
    is_integer = isinstance(run_count, Integral) and not isinstance(run_count, bool)
    if not (is_integer and 0 < run_count <= OPTIONS.max_run_count):
        raise ValueError(
            f"run_count must be an integer from 1 to {OPTIONS.max_run_count}, not {run_count!r}."
        )
    goal, fit = None if goal is None else check_goal(goal), get_mean_variance_fit(fit)
    region = FeasibleRegion([fit], bounds, fixed, constraints, requires_support=False)
    selector = RunSelector(fit, _split_by_levels(region, fixed), goal)
    return region.space.decode_table(_concatenate([selector.add_run() for _ in range(run_count)]))


def _split_by_levels(region: FeasibleRegion, fixed: Any) -> list[FeasibleRegion]:
    """A region for each combination of the levels of the factors and booleans not in `fixed`."""
    space, given = region.space, region.space.encode_fixed(fixed)
    levels = {
        name: np.unique(space.get_training_values(name))
        for name, variable in space.variables.items()
        if name not in given
        and not variable.is_random
        and (variable.is_factor or variable.source_type == "boolean")
    }
    if not set(region.names) - set(levels):
        raise ValueError("No continuous variable is left to vary: remove one from fixed.")
    combinations: Any = product(*levels.values())
    if prod(map(len, levels.values())) > (count := OPTIONS.max_level_combinations):
        rng, count = np.random.default_rng(0), max(count, *map(len, levels.values()))
        shuffled = (rng.permutation(np.resize(each, count)) for each in levels.values())
        combinations = zip(*shuffled, strict=True)
    return [region.fix_values(dict(zip(levels, each, strict=True))) for each in combinations]


def _concatenate(parts: list[dict[str, Floats]]) -> dict[str, Floats]:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


class Criterion(NamedTuple):
    function: criteria.Function
    reference: Marginals
    covariances: Floats  # of the candidates with the reference, before any run is chosen


class RunSelector:
    """Greedy selection. A chosen run lowers the variances, and is expected to equal the mean."""

    def __init__(
        self, fit: MeanVarianceFit, regions: list[FeasibleRegion], goal: str | float | None
    ) -> None:
        sites = Sites(fit)
        self.fit, self.regions, self.goal = fit, regions, sites.convert_goal(goal)
        self.posterior = SurfacePosterior(sites)
        self._runs: list[dict[str, Floats]] = []
        self._pending: Marginals | None = None
        self._whitening = np.empty(0)  # (s, runs, runs): the inverse Cholesky factor of the runs

        count = OPTIONS.candidate_count // len(regions)
        pools = [self._select_feasible(region, region.candidates, count) for region in regions]
        regions[0].require_feasible(np.concatenate(pools)[:, 0])
        if goal is not None:
            pools = self._add_local_candidates(pools)
        self._points = np.concatenate(pools)
        self._region_indices = np.repeat(np.arange(len(pools)), list(map(len, pools)))
        self._candidates = self.posterior.evaluate(values := self._get_values(pools))
        self._noise = self._compute_noise(values)

        # The runs take turns with the criteria.
        self._criteria: list[Criterion] = []
        if goal is None:
            count = max(OPTIONS.reference_count // len(regions), 1)
            points = [self._select_feasible(x, x.interior_points, count) for x in regions]
            values = self._get_values(points if any(map(len, points)) else pools)
            reference = self.posterior.evaluate(values)
            self._criteria.append(self._bind(criteria.compute_variance_reduction, reference))
            return
        rows = [self._select_feasible(x, x.row_points, OPTIONS.local_count) for x in regions]
        self._set_incumbent(self._get_values(rows if any(map(len, rows)) else pools))
        if isinstance(goal, str):
            function = partial(criteria.compute_knowledge_gradient, goal)
            self._criteria.append(self._bind(function, self._select_shortlist(goal)))

    def add_run(self) -> dict[str, Floats]:
        """Choose the next run, and return its encoded values."""
        function, reference, covariances = self._criteria[len(self._runs) % len(self._criteria)]
        score = partial(self._score, function, reference, self._compute_loadings(reference))
        scores = score(self._candidates, self._noise, covariances)
        index = int(scores.argmax())
        region, point = self.regions[self._region_indices[index]], self._points[index]

        def compute_cost(points: Floats) -> Floats:
            marginals = self.posterior.evaluate(values := region.get_values(points))
            covariances = self.posterior.compute_covariances(marginals, reference)
            return -np.log(score(marginals, self._compute_noise(values), covariances) + 1e-300)

        refined = search.refine_minimum(compute_cost, region, point, tolerance=OPTIONS.tolerance)
        costs = compute_cost(np.array([refined, point]))
        is_better = region.contains(refined[None])[0] and costs[0] < costs[1]
        self._runs.append(region.get_values((refined if is_better else point)[None]))

        values = _concatenate(self._runs)
        self._pending = self.posterior.evaluate(values)
        covariances = self.posterior.compute_covariances(self._pending, self._pending)
        covariances += self._compute_noise(values)[:, None] * np.eye(len(self._runs))
        self._whitening = np.linalg.inv(np.linalg.cholesky(covariances))
        if self.goal is not None:
            self._set_incumbent(_concatenate([self._incumbent, self._runs[-1]]))
        return self._runs[-1]

    def _bind(self, function: criteria.Function, reference: Marginals) -> Criterion:
        covariances = self.posterior.compute_covariances(self._candidates, reference)
        return Criterion(function, reference, covariances)

    def _select_shortlist(self, goal: str) -> Marginals:
        """The best candidate, then others, drawn in proportion to their expected improvement."""
        candidates = self._candidates
        best = int(self._compute_utility(candidates.means.mean(axis=0)).argmax())
        incumbent = candidates.select_points(np.array([best]))
        function, _, covariances = self._bind(
            partial(criteria.compute_improvement, goal), incumbent
        )
        loadings = self._compute_loadings(incumbent)
        scores = self._score(function, incumbent, loadings, candidates, self._noise, covariances)
        keys = np.log(scores + 1e-300) + np.random.default_rng(0).gumbel(size=len(scores))
        keys[best] = np.inf
        return candidates.select_points(np.argsort(-keys)[: OPTIONS.shortlist_size])

    def _select_feasible(self, region: FeasibleRegion, points: Floats, count: int) -> Floats:
        points = points[region.contains(points)]
        points = points[select_spread_indices(len(points), count)]
        return np.asarray(points[np.isfinite(self.fit.predict(region.get_values(points)))])

    def _get_values(self, pools: list[Floats]) -> dict[str, Floats]:
        return _concatenate([x.get_values(y) for x, y in zip(self.regions, pools, strict=True)])

    def _set_incumbent(self, runs: dict[str, Floats]) -> None:
        """Make the best of these runs the reference for improvement."""
        index = self._compute_utility(self.posterior.evaluate(runs).means.mean(axis=0)).argmax()
        self._incumbent = {name: x[[index]] for name, x in runs.items()}
        function = partial(criteria.compute_improvement, self.goal)
        self._criteria[:1] = [self._bind(function, self.posterior.evaluate(self._incumbent))]

    def _add_local_candidates(self, pools: list[Floats]) -> list[Floats]:
        """Add points around the best training rows and candidates, where improvement is likely."""
        rng, count = np.random.default_rng(0), max(OPTIONS.local_count // len(pools), 1)
        result = []
        for region, pool in zip(self.regions, pools, strict=True):
            points = np.vstack([pool, self._select_feasible(region, region.row_points, len(pool))])
            means = self.posterior.evaluate(region.get_values(points)).means.mean(axis=0)
            best = points[np.argsort(-self._compute_utility(means))[:5]]
            shape = count * bool(len(best)), points.shape[1]
            steps = rng.normal(size=shape) * np.geomspace(0.005, 0.25, shape[0])[:, None]
            local = region.project(np.resize(best, shape) + steps)
            result.append(np.vstack([pool, best, self._select_feasible(region, local, count)]))
        return result

    def _compute_noise(self, values: dict[str, Floats]) -> Floats:
        """A new run's error variance, (s, m)."""
        ratios = np.ones(len(next(iter(values.values()))))
        if self.fit.spread:
            inference = self.fit.inference
            unit = inference.scale**2 / inference.sample.weight_unit
            ratios = self.fit.std(values) ** 2 / unit if unit > 0 else ratios
        elif (family := self.posterior.sites.family) in (Family.BINOMIAL, Family.POISSON):
            typical = family.compute_slopes(self.fit.inference.sample.fitted_values).mean()
            ratios = typical / family.compute_slopes(self.fit.predict(values))
        return np.outer(self.posterior.noise_variances, ratios)

    def _compute_utility(self, means: Floats) -> Floats:
        return criteria.compute_utility(self.goal, means)

    def _compute_loadings(self, marginals: Marginals) -> Floats:
        """B (s, runs, m): the chosen runs lower the covariance by B'B."""
        if self._pending is None:
            return np.empty((len(marginals.means), 0, len(marginals.coordinates)))
        covariances = self.posterior.compute_covariances(self._pending, marginals)
        whitened: Floats = self._whitening @ covariances
        return whitened

    def _score(
        self,
        function: criteria.Function,
        reference: Marginals,
        reference_loadings: Floats,
        marginals: Marginals,
        noise: Floats,
        covariances: Floats,
    ) -> Floats:
        """A criterion at the points of `marginals`, given the runs that were chosen."""
        loadings = self._compute_loadings(marginals)
        moments = criteria.Moments(
            marginals.means,
            np.maximum(marginals.variances - np.square(loadings).sum(axis=1), 1e-9 * noise),
            noise,
            reference.means,
            reference.variances - np.square(reference_loadings).sum(axis=1),
            covariances - loadings.mT @ reference_loadings,
        )
        return function(moments)
