"""Each library behind one small interface: fit, predict, and save in its native form."""

import io
import json
import tempfile
import zipfile
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from motewatch.core.arrays import Array, Floats
from motewatch.core.errors import MotewatchError, describe
from motewatch.learning.vetting.boosted import vet_catboost, vet_xgboost, vetted_lightgbm
from motewatch.tuning.space import Parameters


@dataclass(frozen=True)
class TrainingSet:
    """What a learner is fitted to. Classes are numbered from 0, and each is present."""

    inputs: Array
    targets: Array
    weights: Floats | None
    classes: int  # 0 for regression
    seed: int
    threads: int


class Learner(ABC):
    library: ClassVar[str]  # the name of its distribution
    suffix: ClassVar[str]

    def __init__(self, native: Any) -> None:
        self.native = native

    @abstractmethod
    def predict(self, inputs: Array, threads: int) -> Any:
        """A number a row; or each class's probability, or with two classes just the second's."""

    @abstractmethod
    def to_bytes(self) -> bytes: ...

    @classmethod
    @abstractmethod
    def from_bytes(cls, content: bytes) -> Self: ...


class CatBoost(Learner):
    library, suffix = "catboost", "cbm"

    def __init__(self, native: Any, content: bytes = b"") -> None:
        super().__init__(native)
        self._content = content
        self._output = "RawFormulaVal" if not len(native.classes_) else "Probability"

    @classmethod
    def fit(cls, data: TrainingSet, parameters: Parameters) -> Self:
        import catboost

        settings = {
            "loss_function": {0: "RMSE", 2: "Logloss"}.get(data.classes, "MultiClass"),
            "random_seed": data.seed,
            "thread_count": data.threads,
            "allow_writing_files": False,
            "logging_level": "Silent",
            # The training loss is of no use here, and costs time at every tree.
            "metric_period": 100_000,
        }
        pool = catboost.Pool(data.inputs, data.targets, weight=data.weights, thread_count=data.threads)
        return cls(catboost.CatBoost(settings | parameters).fit(pool))

    def predict(self, inputs: Array, threads: int) -> Any:
        # It reads columns, and would otherwise turn the rows round itself, more slowly.
        columns = np.asfortranarray(inputs)
        return self.native.predict(columns, prediction_type=self._output, thread_count=threads)

    def to_bytes(self) -> bytes:
        return self._content or self.saved_as("cbm")

    def saved_as(self, format: str) -> bytes:
        from catboost import CatBoostError

        with tempfile.TemporaryDirectory() as folder:
            try:
                self.native.save_model(f"{folder}/model", format)
            except CatBoostError as error:
                raise MotewatchError(
                    f"Cannot write a scratch file: {describe(error)}. Free some room, or set TMPDIR."
                ) from error
            return Path(folder, "model").read_bytes()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        import catboost

        vet_catboost(content)
        return cls(catboost.CatBoost().load_model(stream=io.BytesIO(content)), content)


class LightGBM(Learner):
    library, suffix = "lightgbm", "txt"

    @classmethod
    def fit(cls, data: TrainingSet, parameters: Parameters) -> Self:
        import lightgbm

        settings: Parameters = {
            "objective": {0: "regression", 2: "binary"}.get(data.classes, "multiclass"),
            "num_class": data.classes if data.classes > 2 else 1,
            "seed": data.seed,
            "num_threads": data.threads,
            "deterministic": True,
            "force_col_wise": True,
            "min_data_in_bin": 1,
            "verbosity": -1,
        } | parameters
        trees = settings.pop("n_estimators", 100)
        matrix = lightgbm.Dataset(data.inputs, data.targets, weight=data.weights)
        return cls(lightgbm.train(settings, matrix, trees))

    def predict(self, inputs: Array, threads: int) -> Any:
        return self.native.predict(inputs, num_threads=threads)

    def to_bytes(self) -> bytes:
        return str(self.native.model_to_string()).encode()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        import lightgbm

        return cls(lightgbm.Booster(model_str=vetted_lightgbm(content.decode())))


class XGBoost(Learner):
    library, suffix = "xgboost", "ubj"

    @classmethod
    def fit(cls, data: TrainingSet, parameters: Parameters) -> Self:
        import xgboost

        settings = {"seed": data.seed, "nthread": data.threads, "verbosity": 0} | parameters
        if data.classes:
            settings |= {"objective": "multi:softprob", "num_class": data.classes}
        trees = settings.pop("n_estimators", 100)
        matrix = xgboost.DMatrix(data.inputs, data.targets, weight=data.weights, nthread=data.threads)
        return cls(xgboost.train(settings, matrix, trees))

    def predict(self, inputs: Array, threads: int) -> Any:
        self.native.set_param({"nthread": threads})
        return self.native.inplace_predict(inputs)

    def to_bytes(self) -> bytes:
        return bytes(self.native.save_raw("ubj"))

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        import xgboost

        vet_xgboost(content)
        return cls(xgboost.Booster(model_file=bytearray(content)))


class Scikit(Learner):
    library, suffix = "scikit-learn", "skops"

    _CHUNK = 4096  # kernel methods hold a matrix of these rows against all that they learned from

    @classmethod
    def fit(cls, data: TrainingSet, estimator: Any) -> Self:
        from sklearn.utils.validation import has_fit_parameter

        estimator.set_params(**{name: data.seed for name in estimator.get_params() if name.endswith("random_state")})
        weighted = data.weights is not None and has_fit_parameter(estimator, "sample_weight")
        return cls(estimator.fit(data.inputs, data.targets, **({"sample_weight": data.weights} if weighted else {})))

    def predict(self, inputs: Array, threads: int) -> Any:
        call = self.native.predict_proba if hasattr(self.native, "classes_") else self.native.predict
        return np.concatenate(
            [call(inputs[first : first + self._CHUNK]) for first in range(0, len(inputs), self._CHUNK)]
        )

    def to_bytes(self) -> bytes:
        import skops.io

        return bytes(skops.io.dumps(self.native))

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        import skops.io

        from motewatch.learning.vetting.scikit import TRUSTED, vet_estimator, vet_schema

        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            vet_schema(json.loads(archive.read("schema.json")))
        return cls(vet_estimator(skops.io.loads(content, trusted=sorted(TRUSTED))))


LEARNERS: dict[str, type[Learner]] = {learner.library: learner for learner in (CatBoost, LightGBM, XGBoost, Scikit)}
