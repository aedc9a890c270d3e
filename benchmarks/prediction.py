"""Tuning, and learning barrier predictors."""

import time
from contextlib import chdir
from functools import partial
from statistics import mean, median

import numpy as np
from catboost import CatBoostRegressor
from joblib import Parallel, delayed
from scipy.stats import sem
from sklearn import datasets
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import cross_val_score

import motewatch
from benchmarks.measure import DATA, SEEDS, Figure, run, seconds
from motewatch import Integer
from motewatch.api.training import read_job
from motewatch.core.seeds import generator
from motewatch.core.tables import read_table
from motewatch.learning.samples import random_folds
from motewatch.learning.selection import FOLDS
from motewatch.learning.training import test_split
from motewatch.studies.papers import PAPER_SWARM, table_5_space

LT_FS_ID, FF_ANN_ID = DATA / "lt-fs-id.csv", DATA / "ff-ann-id.xlsx"

PAPER_SPACE = {name: dimension for name, dimension in table_5_space("CatBoost").items() if name != "target"}


def published_tables(folder):
    """Default `train`: the median test RMSE over 30 random 75/25 splits."""
    for table, target, limit in ((LT_FS_ID, None, 0.39), (FF_ANN_ID, "gaussian", 0.4), (FF_ANN_ID, "uniform", 0.4)):
        results = [motewatch.train(table, target=target, seed=seed, cache=False).metrics for seed in range(30)]
        errors = [each.rmse for each in results]
        note = (
            f"{min(errors):.2f} to {max(errors):.2f}; covered {mean(each.interval_coverage for each in results):.1%}; "
            f"{sum(each.unsupported for each in results)} rows unsupported"
        )
        yield Figure(f"{table.name} {target or ''}", median(errors), at_most=limit, note=note)


def commands(folder):
    """Whole commands, start-up included."""
    model = folder / "model.mw"
    yield Figure(
        "train lt-fs-id.csv", seconds(partial(run, "train", LT_FS_ID, "-o", model, "--no-cache"), 1), "s", at_most=20
    )
    yield Figure("predict, 182 rows", seconds(partial(run, "predict", model, LT_FS_ID, "-o", folder / "out.csv")), "s")
    loaded, table = motewatch.load_model(model), read_table(LT_FS_ID)
    for rows in (1, 200_000):
        some = table.take(np.arange(rows) % len(table))
        yield Figure(f"predict, {rows:,} rows (Python)", 1000 * seconds(partial(motewatch.predict, loaded, some)), "ms")


def exact_means(folder):
    """Trained on a 2,000-row Sobol sweep, and scored on 500 other settings, over five seeds."""
    learn, unseen = motewatch.sweep(rows=2000).table, motewatch.sweep(rows=500, seed=1).table
    errors, covered, refused = [], [], 0
    for seed in SEEDS:
        model = motewatch.train(learn, seed=seed, cache=False).model
        answer = motewatch.predict(model, unseen, extrapolate=True)
        truth, guess, low, high = (
            answer.table["barriers", "prediction", "prediction_low", "prediction_high"].to_numpy().T
        )
        errors.append(np.median(np.abs(guess - truth) / np.maximum(truth, 1)))
        covered.append(np.mean((low <= truth) & (truth <= high)))
        refused += answer.unsupported
    yield Figure("median relative error", 100 * mean(errors), "%", at_most=1, note=f"{refused} of 2,500 unsupported")
    yield Figure("90% intervals hold", 100 * mean(covered), "%", at_least=88, at_most=94)


def list_sweep(folder):
    """Trained on a grid of three values for each input, and scored on 500 settings between them, over five seeds."""
    lists = {"length": "100,200,300", "width": "50,75,100", "range": "15,22,30", "sensors": "100,200,300"}
    spans = {"length": "100:300", "width": "50:100", "range": "15:30", "sensors": "100:300"}
    grid, fresh = motewatch.sweep(**lists).table, motewatch.sweep(**spans, rows=500, seed=1).table
    for model in ("auto", "catboost"):
        covered, widths, errors, refused = [], [], [], 0
        for seed in SEEDS:
            answer = motewatch.predict(motewatch.train(grid, model=model, seed=seed, cache=False).model, fresh)
            truth, guess, low, high = (
                answer.table["barriers", "prediction", "prediction_low", "prediction_high"].drop_nulls().to_numpy().T
            )
            covered.append(np.mean((low <= truth) & (truth <= high)))
            widths.append(np.mean(high - low) / 2)
            errors.append(root_mean_squared_error(truth, guess))
            refused += answer.unanswered
        note = (
            f"least {min(covered):.1%}; RMSE {mean(errors):.2f}; mean half-width {mean(widths):.2f}; "
            f"{refused} of 2,500 unanswered"
        )
        yield Figure(f"{model}: 90% intervals hold", 100 * mean(covered), "%", at_least=85, note=note)


