"""Comparing an export with the model that it was made from."""

from dataclasses import dataclass

import numpy as np

from motewatch.core.arrays import Array, Floats
from motewatch.learning.model import TableModel
from motewatch.learning.oblivious import Forest

ROWS = 2000
TOLERANCE = 1e-3  # of the target's standard deviation, or of a probability
LEAST_AGREEMENT = 0.995  # a row that lies within rounding of a border may fall on its other side


@dataclass(frozen=True)
class Exported:
    contents: tuple[bytes, ...]
    agreement: float  # the share of the reference's rows that it answers as the model does
    flash_bytes: int | None = None


@dataclass(frozen=True)
class Reference:
    """Rows from every stretch between an input's borders, and the model's answers to them."""

    model: TableModel
    forest: Forest
    edges: list[Floats]  # for each input: the ends of its range, and the borders between them
    rows: Floats
    answers: Floats

    @staticmethod
    def of(model: TableModel, forest: Forest) -> "Reference":
        random, edges = np.random.default_rng(0), []
        for column, (low, high) in enumerate(zip(model.ranges.low, model.ranges.high, strict=True)):
            borders = np.unique(forest.borders[forest.columns == column]).astype(float)
            edges.append(np.array([low, *borders[(borders > low) & (borders < high)], high]))
        rows = np.column_stack([random.choice((each[:-1] + each[1:]) / 2, ROWS) for each in edges])
        if model.schema.classes:  # a regressor answers no row that has a gap
            gaps = np.arange(ROWS // 10)
            rows[gaps, gaps % len(edges)] = np.nan
        return Reference(model, forest, edges, rows, model.predictor.predict(rows))

    def class_scores(self) -> Floats:
        """By tree, leaf and class. A class that was not among the training rows is always far behind."""
        known = self.forest.class_scores()
        scores = np.repeat(known.min(axis=2, keepdims=True) - 20 / len(known), len(self.model.schema.classes), axis=2)
        scores[:, :, self.model.predictor.known_classes] = known
        return scores

    def tolerances(self) -> Floats:
        """For each of a regressor's answers. A logarithm or root makes small answers finer than large ones."""
        transform = self.model.predictor.target_transform
        assert transform is not None
        return TOLERANCE * transform.slopes(self.answers) + 1e-13 * np.abs(self.answers)

    def agreement(self, answers: Array) -> float:
        """`answers` are numbers or probabilities, as the model's are; or else classes."""
        if answers.ndim < self.answers.ndim:  # of classes that all but tie, any will do
            errors = self.answers.max(axis=1) - self.answers[np.arange(ROWS), answers]
        else:
            errors = np.abs(answers - self.answers).reshape(ROWS, -1).max(axis=1)
        return float(np.mean(errors <= (TOLERANCE if self.model.schema.classes else self.tolerances())))
