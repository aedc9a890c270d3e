"""One fitted model, from raw inputs to predictions."""

import warnings
from dataclasses import dataclass, field, replace

import numpy as np

from motewatch.core.arrays import Array, Floats
from motewatch.core.errors import MotewatchError
from motewatch.core.seeds import generator
from motewatch.core.workers import one_thread
from motewatch.learning.catalogue import FAMILIES
from motewatch.learning.learners import TrainingSet
from motewatch.learning.oblivious import Forest
from motewatch.learning.plain import Constant, Learner, require
from motewatch.learning.samples import Samples
from motewatch.learning.transforms import InputTransform, TargetTransform
from motewatch.tuning.space import Parameters

_CHECK_ROWS = 16
_COMPARED_ROWS = 200


@dataclass(frozen=True)
class Predictor:
    parameters: Parameters  # "model" names the family
    learner: Learner
    input_transform: InputTransform | None
    target_transform: TargetTransform | None
    classes: int
    known_classes: tuple[int, ...]  # those that it saw
    # A file keeps these with their answers. Each cell is from a training row, but each column from other rows.
    check_rows: Floats = field(default_factory=lambda: np.empty(0))

    def predict(self, inputs: Array, threads: int = 1) -> Floats:
        """A number a row; or, for a classifier, a row of probabilities."""
        if not len(inputs):
            return np.empty((0, self.classes) if self.classes else 0)
        prepared = inputs if self.input_transform is None else self.input_transform.apply(inputs)
        outputs = _by_row(self.learner, prepared, threads)
        if self.target_transform is not None:
            return self.target_transform.undo(outputs.squeeze(axis=1))
        if outputs.shape[1] < len(self.known_classes):
            outputs = np.column_stack([1 - outputs, outputs])
        probabilities = np.zeros((len(inputs), self.classes))
        probabilities[:, self.known_classes] = outputs
        return probabilities

    def first_trees(self, count: int) -> "Predictor":
        """A CatBoost model cut short."""
        if not isinstance(self.learner, Forest):
            raise ValueError("only oblivious trees can be cut short")
        return replace(self, learner=self.learner.first(count))

    def check(self, inputs: int, classes: int) -> None:
        """Raise ValueError unless it answers so many inputs with so many classes, or with a number if that is 0."""
        require(self.classes == classes)
        outputs = self.predict(np.ones((2, inputs)))
        require(outputs.shape == ((2, classes) if classes else (2,)) and not np.isnan(outputs).any())
        require(isinstance(self.parameters["model"], str))


def fit(samples: Samples, parameters: Parameters, seed: int, threads: int = 1, *, plain: bool = True) -> Predictor:
    """Besides the family's own, `parameters` holds "model" and may hold "inputs", "scaling" and "target".

    The learner becomes plain arrays, as a file holds it. A fit that is only scored saves that time with `plain=False`.
    """
    family = FAMILIES[parameters["model"]]
    settings = family.fixed | parameters
    del settings["model"]
    log, scaling = (
        settings.pop("inputs", "none") == "log",
        settings.pop("scaling", "none" if family.trees else "z-score"),
    )
    target_kind = settings.pop("target", "none")

    samples = samples.at_most(family.max_rows, generator(seed))
    inputs, targets, weights = samples.inputs, samples.targets, samples.weights
    input_transform = target_transform = None
    if not family.reads_missing:
        input_transform = InputTransform.learn(inputs, log, scaling)
        inputs = input_transform.apply(inputs)
    known = np.empty(0, int)
    if samples.classes:
        known, targets = np.unique(targets, return_inverse=True)
    else:
        target_transform = TargetTransform.learn(targets, target_kind)
        targets, weights = target_transform.apply(targets), target_transform.weights(targets)

    data = TrainingSet(inputs, targets, weights, len(known), seed, threads)
    # Candidates that converge badly are expected; their scores tell.
    with one_thread(), warnings.catch_warnings(action="ignore"):
        # Most libraries refuse a target that never varies, as a fold's may not.
        learner = family.fit(data, settings) if np.ptp(targets) else Constant(1.0 if len(known) else float(targets[0]))
        predictor = Predictor(
            parameters, learner, input_transform, target_transform, samples.classes, tuple(known.tolist())
        )
        if not plain:
            return predictor
        random = generator(seed)
        learner = _plain_if_same(learner, inputs[random.integers(len(inputs), size=_COMPARED_ROWS)])
    cells = random.integers(len(inputs), size=(_CHECK_ROWS, inputs.shape[1]))
    return replace(predictor, learner=learner, check_rows=np.take_along_axis(samples.inputs, cells, 0).astype(float))


def _plain_if_same(learner: Learner, inputs: Array) -> Learner:
    """A learner without a faithful plain form stays as it is. It still predicts, but cannot be saved."""
    expected = _by_row(learner, inputs, 1)
    try:
        plain = learner.plain()
        found = _by_row(plain, inputs, 1)
    except MotewatchError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError):
        return learner
    # Of two classes, either may give just the second's probability.
    width = min(found.shape[1], expected.shape[1])
    return plain if np.allclose(found[:, -width:], expected[:, -width:], rtol=1e-4, atol=1e-4) else learner


def _by_row(learner: Learner, inputs: Array, threads: int) -> Floats:
    return np.asarray(learner.predict(inputs, threads), float).reshape(len(inputs), -1)