def _plain_swarm(inputs, targets, folds, seed):
    """The paper's search as one would script it. Returns the best cross-validated MSE."""
    low, high = np.array([(each.low, each.high) for each in PAPER_SPACE.values()]).T

    def error(point):
        values = zip(PAPER_SPACE.items(), point, strict=True)
        parameters = {name: round(value) if isinstance(kind, Integer) else value for (name, kind), value in values}
        model = CatBoostRegressor(**parameters, thread_count=1, verbose=0, allow_writing_files=False)
        return -cross_val_score(model, inputs, targets, cv=folds, scoring="neg_mean_squared_error").mean()

    random = np.random.default_rng(seed)
    position = random.uniform(low, high, (20, 5))
    velocity, best, best_error = (
        (random.uniform(low, high, (20, 5)) - position) / 2,
        position.copy(),
        np.full(20, np.inf),
    )
    with Parallel(-1) as parallel:
        for _ in range(50):
            errors = np.array(parallel(delayed(error)(point) for point in position))
            best[errors < best_error], best_error = position[errors < best_error], np.minimum(errors, best_error)
            own, shared = random.random((2, 20, 5))
            velocity = (
                0.9 * velocity + 0.5 * own * (best - position) + 0.3 * shared * (best[best_error.argmin()] - position)
            )
            position = np.clip(position + velocity, low, high)
    return best_error.min()


def _timed(job, *arguments, **options):
    started = time.perf_counter()
    return job(*arguments, **options), time.perf_counter() - started


def catboost_tuning(folder):
    """Against a plain 20 x 50 swarm over cross_val_score, on the same folds and cores; medians over five seeds."""
    samples, rows = read_job(read_table(LT_FS_ID), None, None, ()).samples, []
    for seed in SEEDS:
        learn = samples.take(test_split(samples, 0.25, seed)[0])
        folds = random_folds(learn, 5, generator(seed, FOLDS))
        script, script_time = _timed(_plain_swarm, learn.inputs, learn.targets, folds, seed)
        train = partial(_timed, motewatch.train, LT_FS_ID, model="catboost", seed=seed, cache=False)
        default, default_time = train()
        _, paper_time = train(space=PAPER_SPACE, optimizer=PAPER_SWARM, budget=1000)
        rows.append(
            (
                script**0.5,
                default.search.scores["rmse"],
                script_time,
                default_time / script_time,
                paper_time / script_time,
            )
        )
    script, default, script_time, default_share, paper_share = np.median(rows, axis=0)
    yield Figure("the script's time", script_time, "s")
    yield Figure("default tuning: CV RMSE", default, at_most=script, note="the script's is the limit")
    yield Figure("default tuning: share of the script's time", default_share, at_most=0.25)
    yield Figure("the paper's protocol: share of the script's time", paper_share, at_most=1)


def ordinary_tables(folder):
    """`auto` against FLAML given as long, on the same five splits. Two standard errors are allowed."""
    from flaml import AutoML

    tables = {
        "diabetes, RMSE": datasets.load_diabetes(return_X_y=True),
        "friedman1, RMSE": datasets.make_friedman1(1000, noise=1, random_state=0),
        "breast cancer, log loss": datasets.load_breast_cancer(return_X_y=True),
    }
    for name, (inputs, targets) in tables.items():
        table = {f"x{column}": values for column, values in enumerate(inputs.T)} | {"target": targets}
        job, ours, theirs, times = read_job(read_table(table), None, None, ()), [], [], []
        for seed in SEEDS:
            learn, test = test_split(job.samples, 0.25, seed)
            # `train` holds out rows of its own, and then refits on all of these.
            rows = {column: values[learn] for column, values in table.items()}
            result, spent = _timed(motewatch.train, rows, model="auto", seed=seed, cache=False)
            unseen = read_table({column: values[test] for column, values in table.items()})
            outputs = result.model.predictor.predict(result.model.schema.matrix(unseen))
            peer = AutoML()
            metric = "log_loss" if job.schema.classes else "rmse"
            with chdir(folder):  # FLAML leaves folders behind
                peer.fit(
                    inputs[learn], targets[learn], task=job.task, metric=metric, time_budget=spent, verbose=0, seed=seed
                )
            if job.schema.classes:
                ours.append(log_loss(result.model.schema.targets(unseen)[0], outputs))
                theirs.append(log_loss(targets[test], peer.predict_proba(inputs[test])))
            else:
                ours.append(root_mean_squared_error(targets[test], outputs))
                theirs.append(root_mean_squared_error(targets[test], peer.predict(inputs[test])))
            times.append(spent)
        limit = mean(theirs) + 2 * sem(np.subtract(ours, theirs))
        yield Figure(name, mean(ours), at_most=limit, note=f"FLAML {mean(theirs):.4g}; {mean(times):.0f} s each")
