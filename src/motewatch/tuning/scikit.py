"""The optimisers as a scikit-learn search estimator."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.model_selection._search import BaseSearchCV
from sklearn.utils import check_random_state, get_tags

from motewatch.core.errors import MotewatchError, check_count
from motewatch.tuning.optimizers import Optimizer, Run, parse_optimizer
from motewatch.tuning.search import MAX_BUDGET
from motewatch.tuning.space import Choice, Dimension, Real, Space


@dataclass(frozen=True)
class _Quantiles:
    """A SciPy distribution as a dimension."""

    distribution: Any

    def value(self, share: float) -> Any:
        value = float(self.distribution.ppf(min(max(share, 1e-6), 1 - 1e-6)))
        return round(value) if hasattr(self.distribution, "pmf") else value

    def share(self, value: Any) -> float:
        return float(self.distribution.cdf(value))


class SearchCV(BaseSearchCV):  # type: ignore[misc]
    """Like `RandomizedSearchCV`, but an optimiser chooses the `n_iter` proposals, and none is fitted twice.

    Each value of `param_distributions` is a list, a SciPy distribution, or a `Real`, `Integer` or `Choice`.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BaseSearchCV._parameter_constraints,
        "param_distributions": [Mapping],
        "optimizer": "no_validation",
        "n_iter": "no_validation",
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        estimator: Any,
        param_distributions: Mapping[str, Any],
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
        space = Space({name: _dimension(values) for name, values in self.param_distributions.items()})
        seed = int(check_random_state(self.random_state).randint(2**31))
        run = Run(parse_optimizer(self.optimizer), space, check_count("n_iter", self.n_iter, 1, MAX_BUDGET), seed)
        rows: dict[str, int] = {}
        while len(points := run.ask()):
            candidates = list(map(space.decode, points))
            fresh = {repr(parameters): parameters for parameters in candidates if repr(parameters) not in rows}
            if fresh:
                results = evaluate_candidates(list(fresh.values()))
                rows |= {key: row for row, key in enumerate(fresh, len(rows))}
            scores = results.get("mean_test_score", results.get(f"mean_test_{self.refit}"))
            if scores is None:
                raise MotewatchError("With several scorers, `refit` must name the one to optimise.")
            run.tell(-scores[[rows[repr(parameters)] for parameters in candidates]])


def _dimension(values: Any) -> Dimension:
    if isinstance(values, Real | Choice):
        return values
    return _Quantiles(values) if hasattr(values, "ppf") else Choice(list(values))
