"""Putting reports back into rounds and runs as they arrive, with bounded memory."""

import math
from dataclasses import dataclass, field
from itertools import count, pairwise

import numpy as np

from motewatch.core.arrays import Array, Flags, Floats, Ints
from motewatch.core.compiled import compiled
from motewatch.detection.profile import NETWORK, NODE, POSITION, ROUND, Profile

WITNESSES = 5  # nodes that must agree, one after another, before time is believed to have gone back

# In a sorted or sampled file a round may look whole by chance, so recent rounds must have been whole too.
_LEAST_WHOLE_SHARE = 0.75
_SHORTEST_SPAN, _LONGEST_SPAN = 5, 50  # rounds over which that share is averaged, as a run begins and later
_MOST_CONFLICTS = 0.1  # past this share of nodes with differing reports, a round is a mix of several

MAX_NETWORKS = 10_000
MAX_NODES = 1_000_000  # remembered, over all networks; the longest silent network is forgotten first
MAX_WAITING = 500_000  # reports in rounds that are still open


@dataclass
class Ready:
    """Reports that can now be judged: those of rebuilt rounds with their features and runs, and those left alone."""

    in_rounds: list[Floats] = field(default_factory=list)
    features: list[Array] = field(default_factory=list)
    runs: list[Ints] = field(default_factory=list)
    alone: list[Floats] = field(default_factory=list)


@dataclass(frozen=True)
class Context:
    """For a whole file, in its order. `run` is -1, and `features` is NaN, for a report that stands alone."""

    features: Array
    run: Ints

    @property
    def rebuilt(self) -> Flags:
        return self.run >= 0


class _Network:
    def __init__(self, profile: Profile, run_numbers: "count[int]") -> None:
        self._features, self._measurements, self._run_numbers = profile.features, len(profile.columns), run_numbers
        self.open: list[Floats] = []
        self.earlier: list[Floats] = []  # of an earlier round, until it is clear whether they are merely late
        self.waiting = 0
        self.heard_at = 0.0
        self.whole_share, self.late = 1.0, 0
        self._begin_run()

    def _begin_run(self) -> None:
        self.run = next(self._run_numbers)
        self.first, self.span = math.inf, _SHORTEST_SPAN
        self.round = self.confirmed = -math.inf  # the latest round, and the latest that several nodes confirmed
        self.first_nodes = self.nodes = np.empty(0)
        self.memories, self.memory = np.empty((0, self._features.memory)), np.zeros(self._features.memory)

    def add(self, reports: Floats, ready: Ready) -> None:
        """Take consecutive reports of one round."""
        number = reports[0, ROUND]
        if self.earlier and self.earlier[0][0, ROUND] != number:
            self._treat_as_late(ready)
        if number > self.round:
            self.close(ready)
            self._open(reports)
        elif number == self.round and self.open:
            self._open(reports)
        elif number <= self.first or self.confirmed < number < self.round:
            self._go_back(reports, ready)
        else:
            self.late += len(reports)
            ready.alone.append(reports)

    def close(self, ready: Ready) -> None:
        self._treat_as_late(ready)
        if not self.open:
            return
        reports = self.open[0] if len(self.open) == 1 else np.concatenate(self.open)
        self.open, self.waiting = [], 0
        firsts, stands_for, unmixed = _first_reports(reports, self._measurements)
        distinct = reports[firsts]
        whole = self._features.is_whole(distinct)
        quality = (unmixed and whole) * len(reports) / (len(reports) + self.late)
        self.span = min(self.span + 1, _LONGEST_SPAN)
        self.whole_share, self.late = self.whole_share + (quality - self.whole_share) / self.span, 0
        nodes = distinct[:, NODE].copy()
        if self.round == self.first:
            self.first_nodes = nodes
        if len(nodes) >= self._quorum:
            self.confirmed = self.round
        if unmixed:  # even part of a round adds to its nodes' pasts
            slots = self._slots(nodes)
            features = self._features.of_round(distinct, self.memories, slots, self.memory)
        if not (unmixed and whole and self.whole_share >= _LEAST_WHOLE_SHARE):
            ready.alone.append(reports)
            return
        agrees = stands_for >= 0
        if not agrees.all():
            ready.alone.append(reports[~agrees])
            reports, stands_for = reports[agrees], stands_for[agrees]
        ready.in_rounds.append(reports)
        ready.features.append(features[stands_for])
        ready.runs.append(np.full(len(reports), self.run))

    @property
    def _quorum(self) -> int:
        return max(2, min(WITNESSES, len(self.first_nodes)))

    def _open(self, reports: Floats) -> None:
        self.round = reports[0, ROUND]
        self.first = min(self.first, self.round)
        self.open.append(reports)
        self.waiting += len(reports)

    def _go_back(self, reports: Floats, ready: Ready) -> None:
        """Is this a new run; or was the latest round a stray number from a faulty node?"""
        self.earlier.append(reports)
        self.waiting += len(reports)
        held, number = np.concatenate(self.earlier), reports[0, ROUND]
        self.earlier = [held]
        witnesses = np.unique(held[:, NODE])
        is_new_run = number <= self.first
        if number == self.first and len(self.first_nodes) >= WITNESSES:
            # A node that has yet to report for the first round is only late.
            witnesses = witnesses[np.isin(witnesses, self.first_nodes)]
        in_latest = len({node for part in self.open for node in part[:WITNESSES, NODE].tolist()})
        if len(witnesses) >= self._quorum and (is_new_run or in_latest < self._quorum):
            self.earlier = []
            self.close(ready)
            if is_new_run:
                self._begin_run()
            self.waiting = 0
            self._open(held)

    def _treat_as_late(self, ready: Ready) -> None:
        self.waiting -= sum(map(len, self.earlier))
        self.late += sum(map(len, self.earlier))
        ready.alone += self.earlier
        self.earlier = []

    def _slots(self, nodes: Floats) -> Ints:
        slots = np.searchsorted(self.nodes, nodes)
        if slots[-1] < len(self.nodes) and (self.nodes[slots] == nodes).all():
            return slots
        everyone = np.union1d(self.nodes, nodes)
        memories = np.zeros((len(everyone), self._features.memory))
        memories[np.searchsorted(everyone, self.nodes)] = self.memories
        self.nodes, self.memories = everyone, memories
        return np.searchsorted(everyone, nodes)


