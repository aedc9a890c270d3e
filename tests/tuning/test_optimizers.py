import numpy as np
import pytest
from scipy import stats

from motewatch import Choice, Integer, MotewatchError, Real
from motewatch.core.cache import open_cache
from motewatch.core.workers import workers
from motewatch.tuning.optimizers import OPTIMIZERS, Run, parse_optimizer
from motewatch.tuning.search import Engine, search
from motewatch.tuning.space import Branch, Space

FUNCTIONS = {
    "sphere": lambda z: (z**2).sum(axis=1),
    "rastrigin": lambda z: (z**2 - 10 * np.cos(2 * np.pi * z) + 10).sum(axis=1),
    "rosenbrock": lambda z: (100 * (z[:, 1:] + 1 - (z[:, :-1] + 1) ** 2) ** 2 + z[:, :-1] ** 2).sum(axis=1),
    "ackley": lambda z: -20 * np.exp(-0.2 * np.sqrt((z**2).mean(axis=1))) - np.exp(np.cos(2 * np.pi * z).mean(axis=1)),
}


def least(name, function, seed, budget, dimensions):
    optimum = np.random.default_rng(seed).uniform(0.1, 0.9, dimensions)
    run = Run(parse_optimizer(name), Space({str(axis): Real(0, 1) for axis in range(dimensions)}), budget, seed)
    best, spent = np.inf, 0
    while len(points := run.ask()):
        losses = FUNCTIONS[function](10 * (points - optimum))
        best, spent = min(best, losses.min()), spent + len(points)
        run.tell(losses)
    assert spent == budget
    return best


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("name", ["pso", "lyrebird"])
def test_swarms_beat_random_search_on_shifted_functions(name, function):
    wins = sum(least(name, function, seed, 1000, 5) < least("random", function, seed, 1000, 5) for seed in range(40))
    assert stats.binomtest(wins, 40, alternative="greater").pvalue < 0.001


def test_bayesian_search_beats_random_search_on_a_small_budget():
    assert (
        sum(least("bayesian", "sphere", seed, 36, 3) < least("random", "sphere", seed, 36, 3) for seed in range(8)) >= 7
    )


def test_dimensions_cover_their_ranges_evenly():
    shares = np.linspace(0, 1, 4000)
    assert np.bincount([Integer(2, 5).value(share) for share in shares]).tolist() == [0, 0, 1000, 1000, 1000, 1000]
    assert [Real(0.01, 100, log=True).value(share) for share in (0, 0.5, 1)] == [0.01, 1, 100]
    for dimension, value in ((Integer(1, 400, log=True), 7), (Choice("abc"), "c"), (Real(-1, 3), 0.5)):
        assert dimension.value(dimension.share(value)) == value


def test_a_real_is_a_float_even_at_a_whole_end():
    """To scikit-learn, max_features=1 is one feature and 1.0 is all of them."""
    assert [repr(Real(*ends).value(share)) for ends, share in [((0.1, 1), 1), ((0, 0.5), 0), ((2, 2), 0.3)]] == [
        "1.0",
        "0.0",
        "2.0",
    ]


@pytest.mark.parametrize("dimension", [Real(1e6, 1e6 + 1), Real(0.9999990, 0.9999999, log=True), Real(-5.000001, -5)])
def test_a_narrow_range_keeps_its_values(dimension):
    shares = np.linspace(0, 1, 1000)
    assert [dimension.share(dimension.value(share)) for share in shares] == pytest.approx(shares, abs=1e-4)


@pytest.mark.parametrize("make", [lambda: Real(0, np.inf), lambda: Integer(0.5, 3), lambda: Choice([])])
def test_an_impossible_dimension_is_refused(make):
    with pytest.raises(MotewatchError):
        make()


def test_a_grid_is_full_and_fits_its_budget():
    space = Space({"a": Integer(1, 3), "b": Choice("xy"), "c": Real(0, 1)})
    points = {tuple(space.decode(point).values()) for point in space.grid(30)}
    assert points == {(a, b, c) for a in (1, 2, 3) for b in "xy" for c in (0, 0.25, 0.5, 0.75, 1)}


class Bowl:
    key, parts, headline = "bowl", 2, "loss"

    def __init__(self):
        self.calls = []

    def evaluate(self, parameters, part):
        self.calls.append((repr(parameters), part))
        if parameters["shape"] == "broken":
            raise RuntimeError("no fit")
        return (parameters["x"] - 3) ** 2 + parameters.get("lift", 0)

    def combine(self, parts):
        return {"loss": sum(parts)}


SPACE = Space({"shape": Branch({"low": {}, "high": {"lift": Integer(1, 2)}, "broken": {}}), "x": Integer(0, 7)})


def run_search(objective, name, jobs=1, cache=False, space=SPACE, **options):
    with open_cache(cache) as store, workers(jobs) as executor:
        return search(objective, space, parse_optimizer(name), 80, 1, Engine(executor, store), **options)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_contract(name, tmp_path):
    bowl = Bowl()
    result = run_search(bowl, name, cache=tmp_path / "cache")
    assert result.scores["loss"] == min(trial.scores["loss"] for trial in result.trials) <= 2
    assert len(bowl.calls) == len(set(bowl.calls)) == 2 * result.distinct
    assert result.distinct <= result.proposals == len(result.trials) <= 80
    assert result.failed == sum("broken" in call for call, part in bowl.calls if part == 0) > 0
    assert result.errors == ("RuntimeError: no fit",)
    assert run_search(Bowl(), name, jobs=3) == result

    again = Bowl()
    replay = run_search(again, name, cache=tmp_path / "cache")
    assert replay.trials == result.trials
    assert replay.cached == result.distinct - result.failed
    assert all("broken" in call for call, _ in again.calls)


def test_stopping_rules():
    assert run_search(Bowl(), "lyrebird", goal=lambda scores: scores["loss"] < 20).stopped_by == "goal"
    assert run_search(Bowl(), "random", seconds=1e-9).stopped_by == "time"
    with pytest.raises(MotewatchError, match=r"failed to fit.*no fit"):
        run_search(Bowl(), "pso", space=Space({"shape": Choice(["broken"])}))
