"""Labelled telemetry: how it is split, and how its rows are weighted for learning."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator as Random

from motewatch.core.arrays import Array, Flags, Floats, Ints
from motewatch.core.errors import MotewatchError, choose
from motewatch.core.seeds import generator
from motewatch.detection.labels import attack_key
from motewatch.detection.leach.features import row_features
from motewatch.detection.leach.rounds import Context, file_context
from motewatch.detection.leach.telemetry import IS_CH, NETWORK, ROUND, TICKET
from motewatch.learning.samples import Samples, Split, hold_out

SPLITS = {"runs": "whole runs", "rounds": "the last rounds", "random": "random rows"}

_HONEST_NAMES = ("normal", "benign", "none", "honest", "ok", "no", "false", "0.0")
_LEAST_RUNS = 5
_LEAST_ROUNDS = 5
_MOST_LOSS = 0.25
_RESTARTS = 0.1
_LOSSY_SHARE = 0.35
_EASY_ROWS = 15_000


def find_honest(source: str, classes: tuple[str, ...]) -> int:
    keys = list(map(attack_key, classes))
    for name in _HONEST_NAMES:
        if name in keys:
            return keys.index(name)
    raise MotewatchError(f"{source} has no class for honest nodes among {', '.join(classes)}. Label them Normal, or 0.")


@dataclass(frozen=True)
class Labelled:
    reports: Floats
    labels: Ints
    classes: tuple[str, ...]
    honest: int
    seed: int

    @cached_property
    def context(self) -> Context:
        return file_context(self.reports)

    @property
    def has_order(self) -> bool:
        """Whether enough rounds could be rebuilt, with every class in them, to learn from."""
        rebuilt = np.bincount(self.labels[self.context.rebuilt], minlength=len(self.classes))
        return bool((2 * rebuilt >= np.bincount(self.labels)).all())

    def split(self, rows: Ints, share: float, random: Random, way: str | None = None) -> tuple[Split, str]:
        """Hold out about `share` of `rows`, in the strictest way that they allow, or in the given one."""
        ways = {"runs": self._whole_runs, "rounds": self._last_rounds, "random": self._random_rows}
        for name in ways if way is None else [choose("split", way, {name: name for name in ways})]:
            held = ways[name](rows, share, random) if self.has_order or name == "random" else None
            learnable = held is not None and len(np.unique(self.labels[rows[~held]])) == len(
                np.unique(self.labels[rows])
            )
            if held is not None and learnable and (name == "random" or (self.labels[rows[held]] != self.honest).any()):
                return (rows[~held], rows[held]), name
        raise MotewatchError(
            f"This table has too few {way}, or too little order, to hold some out. Use --split random."
        )

    def samples(self, rows: Ints, in_context: bool, random: Random) -> Samples:
        """Rows to learn from. Context comes also from a copy with reports and pasts lost, as they are in use."""
        rows = rows[self.context.rebuilt[rows]] if in_context else rows
        chance = self._chance_of_keeping(rows)
        kept = random.random(len(rows)) < chance
        rows, weights = rows[kept], 1 / chance[kept]
        if not in_context:
            return Samples(row_features(self.reports[rows]), self.labels[rows], len(self.classes), weights)
        again = self._lossy.rebuilt[rows] & (random.random(len(rows)) < _LOSSY_SHARE)
        inputs = np.vstack([self.context.features[rows], self._lossy.features[rows[again]]])
        return Samples(
            inputs, self.labels[np.append(rows, rows[again])], len(self.classes), np.append(weights, weights[again])
        )

    def _chance_of_keeping(self, rows: Ints) -> Floats:
        """Honest members are nine rows in ten and teach little, unless other members attack in their round."""
        is_member, is_honest = ~(self.reports[rows, IS_CH] > 0), self.labels[rows] == self.honest
        easy = is_member & is_honest
        if self.has_order:
            rounds = self.context.run[rows] + 1j * np.nan_to_num(self.reports[rows, ROUND])
            easy &= ~np.isin(rounds, rounds[is_member & ~is_honest])
        return np.where(easy, min(1, max(0.05, _EASY_ROWS / max(1, easy.sum()))), 1.0)

    @cached_property
    def _lossy(self) -> Context:
        random = generator(self.seed)
        loss = random.uniform(0, _MOST_LOSS, self.context.run.max() + 2)[self.context.run]
        heard = np.flatnonzero(random.random(len(loss)) >= loss)
        heard = heard[self.context.rebuilt[heard]]
        heard = heard[np.argsort(self.context.run[heard], kind="stable")]
        reports = self.reports[heard]
        # Each new network number stands for a listener that tunes in partway through a run.
        tunes_in = (np.diff(reports[:, ROUND], prepend=0) != 0) & (random.random(len(heard)) < _RESTARTS)
        reports[:, NETWORK] = np.cumsum(tunes_in | (np.diff(self.context.run[heard], prepend=0) != 0))
        reports[:, TICKET] = np.arange(len(heard))
        partial = file_context(reports)
        context = Context(np.empty_like(self.context.features), np.full(len(loss), -1))
        context.features[heard], context.run[heard] = partial.features, partial.run
        return context

    def runs_of(self, rows: Ints) -> tuple[Ints, Array]:
        """Each row's run, numbered from 0, and each run's commonest attack. A lone row joins the run before it."""
        run, rebuilt = self.context.run, self.context.rebuilt
        latest = np.maximum.accumulate(np.where(rebuilt, np.arange(len(run)), rebuilt.argmax()))
        runs = np.unique(run[latest[rows]], return_inverse=True)[1]
        attacks = np.zeros((runs.max() + 1, len(self.classes)))
        np.add.at(attacks, (runs, self.labels[rows]), np.where(self.labels[rows] == self.honest, 1e-12, 1))
        return runs, attacks.argmax(axis=1)

    def _whole_runs(self, rows: Ints, share: float, random: Random) -> Flags | None:
        runs, kinds = self.runs_of(rows)
        # Each attack needs a run on both sides.
        if (
            len(kinds) < _LEAST_RUNS
            or (np.delete(np.bincount(kinds, minlength=len(self.classes)), self.honest) == 1).any()
        ):
            return None
        return np.isin(runs, hold_out(kinds, share, random)[1])

    def _last_rounds(self, rows: Ints, share: float, random: Random) -> Flags | None:
        runs, rounds = self.runs_of(rows)[0], np.nan_to_num(self.reports[rows, ROUND], nan=-np.inf)
        held = np.zeros(len(rows), bool)
        for members in np.split(np.argsort(runs, kind="stable"), np.cumsum(np.bincount(runs))[:-1]):
            if len(np.unique(rounds[members])) >= _LEAST_ROUNDS:
                held[members] = rounds[members] >= np.quantile(rounds[members], 1 - share, method="higher")
        return held

    def _random_rows(self, rows: Ints, share: float, random: Random) -> Flags:
        return np.isin(np.arange(len(rows)), hold_out(self.labels[rows], share, random)[1])
