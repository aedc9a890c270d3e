"""The few estimators that no library here provides."""

from typing import Any, Self

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, DotProduct, Matern
from sklearn.linear_model import OrthogonalMatchingPursuit
from sklearn.metrics.pairwise import rbf_kernel

from motewatch.core.arrays import Floats
from motewatch.learning.learners import TrainingSet
from motewatch.learning.plain import KernelMachine, RecurrentNetwork


class GaussianProcess(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """scikit-learn's process, with a linear trend and weighted rows. Its scales are learned on a sample, for speed."""

    SAMPLE = 200
    MOST_SCALES = 12
    OUTLYING = 4.5  # robust standard deviations

    def __init__(
        self, kernel: str = "rbf", scales: str = "each", outliers: str = "keep", random_state: int = 0
    ) -> None:
        self.kernel, self.scales, self.outliers, self.random_state = kernel, scales, outliers, random_state

    def fit(self, X: Floats, y: Floats, sample_weight: Floats | None = None) -> Self:
        noise_factors = np.ones(len(y)) if sample_weight is None else 1 / sample_weight
        process = self._learn(X, y, noise_factors)
        if self.outliers == "discount":
            # Each row's error when it is left out. A wrong label also pulls its neighbours off, but by less.
            errors = np.abs(process.alpha_) / np.linalg.norm(dtrtri(process.L_, lower=1)[0], axis=0)
            outlying = errors > max(self.OUTLYING * 1.4826 * np.median(errors), 0.7 * errors.max())
            if outlying.any():
                process = self._learn(X, y, np.where(outlying, 1e4, 1) * noise_factors)
        # Only the mean is ever asked for, so the large Cholesky factor is not kept.
        self.kernel_, self.rows_, self.weights_ = process.kernel_, X, process.alpha_
        return self

    def predict(self, X: Floats) -> Any:
        return self.kernel_(X, self.rows_) @ self.weights_

    def _learn(self, X: Floats, y: Floats, noise_factors: Floats) -> GaussianProcessRegressor:
        sample = np.random.default_rng(self.random_state).permutation(len(y))[: self.SAMPLE]
        columns = X.shape[1]
        count = columns if self.scales == "each" and columns <= self.MOST_SCALES else 1
        found = minimize(
            self.negative_log_likelihood,
            np.log([1, *[2 * columns**0.5] * count, 0.1, 0.01]),
            (X[sample], y[sample], noise_factors[sample]),
            jac=True,
            bounds=np.log([(1e-6, 1e3), *[(0.1, 1e3)] * count, (1e-6, 10), (1e-8, 10)]),
            method="L-BFGS-B",
            options={"maxfun": 40, "ftol": 1e-4},  # by then the likelihood is as good as settled
        )
        return self.process(found.x, noise_factors).fit(X, y)

    def process(self, logs: Floats, noise_factors: Floats) -> GaussianProcessRegressor:
        """From the logarithms of the signal's variance, the scales, the trend's variance and the noise's."""
        signal, *scales, trend, noise = np.exp(logs).tolist()
        shape = RBF(np.array(scales)) if self.kernel == "rbf" else Matern(np.array(scales), nu=2.5)
        kernel = ConstantKernel(signal) * shape + ConstantKernel(trend) * DotProduct(1, "fixed")
        return GaussianProcessRegressor(kernel, alpha=noise * noise_factors, optimizer=None)

    def negative_log_likelihood(
        self, logs: Floats, X: Floats, y: Floats, noise_factors: Floats
    ) -> tuple[float, Floats]:
        """Minus the log likelihood of `process`, and its gradient, without scikit-learn's matrix for each input."""
        signal, *scales, trend, noise = np.exp(logs)
        scaled = X / scales
        squares = cdist(scaled, scaled, "sqeuclidean")
        if self.kernel == "rbf":
            shape = slope = signal * np.exp(-squares / 2)
        else:
            distances = np.sqrt(5 * squares)
            decay = signal * np.exp(-distances)
            shape, slope = (1 + distances + 5 / 3 * squares) * decay, 5 / 3 * (1 + distances) * decay
        line = trend * (1 + X @ X.T)
        factor, failed = dpotrf(shape + line + np.diag(noise * noise_factors + 1e-10), lower=1)
        if failed:
            return np.inf, np.zeros(len(logs))
        half = dtrtri(factor, lower=1)[0]
        weights = half.T @ (half @ y)
        of_covariance = (half.T @ half - np.outer(weights, weights)) / 2
        of_shape = of_covariance * slope
        of_scales = 2 * (of_shape.sum(axis=1) @ scaled**2 - (scaled * (of_shape @ scaled)).sum(axis=0))
        gradient = (
            np.vdot(of_covariance, shape),
            *(of_scales if len(scales) > 1 else [of_scales.sum()]),
            np.vdot(of_covariance, line),
            noise * np.diag(of_covariance) @ noise_factors,
        )
        return (y @ weights + len(y) * np.log(2 * np.pi)) / 2 + np.log(np.diag(factor)).sum(), np.array(gradient)


def radial_basis_network(data: TrainingSet, neurons: int = 25, gamma: float = 0.5) -> KernelMachine:
    """Gaussian neurons centred on rows, added one at a time where they cut the error most."""
    design = rbf_kernel(data.inputs, gamma=gamma)
    norms = design.std(axis=0) * len(design) ** 0.5 + 1e-12
    pursuit = OrthogonalMatchingPursuit(n_nonzero_coefs=min(neurons, len(design))).fit(design / norms, data.targets)
    used = pursuit.coef_ != 0
    weights = (pursuit.coef_ / norms)[used]
    return KernelMachine("rbf", data.inputs[used], weights, float(pursuit.intercept_), np.full(1, float(gamma)))


def elman_network(data: TrainingSet, neurons: int = 10, alpha: float = 1e-4, iterations: int = 300) -> RecurrentNetwork:
    sources = data.inputs.shape[1] + neurons
    start = np.random.default_rng(data.seed).normal(0, sources**-0.5, (sources + 2) * neurons + 1)
    arguments = (data.inputs, data.targets, neurons, alpha)
    found = minimize(elman_loss, start, arguments, jac=True, method="L-BFGS-B", options={"maxiter": iterations})
    return RecurrentNetwork(found.x, neurons)


def elman_loss(weights: Floats, X: Floats, y: Floats, neurons: int, alpha: float) -> tuple[float, Floats]:
    """The penalised squared error, and its gradient by back-propagation through time."""
    network = RecurrentNetwork(weights, neurons)
    (_, context, _, output), states = network.layers, network.states(X)
    error = (states[-1] @ output + weights[-1] - y) / len(y)
    gradient = alpha / len(y) * weights
    of_input, of_context, of_bias, of_output = RecurrentNetwork(gradient, neurons).layers
    gradient[-1] += error.sum()
    of_output += error @ states[-1]
    delta = np.outer(error, output)
    for step in range(network.STEPS, 0, -1):
        delta = delta * (1 - states[step] ** 2)
        of_input += X.T @ delta
        of_context += states[step - 1].T @ delta
        of_bias += delta.sum(axis=0)
        delta = delta @ context.T
    return float(len(y) * error @ error + alpha / len(y) * weights @ weights) / 2, gradient
