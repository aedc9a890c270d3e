"""Fitted models as plain arrays. Model files hold these classes' names and fields, and nothing of any library's."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any, ClassVar

import numpy as np

from motewatch.core.arrays import Array, Floats, Ints

_CHUNK = 4096  # kernel methods hold a matrix of these rows against all that they learned from


def require(condition: object) -> None:
    """For what a model file claims."""
    if not condition:
        raise ValueError("its parts do not fit together")


def within(indices: Array, length: int) -> bool:
    return indices.dtype.kind == "i" and bool(((indices >= 0) & (indices < length)).all())


def in_chunks(predict: Callable[[Array], Floats], inputs: Array, threads: int) -> Floats:
    chunks = [inputs[first : first + _CHUNK] for first in range(0, len(inputs), _CHUNK)]
    if min(threads, len(chunks)) == 1:
        return np.concatenate(list(map(predict, chunks)))
    with ThreadPoolExecutor(threads) as pool:
        return np.concatenate(list(pool.map(predict, chunks)))


def _logistic(scores: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(np.minimum(-scores, 700))))


def _softmax(scores: Floats) -> Floats:
    powers: Floats = np.exp(scores - scores.max(axis=1, keepdims=True))
    powers /= powers.sum(axis=1, keepdims=True)
    return powers


ACTIVATIONS: dict[str, Callable[[Floats], Floats]] = {
    "identity": lambda scores: scores,
    "logistic": _logistic,
    "softmax": _softmax,
    "tanh": np.tanh,
    "relu": lambda scores: np.maximum(scores, 0),
    "exp": np.exp,
    "signed-square": lambda scores: scores * np.abs(scores),
}


def probability_link(outputs: int) -> str:
    """From a classifier's scores to its probabilities. With two classes, only the second has a score."""
    return "softmax" if outputs > 1 else "logistic"


class Learner(ABC):
    """A fitted model, whose inputs and targets are already transformed."""

    @abstractmethod
    def predict(self, inputs: Array, threads: int) -> Any:
        """A number a row; or each class's probability, or with two classes perhaps just the second's."""

    @abstractmethod
    def plain(self) -> "Plain":
        """The same model as a file can hold it. Raises if it has no such form."""

    def importance(self) -> Floats | None:
        """For each input, the impurity that its splits remove; None for a model without trees."""
        return None


class Plain(Learner):
    """A frozen dataclass of arrays. One that hands indices to compiled code checks them when it is made."""

    tied_share: ClassVar[float] = 0  # of answers: those that may differ between machines, by how ties are broken

    @abstractmethod
    def outputs(self, inputs: Array) -> Floats:
        """As `predict`, for a few thousand rows at most."""

    def predict(self, inputs: Array, threads: int) -> Floats:
        return in_chunks(self.outputs, inputs, threads)

    def plain(self) -> "Plain":
        return self


@dataclass(frozen=True)
class Constant(Plain):
    value: float

    def outputs(self, inputs: Array) -> Floats:
        return np.full(len(inputs), self.value)


@dataclass(frozen=True)
class Network(Plain):
    """Fully connected layers. A linear or logistic model has just one."""

    weights: tuple[Floats, ...]  # for each layer: input, output
    biases: tuple[Floats, ...]
    activations: tuple[str, ...]

    def outputs(self, inputs: Array) -> Floats:
        for weights, biases, activation in zip(self.weights, self.biases, self.activations, strict=True):
            inputs = ACTIVATIONS[activation](inputs @ weights + biases)
        return inputs


@dataclass(frozen=True)
class RecurrentNetwork(Plain):
    """A hidden layer that feeds back into itself. Rows are no sequence, so each is shown for a few steps by itself."""

    STEPS: ClassVar[int] = 3

    weights: Floats  # all layers' in one vector, as they are fitted; the last is the output's bias
    neurons: int

    @property
    def layers(self) -> tuple[Floats, Floats, Floats, Floats]:
        """Views of the weights from the inputs and from the previous step, the biases, and those to the output."""
        rows = self.weights[:-1].reshape(-1, self.neurons)
        return rows[: -self.neurons - 2], rows[-self.neurons - 2 : -2], rows[-2], rows[-1]

    def states(self, inputs: Array) -> list[Floats]:
        from_inputs, from_state, biases, _ = self.layers
        states = [np.zeros((len(inputs), len(biases)))]
        for _ in range(self.STEPS):
            states.append(np.tanh(inputs @ from_inputs + states[-1] @ from_state + biases))
        return states

    def outputs(self, inputs: Array) -> Floats:
        return np.asarray(self.states(inputs)[-1] @ self.layers[3] + self.weights[-1])


