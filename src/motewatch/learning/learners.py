"""Each library behind one small interface: fit, predict during a search, and hand over the model as plain arrays."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import orjson

from motewatch.core.arrays import Array, Floats
from motewatch.core.errors import MotewatchError, describe
from motewatch.learning.conversion import from_catboost, from_lightgbm, from_scikit, from_xgboost
from motewatch.learning.plain import Learner, Plain, in_chunks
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


class _Library(Learner):
    def __init__(self, native: Any) -> None:
        self.native = native


class CatBoost(_Library):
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
        output = "Probability" if len(self.native.classes_) else "RawFormulaVal"
        return self.native.predict(columns, prediction_type=output, thread_count=threads)

    def plain(self) -> Plain:
        from catboost import CatBoostError

        with tempfile.TemporaryDirectory() as folder:
            try:
                self.native.save_model(f"{folder}/model", "json")
            except CatBoostError as error:
                raise MotewatchError(
                    f"Cannot write a scratch file: {describe(error)}. Free some room, or set TMPDIR."
                ) from error
            return from_catboost(orjson.loads(Path(folder, "model").read_bytes()))


class LightGBM(_Library):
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

    def plain(self) -> Plain:
        return from_lightgbm(self.native.model_to_string())


class XGBoost(_Library):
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

    def plain(self) -> Plain:
        return from_xgboost(json.loads(self.native.save_raw("json")))


class Scikit(_Library):
    def __init__(self, native: Any, data: TrainingSet) -> None:
        super().__init__(native)
        self._data = data

    @classmethod
    def fit(cls, data: TrainingSet, estimator: Any) -> Self:
        from sklearn.utils.validation import has_fit_parameter

        estimator.set_params(**{name: data.seed for name in estimator.get_params() if name.endswith("random_state")})
        weighted = data.weights is not None and has_fit_parameter(estimator, "sample_weight")
        options = {"sample_weight": data.weights} if weighted else {}
        return cls(estimator.fit(data.inputs, data.targets, **options), data)

    def predict(self, inputs: Array, threads: int) -> Any:
        return in_chunks(self.native.predict_proba if self._data.classes else self.native.predict, inputs, 1)

    def plain(self) -> Plain:
        return from_scikit(self.native, self._data.inputs, self._data.targets)
