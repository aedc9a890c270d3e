"""One fitted model, from raw inputs to predictions."""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from motewatch.core.arrays import Array, Floats
from motewatch.core.seeds import generator
from motewatch.core.workers import one_thread
from motewatch.learning.catalogue import FAMILIES
from motewatch.learning.learners import CatBoost, Learner, Scikit, TrainingSet
from motewatch.learning.plain import require
from motewatch.learning.samples import Samples
from motewatch.learning.transforms import InputTransform, TargetTransform
from motewatch.tuning.space import Parameters


@dataclass(frozen=True)
class Predictor:
    parameters: Parameters  # "model" names the family
    learner: Learner
    input_transform: InputTransform | None
    target_transform: TargetTransform | None
    classes: int
    known_classes: tuple[int, ...]  # those that it saw

    def predict(self, inputs: Array, threads: int = 1) -> Floats:
        """A number a row; or, for a classifier, a row of probabilities."""
        if not len(inputs):
            return np.empty((0, self.classes) if self.classes else 0)
        prepared = inputs if self.input_transform is None else self.input_transform.apply(inputs)
        outputs = np.asarray(self.learner.predict(prepared, threads), float)
        if self.target_transform is not None:
            return self.target_transform.undo(outputs)
        probabilities = np.zeros((len(inputs), self.classes))
        probabilities[:, self.known_classes] = np.column_stack([1 - outputs, outputs]) if outputs.ndim == 1 else outputs
        return probabilities

    def first_trees(self, count: int) -> "Predictor":
        """A CatBoost model cut short."""
        native = self.learner.native.copy()
        native.shrink(count)
        return replace(self, learner=CatBoost(native))

    def check(self, inputs: int, classes: int) -> None:
        """Raise ValueError unless it answers so many inputs with so many classes, or with a number if that is 0."""
        outputs = self.predict(np.ones((2, inputs)))
        require(outputs.shape == ((2, classes) if classes else (2,)) and not np.isnan(outputs).any())
        require(self.parameters["model"] in FAMILIES)


def fit(samples: Samples, parameters: Parameters, seed: int, threads: int = 1) -> Predictor:
    """Besides the family's own, `parameters` holds "model" and may hold "inputs", "scaling" and "target"."""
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
        learner = family.fit(data, settings) if np.ptp(targets) else _constant(data)
    return Predictor(parameters, learner, input_transform, target_transform, samples.classes, tuple(known.tolist()))


def _constant(data: TrainingSet) -> Learner:
    """Most libraries refuse a target that never varies, as a fold's may not."""
    from sklearn.dummy import DummyClassifier, DummyRegressor

    return Scikit.fit(data, DummyClassifier() if data.classes else DummyRegressor())
