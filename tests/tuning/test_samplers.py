import pickle

import numpy as np
import optuna
import pytest

import motewatch

pytestmark = pytest.mark.parametrize("sampler", ["PSOSampler", "LyrebirdSampler"])
optuna.logging.set_verbosity(optuna.logging.ERROR)


def bowl(trial):
    return sum((trial.suggest_float(name, -5, 5) - 2) ** 2 for name in "xyz")


def test_optuna_samplers_beat_the_random_sampler(sampler):
    def objective(trial):
        x, rate = trial.suggest_float("x", -5, 5), trial.suggest_float("rate", 1e-4, 1, log=True)
        n, step = trial.suggest_int("n", 0, 20, step=2), trial.suggest_float("step", 0, 1, step=0.1)
        if trial.suggest_categorical("kind", ["good", "pruned"]) == "pruned":
            raise optuna.TrialPruned
        return -((x - 2) ** 2) - (np.log10(rate) + 1) ** 2 - (n - 6) ** 2 / 10 - (step - 0.3) ** 2

    def best(chosen, jobs=1):
        study = optuna.create_study(sampler=chosen, direction="maximize")
        study.optimize(objective, 250, n_jobs=jobs)
        return study.best_value

    ours = [best(getattr(motewatch, sampler)(seed=seed)) for seed in range(5)]
    assert np.median(ours) > np.median([best(optuna.samplers.RandomSampler(seed)) for seed in range(5)])
    assert best(getattr(motewatch, sampler)(seed=0)) == ours[0]
    assert best(getattr(motewatch, sampler)(seed=0), jobs=2) > -3


def test_a_resumed_study_goes_on_as_if_it_had_never_stopped(sampler, tmp_path):
    whole, pickled = (optuna.create_study(sampler=getattr(motewatch, sampler)(seed=0)) for _ in range(2))
    whole.optimize(bowl, 42)
    for _ in range(6):
        pickled = pickle.loads(pickle.dumps(pickled))
        pickled.optimize(bowl, 7)
        journal = optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend(str(tmp_path / "log")))
        fresh = getattr(motewatch, sampler)(seed=0)
        stored = optuna.create_study(storage=journal, study_name="a", sampler=fresh, load_if_exists=True)
        stored.optimize(bowl, 7)
    assert [each.params for each in whole.trials] == [each.params for each in pickled.trials]
    assert [each.params for each in whole.trials] == [each.params for each in stored.trials]


def test_an_abandoned_trial_does_not_stop_the_steering(sampler):
    def best(chosen):
        study = optuna.create_study(sampler=chosen)
        study.optimize(bowl, 5)
        bowl(study.ask())
        study.optimize(bowl, 200)
        return study.best_value

    ours = np.median([best(getattr(motewatch, sampler)(seed=seed)) for seed in range(5)])
    assert ours < np.median([best(optuna.samplers.RandomSampler(seed)) for seed in range(5)]) / 3
