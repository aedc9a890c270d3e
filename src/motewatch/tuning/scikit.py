"""The optimisers as a scikit-learn search estimator."""

import warnings
from bisect import bisect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Number
from typing import Any, ClassVar

import numpy as np
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection._search import BaseSearchCV
from sklearn.utils import check_random_state, get_tags

from motewatch.core.errors import MotewatchError, check_count
from motewatch.tuning.optimizers import Optimizer, Run, parse_optimizer
from motewatch.tuning.search import MAX_BUDGET
from motewatch.tuning.space import Branch, Choice, Dimension, Real, Space

_DRAWS = 1000  # stand for a distribution that can only be drawn from
_WHICH = ""  # the axis that picks one dict of a list; no estimator has a parameter of this name


@dataclass(frozen=True)
class _Quantiles:
    """A distribution of numbers as a dimension."""

    quantile: Callable[[float], Any]

    def value(self, share: float) -> Any:
        return self.quantile(share)

    def share(self, value: Any) -> float:
        return bisect(range(_DRAWS), value, key=lambda step: self.quantile(step / _DRAWS)) / _DRAWS


class _SameSplits:
    """A splitter's first answer, every time. Otherwise an unseeded one would give each batch other splits."""

    def __init__(self, splitter: Any) -> None:
        self._splitter, self._splits = splitter, list[Any]()

    def split(self, *data: Any, **metadata: Any) -> list[Any]:
        self._splits = self._splits or list(self._splitter.split(*data, **metadata))
        return self._splits


class SearchCV(BaseSearchCV):  # type: ignore[misc]
    """Like scikit-learn's `RandomizedSearchCV`, but an optimiser chooses each batch of candidates from earlier scores.

    All candidates are scored on the same splits, and none is fitted twice. Where every fit of a batch fails, the
    search warns and goes on, and `cv_results_` leaves that batch out.

    Args:
        estimator: The scikit-learn estimator to tune.
        param_distributions: A dict from each parameter's name to a list, a distribution with `rvs`, or a `Real`,
            `Integer` or `Choice`; or a list of such dicts, of which each candidate uses one.
        optimizer: pso, lyrebird, bayesian, grid or random, with any settings, as in "pso:particles=20".
        n_iter: How many candidates to propose, repeats included.
        scoring: How to score a candidate, as in scikit-learn. With several scorers, `refit` names the one to optimise.
        n_jobs: How many fits to run side by side.
        refit: Whether to fit the best candidate on all rows at the end.
        cv: The number of folds, a splitter, or the splits themselves.
        verbose: How much scikit-learn prints.
        pre_dispatch: How many fits are queued at once.
        random_state: The optimiser's seed.
        error_score: The score of a failed fit, or "raise".
        return_train_score: Whether `cv_results_` also has scores on the training rows.

    Example:
        >>> from sklearn.datasets import load_diabetes
        >>> from sklearn.linear_model import Ridge
        >>> space = {"alpha": motewatch.Real(1e-3, 100, log=True)}
        >>> search = motewatch.SearchCV(Ridge(), space, n_iter=8, random_state=0)
        >>> search.fit(*load_diabetes(return_X_y=True)).best_params_["alpha"] < 1
        True
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BaseSearchCV._parameter_constraints,
        "param_distributions": [Mapping, list],
        "optimizer": "no_validation",
        "n_iter": "no_validation",
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        estimator: Any,
        param_distributions: Mapping[str, Any] | Sequence[Mapping[str, Any]],
        *,
        optimizer: str | Optimizer = "pso",
        n_iter: int = 50,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: Any = "2*n_jobs",
        random_state: Any = None,
        error_score: Any = np.nan,
        return_train_score: bool = False,
    ) -> None:
        self.param_distributions, self.optimizer = param_distributions, optimizer
        self.n_iter, self.random_state = n_iter, random_state
        super().__init__(
            estimator,
            scoring=scoring,
            n_jobs=n_jobs,
            refit=refit,
            cv=cv,
            verbose=verbose,
            pre_dispatch=pre_dispatch,
            error_score=error_score,
            return_train_score=return_train_score,
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = get_tags(self.estimator).target_tags.multi_output
        return tags

    def _run_search(self, evaluate_candidates: Callable[..., Any]) -> None:
        random = check_random_state(self.random_state)
        seed, space = int(random.randint(2**31)), _space(self.param_distributions, random)
        run = Run(parse_optimizer(self.optimizer), space, check_count("n_iter", self.n_iter, 1, MAX_BUDGET), seed)
        splitter, failures, batches = _SameSplits(self._checked_cv_orig), [], 0
        losses: dict[tuple[Any, ...], float] = {}
        while len(points := run.ask()):
            identities = list(map(space.identity, points))
            if fresh := {key: point for key, point in zip(identities, points, strict=True) if key not in losses}:
                candidates = [
                    {name: value for name, value in space.decode(point).items() if name != _WHICH}
                    for point in fresh.values()
                ]
                batches += 1
                try:
                    results = evaluate_candidates(candidates, cv=splitter)
                except ValueError as error:  # scikit-learn takes a batch that fails for a search that fails
                    if self.error_score == "raise":
                        raise
                    failures.append(error)
                    losses |= dict.fromkeys(fresh, np.inf)
                else:
                    losses |= zip(fresh, -self._scores(results)[-len(fresh) :], strict=True)
            run.tell(np.array([losses[key] for key in identities]))
        if len(failures) == batches:
            raise failures[0]
        if failures:
            warnings.warn(f"{len(failures)} of {batches} batches failed: {failures[0]}", FitFailedWarning, stacklevel=2)

    def _scores(self, results: Mapping[str, Any]) -> Any:
        scores = results.get("mean_test_score", results.get(f"mean_test_{self.refit}"))
        if scores is None:
            raise MotewatchError("With several scorers, `refit` must name the one to optimise.", "refit")
        return scores


def _space(distributions: Any, random: np.random.RandomState) -> Space:
    listed = [distributions] if isinstance(distributions, Mapping) else distributions
    spaces = [{name: _dimension(values, random) for name, values in each.items()} for each in listed]
    if len(spaces) == 1 and spaces[0]:
        return Space(spaces[0])
    return Space({_WHICH: Branch({str(place): each for place, each in enumerate(spaces)})})


def _dimension(values: Any, random: np.random.RandomState) -> Dimension:
    if isinstance(values, Real | Choice):
        return values
    if not hasattr(values, "rvs"):
        return Choice(list(values))
    if hasattr(values, "pdf") and hasattr(values, "ppf"):
        return _Quantiles(lambda share: float(values.ppf(min(max(share, 1e-6), 1 - 1e-6))))
    draws = [values.rvs(random_state=random) for _ in range(_DRAWS)]
    if all(isinstance(draw, Number) for draw in draws):
        return _Quantiles(Choice(sorted(draws)).value)
    return Choice(draws[: _DRAWS // 10])