def _squared_distances(inputs: Array, rows: Floats) -> Floats:
    from scipy.spatial.distance import cdist

    return np.asarray(cdist(inputs, rows, "sqeuclidean"))


@dataclass(frozen=True)
class KernelMachine(Plain):
    """A weighted sum of kernels centred on rows: support vector regression, a Gaussian process, or a radial basis."""

    kernel: str
    rows: Floats
    weights: Floats  # by row, and by output if there are several
    bias: float
    gamma: Floats  # multiplies each input's squared difference, or its product; one may serve all inputs
    degree: int = 1
    offset: float = 0.0  # added to the product, in the kernels that take one
    trend: Floats | None = None  # a slope for each input

    def outputs(self, inputs: Array) -> Floats:
        sums = self._kernels(inputs) @ self.weights + self.bias
        return sums if self.trend is None else sums + inputs @ self.trend

    def _kernels(self, inputs: Array) -> Floats:
        if self.kernel in ("poly", "sigmoid"):
            products = (inputs * self.gamma) @ self.rows.T + self.offset
            return np.tanh(products) if self.kernel == "sigmoid" else _power(products, self.degree)
        squares = _squared_distances(inputs * np.sqrt(self.gamma), self.rows * np.sqrt(self.gamma))
        if self.kernel == "rbf":
            return np.exp(np.negative(squares, out=squares), out=squares)
        require(self.kernel == "matern")  # of smoothness 5/2
        distances = np.sqrt(squares)
        return np.asarray((1 + distances + squares / 3) * np.exp(-distances))


def _power(values: Floats, degree: int) -> Floats:
    """By repeated squaring, which is many times faster than NumPy's general power."""
    result = np.ones_like(values)
    for bit in f"{degree:b}":
        result *= result * values if bit == "1" else result
    return result


@dataclass(frozen=True)
class SupportVectorClassifier(Plain):
    """Each pair of classes votes, and Platt's sigmoids turn the votes into probabilities."""

    machines: tuple[KernelMachine, ...]  # for each class: its own vectors' part in its contest with each other class
    biases: Floats  # for each pair
    sigmoids: Floats  # a slope and a bias for each class; with two classes, for the second alone

    def outputs(self, inputs: Array) -> Floats:
        parts = [machine.outputs(inputs) for machine in self.machines]
        votes, margins = np.zeros((2, len(inputs), len(parts)))
        for (first, second), bias in zip(combinations(range(len(parts)), 2), self.biases, strict=True):
            lead = parts[first][:, second - 1] + parts[second][:, first] + bias
            for side, won, margin in ((first, lead >= 0, lead), (second, lead < 0, -lead)):
                votes[:, side] += won
                margins[:, side] += margin
        slopes, biases = self.sigmoids.T
        if len(parts) == 2:
            return _logistic(slopes * margins[:, :1] + biases)
        chances = _logistic(slopes * (votes + margins / (3 * np.abs(margins) + 3)) + biases)  # margins break ties
        return np.asarray(chances / chances.sum(axis=1, keepdims=True))


@dataclass(frozen=True)
class KernelMean(Plain):
    """Nadaraya and Watson's weighted mean, with a Gaussian kernel."""

    rows: Floats
    targets: Floats
    bandwidth: float

    def outputs(self, inputs: Array) -> Floats:
        return _softmax(_squared_distances(inputs, self.rows) / (-2 * self.bandwidth**2)) @ self.targets


@dataclass(frozen=True)
class NaiveBayes(Plain):
    means: Floats  # class, input
    variances: Floats
    priors: Floats

    def outputs(self, inputs: Array) -> Floats:
        require(inputs.shape[1] == self.means.shape[1])
        squares = [(inputs - mean) ** 2 @ (1 / each) for mean, each in zip(self.means, self.variances, strict=True)]
        return _softmax(np.log(self.priors) - (np.column_stack(squares) + np.log(self.variances).sum(axis=1)) / 2)


@dataclass(frozen=True)
class Neighbours(Plain):
    """The rows are the model, and scikit-learn searches them."""

    tied_share = 0.5

    rows: Floats
    labels: Ints
    count: int
    weighting: str
    metric: str
    power: float

    def predict(self, inputs: Array, threads: int) -> Floats:
        return super().predict(inputs, 1)  # the search has threads of its own

    def outputs(self, inputs: Array) -> Floats:
        return np.asarray(self._search.predict_proba(inputs))

    @cached_property
    def _search(self) -> Any:
        from sklearn.neighbors import KNeighborsClassifier

        settings = {"weights": self.weighting, "metric": self.metric, "p": self.power, "algorithm": "brute"}
        return KNeighborsClassifier(self.count, **settings).fit(self.rows, self.labels)
