"""The few estimators that no library here provides. Model files name these classes and their fitted attributes."""

from typing import Any, Self

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, DotProduct, Matern
from sklearn.linear_model import OrthogonalMatchingPursuit
from sklearn.metrics.pairwise import rbf_kernel

from motewatch.core.arrays import Floats


class _Regressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    pass


class GaussianProcess(_Regressor):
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


class KernelRegression(_Regressor):
    """Nadaraya and Watson's weighted mean, with a Gaussian kernel."""

    def __init__(self, bandwidth: float = 0.3) -> None:
        self.bandwidth = bandwidth

    def fit(self, X: Floats, y: Floats) -> Self:
        self.rows_, self.targets_ = X, y
        return self

    def predict(self, X: Floats) -> Any:
        return softmax(-cdist(X, self.rows_, "sqeuclidean") / (2 * self.bandwidth**2), axis=1) @ self.targets_


class RadialBasisNetwork(_Regressor):
    """Gaussian neurons centred on rows, added one at a time where they cut the error most."""

    def __init__(self, neurons: int = 25, gamma: float = 0.5) -> None:
        self.neurons, self.gamma = neurons, gamma

    def fit(self, X: Floats, y: Floats) -> Self:
        design = rbf_kernel(X, gamma=self.gamma)
        norms = design.std(axis=0) * len(y) ** 0.5 + 1e-12
        pursuit = OrthogonalMatchingPursuit(n_nonzero_coefs=min(self.neurons, len(y))).fit(design / norms, y)
        used = pursuit.coef_ != 0
        self.rows_, self.weights_, self.bias_ = X[used], (pursuit.coef_ / norms)[used], float(pursuit.intercept_)
        return self

    def predict(self, X: Floats) -> Any:
        return np.exp(-self.gamma * cdist(X, self.rows_, "sqeuclidean")) @ self.weights_ + self.bias_


class ElmanNetwork(_Regressor):
    """A hidden layer that feeds back into itself. Rows are no sequence, so each is shown for a few steps by itself."""

    STEPS = 3

    def __init__(self, neurons: int = 10, alpha: float = 1e-4, iterations: int = 300, random_state: int = 0) -> None:
        self.neurons, self.alpha, self.iterations, self.random_state = neurons, alpha, iterations, random_state

    def fit(self, X: Floats, y: Floats) -> Self:
        size = (X.shape[1] + self.neurons + 2) * self.neurons + 1
        start = np.random.default_rng(self.random_state).normal(0, (X.shape[1] + self.neurons) ** -0.5, size)
        options = {"maxiter": self.iterations}
        self.weights_ = minimize(self.loss, start, (X, y), jac=True, method="L-BFGS-B", options=options).x
        return self

    def predict(self, X: Floats) -> Any:
        return self._states(self.weights_, X)[-1] @ self._layers(self.weights_)[3] + self.weights_[-1]

    def loss(self, weights: Floats, X: Floats, y: Floats) -> tuple[float, Floats]:
        """The penalised squared error, and its gradient by back-propagation through time."""
        _, context, _, output = self._layers(weights)
        states = self._states(weights, X)
        error = (states[-1] @ output + weights[-1] - y) / len(y)
        gradient = self.alpha / len(y) * weights
        of_input, of_context, of_bias, of_output = self._layers(gradient)
        gradient[-1] += error.sum()
        of_output += error @ states[-1]
        delta = np.outer(error, output)
        for step in range(self.STEPS, 0, -1):
            delta = delta * (1 - states[step] ** 2)
            of_input += X.T @ delta
            of_context += states[step - 1].T @ delta
            of_bias += delta.sum(axis=0)
            delta = delta @ context.T
        return float(len(y) * error @ error + self.alpha / len(y) * weights @ weights) / 2, gradient

    def _layers(self, weights: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        rows = weights[:-1].reshape(-1, self.neurons)
        return rows[: -self.neurons - 2], rows[-self.neurons - 2 : -2], rows[-2], rows[-1]

    def _states(self, weights: Floats, X: Floats) -> list[Floats]:
        inputs, context, bias, _ = self._layers(weights)
        states = [np.zeros((len(X), self.neurons))]
        for _ in range(self.STEPS):
            states.append(np.tanh(X @ inputs + states[-1] @ context + bias))
        return states