class Tracker:
    """Gives the same answers however its input is cut into batches."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._networks: dict[float, _Network] = {}  # the longest silent comes first
        self._run_numbers = count()

    def add(self, reports: Floats, now: float = 0.0) -> Ready:
        ready = Ready()
        placed = ~np.isnan(reports[:, [NODE, ROUND, NETWORK]]).any(axis=1)
        if not placed.all():
            ready.alone.append(reports[~placed])
            reports = reports[placed]
        if len(reports) and np.ptp(reports[:, NETWORK]):
            reports = reports[np.argsort(reports[:, NETWORK], kind="stable")]
        changes = np.flatnonzero((np.diff(reports[:, ROUND]) != 0) | (np.diff(reports[:, NETWORK]) != 0)) + 1
        for first, last in pairwise([0, *changes.tolist(), len(reports)] if len(reports) else []):
            key = reports[first, NETWORK]
            network = self._networks.pop(key) if key in self._networks else _Network(self._profile, self._run_numbers)
            self._networks[key] = network
            network.heard_at = now
            network.add(reports[first:last], ready)
        for key in np.unique(reports[:, NETWORK]):
            # Copies, so that an open round does not keep its whole batch alive.
            self._networks[key].open[:] = [
                part if part.base is None else part.copy() for part in self._networks[key].open
            ]
        self._forget(ready)
        return ready

    def close(self, silent_since: float = math.inf) -> Ready:
        """Close the open round of each network not heard from since then."""
        ready = Ready()
        for network in self._networks.values():
            if network.heard_at <= silent_since:
                network.close(ready)
        return ready

    def _forget(self, ready: Ready) -> None:
        nodes = sum(len(network.nodes) for network in self._networks.values())
        waiting = sum(network.waiting for network in self._networks.values())
        while len(self._networks) > MAX_NETWORKS or nodes > MAX_NODES or waiting > MAX_WAITING:
            network = self._networks.pop(next(iter(self._networks)))
            nodes, waiting = nodes - len(network.nodes), waiting - network.waiting
            network.close(ready)


def file_context(profile: Profile, reports: Floats) -> Context:
    """Run a whole file through a tracker. Positions must be the rows' numbers."""
    tracker, width = Tracker(profile), len(profile.features.names)
    context = Context(np.full((len(reports), width), np.nan, np.float32), np.full(len(reports), -1))
    for ready in (tracker.add(reports), tracker.close()):
        for members, features, runs in zip(ready.in_rounds, ready.features, ready.runs, strict=True):
            rows = members[:, POSITION].astype(int)
            context.features[rows], context.run[rows] = features, runs
    return context


def round_numbers(reports: Floats, runs: Ints) -> Ints:
    """A number from 0 for each report, shared by those of one round of one run."""
    rounds = np.unique(reports[:, ROUND], return_inverse=True)[1]
    return np.unique(runs * len(reports) + rounds, return_inverse=True)[1]


def round_sizes(reports: Floats, runs: Ints) -> Ints:
    """The number of reports in each report's round; 0 for one that stands alone."""
    rounds = round_numbers(reports, runs)
    return np.where(runs >= 0, np.bincount(rounds)[rounds], 0)


@compiled
def _first_reports(reports: Floats, measurements: int) -> tuple[Ints, Ints, bool]:
    """Each node's first report, by node; for every report, which of those it is or repeats (-1 if it conflicts);
    and whether they come from one round of one network."""
    order = np.argsort(reports[:, NODE], kind="mergesort")
    firsts, stands_for = np.empty(len(reports), np.int64), np.empty(len(reports), np.int64)
    nodes = conflicts = 0
    for row in order:
        if nodes and reports[row, NODE] == reports[firsts[nodes - 1], NODE]:
            same = True
            for column in range(measurements):
                same &= not abs(reports[row, column] - reports[firsts[nodes - 1], column]) > 0
            stands_for[row] = nodes - 1 if same else -1
            conflicts += not same
        else:
            firsts[nodes], stands_for[row] = row, nodes
            nodes += 1
    return firsts[:nodes], stands_for, conflicts <= _MOST_CONFLICTS * nodes
