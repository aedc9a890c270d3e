"""The few measurements that drove an alert."""

import numpy as np

from motewatch.core.arrays import Array, Floats, Ints
from motewatch.core.compiled import compiled
from motewatch.learning.oblivious import Forest
from motewatch.learning.predictor import Predictor

MOST = 3


class Evidence:
    """For CatBoost, each question on a report's way down a tree is credited with how far its answer moved the
    expected score of the attack against the honest class. For another family, a feature is credited with what the
    attack's probability loses when that feature alone is withheld."""

    def __init__(self, predictor: Predictor, honest: int) -> None:
        self._predictor = predictor
        self._forest = Forest.of(predictor.learner)
        if self._forest is not None:
            scores = np.zeros((*self._forest.weights.shape, predictor.classes))
            scores[:, :, predictor.known_classes] = self._forest.class_scores()
            self._gains = self._forest.steps(scores - scores[:, :, [honest]])[0]

    def strongest(self, features: Array, labels: Ints) -> Ints:
        """For each row, the columns that count most towards its label. One that has no value is no evidence."""
        if self._forest is not None:
            credit = _credit(features, labels, self._forest.columns, self._forest.borders, self._gains)
        else:
            credit = np.column_stack([-self._without(features, column, labels) for column in range(features.shape[1])])
        return np.argsort(np.where(np.isnan(features), np.inf, -credit), axis=1)[:, :MOST]

    def _without(self, features: Array, column: int, labels: Ints) -> Floats:
        withheld = features.copy()
        withheld[:, column] = np.nan
        return self._predictor.predict(withheld)[np.arange(len(labels)), labels]


@compiled
def _credit(features: Array, labels: Ints, columns: Ints, borders: Array, gains: Floats) -> Floats:
    credit = np.zeros(features.shape)
    for tree in range(len(columns)):
        for row in range(len(features)):
            node = 1
            for level in range(columns.shape[1]):
                column = columns[tree, level]
                node = 2 * node + (features[row, column] > borders[tree, level])
                credit[row, column] += gains[labels[row], tree, node]
    return credit
