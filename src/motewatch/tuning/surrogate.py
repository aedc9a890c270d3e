"""The Bayesian optimiser's choice of where to look next."""

import warnings

import numpy as np
from numpy.random import Generator as Random
from scipy.special import ndtr, ndtri
from scipy.stats import rankdata
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

from motewatch.core.arrays import Floats
from motewatch.core.workers import one_thread
from motewatch.tuning.space import Space

_CANDIDATES = 600
_SHORTLIST = 60
_MOST_POINTS = 200  # the best ones; a fit's cost grows with their cube
_MOST_SCALES = 6  # with more features than this, one length scale serves them all


def propose(space: Space, points: Floats, losses: Floats, count: int, random: Random) -> Floats:
    """Up to `count` untried points."""
    tried = {space.identity(point) for point in points}
    ranked = np.argsort(losses, kind="stable")[:_MOST_POINTS]
    # Ranks, so that one dreadful or failed candidate does not flatten the differences among the good ones.
    scores = ndtri((rankdata(losses[ranked]) - 0.5) / len(ranked))
    candidates = _candidates(points[ranked], random)
    with one_thread(), warnings.catch_warnings(action="ignore"):
        process = _fit(space.features(points[ranked]), scores)
        mean, spread = process.predict(space.features(candidates), return_std=True)
        shortlist, cheapness = [], []
        for index in np.argsort(-_improvement(mean, spread, scores.min()), kind="stable"):
            if (identity := space.identity(candidates[index])) not in tried:
                tried.add(identity)
                shortlist.append(index)
                cheapness.append(space.cost(space.decode(candidates[index])) ** -0.5)
                if len(shortlist) == _SHORTLIST:
                    break
        if not shortlist:
            return points[:0]
        mean, covariance = process.predict(space.features(candidates[shortlist]), return_cov=True)

    chosen: list[int] = []
    for _ in range(min(count, len(shortlist))):
        worth = _improvement(mean, np.sqrt(np.maximum(np.diag(covariance), 1e-12)), scores.min()) * cheapness
        worth[chosen] = -np.inf
        pick = int(worth.argmax())
        chosen.append(pick)
        # As if its result were already known, so that the batch spreads out.
        covariance = covariance - np.outer(covariance[pick], covariance[pick]) / (covariance[pick, pick] + 1e-9)
    batch: Floats = candidates[shortlist][chosen]
    return batch


def _fit(features: Floats, scores: Floats) -> GaussianProcessRegressor:
    scales = np.ones(features.shape[1]) if features.shape[1] <= _MOST_SCALES else 1.0
    kernel = ConstantKernel(1, (0.1, 10)) * Matern(scales, (0.1, 10), nu=2.5) + WhiteKernel(0.02, (1e-3, 0.3))
    return GaussianProcessRegressor(kernel).fit(features, scores)


def _candidates(ranked: Floats, random: Random) -> Floats:
    """Random points, and steps of all sizes along some of the axes from the best points."""
    shape = (_CANDIDATES, ranked.shape[1])
    origins = ranked[np.minimum(random.geometric(0.25, _CANDIDATES) - 1, len(ranked) - 1)]
    steps = (
        random.normal(size=shape) * 10 ** random.uniform(-1.5, -0.3, (_CANDIDATES, 1)) * (random.random(shape) < 0.6)
    )
    return np.vstack([np.clip(origins + steps, 0, 1), random.random(shape)])


def _improvement(mean: Floats, spread: Floats, best: float) -> Floats:
    z = (best - mean) / spread
    expected: Floats = spread * (z * ndtr(z) + np.exp(-z * z / 2) / np.sqrt(2 * np.pi))
    return expected
