"""Putting reports back into rounds and runs as they arrive, with bounded memory."""

import math
from dataclasses import dataclass, field
from itertools import count, pairwise

import numpy as np

from motewatch.core.arrays import Array, Floats, Ints
from motewatch.detection.leach.features import FEATURES, MEMORY, distinct_reports, round_features
from motewatch.detection.leach.telemetry import NETWORK, NODE, ROUND, TICKET

WITNESSES = 5  # nodes that must agree, one after another, before time is believed to have gone back

# In a sorted or sampled file a round may look whole by chance, so recent rounds must have been whole too.
_LEAST_TRUST = 0.75
_SHORTEST_TRUST, _LONGEST_TRUST = 5, 50  # rounds over which that share is averaged, as a run begins and later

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
    def rebuilt(self) -> Array:
        return self.run >= 0


class _Network:
    def __init__(self, run_numbers: "count[int]") -> None:
        self._run_numbers = run_numbers
        self.open: list[Floats] = []
        self.doubtful: list[Floats] = []  # of an earlier round, until it is clear whether they are merely late
        self.waiting = 0
        self.heard_at = 0.0
        self.trust, self.late = 1.0, 0
        self._begin_run()

    def _begin_run(self) -> None:
        self.run = next(self._run_numbers)
        self.first, self.trust_span = math.inf, _SHORTEST_TRUST
        self.round = self.settled = -math.inf  # the latest round, and the latest that several nodes confirmed
        self.founders = self.nodes = np.empty(0)
        self.memories, self.memory = np.empty((0, MEMORY)), np.zeros(MEMORY)

    def add(self, reports: Floats, ready: Ready) -> None:
        """Take consecutive reports of one round."""
        number = reports[0, ROUND]
        if self.doubtful and self.doubtful[0][0, ROUND] != number:
            self._dismiss(ready)
        if number > self.round:
            self.close(ready)
            self._open(reports)
        elif number == self.round and self.open:
            self._open(reports)
        elif number <= self.first or self.settled < number < self.round:
            self._question(reports, ready)
        else:
            self.late += len(reports)
            ready.alone.append(reports)

    def close(self, ready: Ready) -> None:
        self._dismiss(ready)
        if not self.open:
            return
        reports = self.open[0] if len(self.open) == 1 else np.concatenate(self.open)
        self.open, self.waiting = [], 0
        firsts, stands_for, unmixed, whole = distinct_reports(reports)
        quality = (unmixed and whole) * len(reports) / (len(reports) + self.late)
        self.trust_span = min(self.trust_span + 1, _LONGEST_TRUST)
        self.trust, self.late = self.trust + (quality - self.trust) / self.trust_span, 0
        nodes = reports[firsts, NODE]
        if self.round == self.first:
            self.founders = nodes
        if len(nodes) >= self._quorum:
            self.settled = self.round
        if unmixed:  # even part of a round adds to its nodes' pasts
            slots = self._slots(nodes)
            features = round_features(reports[firsts], self.memories, slots, self.memory)
        if not (unmixed and whole and self.trust >= _LEAST_TRUST):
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
        return max(2, min(WITNESSES, len(self.founders)))

    def _open(self, reports: Floats) -> None:
        self.round = reports[0, ROUND]
        self.first = min(self.first, self.round)
        self.open.append(reports)
        self.waiting += len(reports)

    def _question(self, reports: Floats, ready: Ready) -> None:
        """Is this a new run; or was the latest round a stray number from a faulty node?"""
        self.doubtful.append(reports)
        self.waiting += len(reports)
        held, number = np.concatenate(self.doubtful), reports[0, ROUND]
        self.doubtful = [held]
        witnesses = np.unique(held[:, NODE])
        is_new_run = number <= self.first
        if number == self.first and len(self.founders) >= WITNESSES:
            # A node that has yet to report for the first round is only late.
            witnesses = witnesses[np.isin(witnesses, self.founders)]
        in_latest = len({node for part in self.open for node in part[:WITNESSES, NODE].tolist()})
        if len(witnesses) >= self._quorum and (is_new_run or in_latest < self._quorum):
            self.doubtful = []
            self.close(ready)
            if is_new_run:
                self._begin_run()
            self.waiting = 0
            self._open(held)

    def _dismiss(self, ready: Ready) -> None:
        self.waiting -= sum(map(len, self.doubtful))
        self.late += sum(map(len, self.doubtful))
        ready.alone += self.doubtful
        self.doubtful = []

    def _slots(self, nodes: Floats) -> Ints:
        slots = np.searchsorted(self.nodes, nodes)
        if slots[-1] < len(self.nodes) and (self.nodes[slots] == nodes).all():
            return slots
        everyone = np.union1d(self.nodes, nodes)
        memories = np.zeros((len(everyone), MEMORY))
        memories[np.searchsorted(everyone, self.nodes)] = self.memories
        self.nodes, self.memories = everyone, memories
        return np.searchsorted(everyone, nodes)


class Tracker:
    """Gives the same answers however its input is cut into batches."""

    def __init__(self) -> None:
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
            network = self._networks.pop(key) if key in self._networks else _Network(self._run_numbers)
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


def file_context(reports: Floats) -> Context:
    """Run a whole file through a tracker. Tickets must be the rows' positions."""
    tracker = Tracker()
    context = Context(np.full((len(reports), len(FEATURES)), np.nan, np.float32), np.full(len(reports), -1))
    for ready in (tracker.add(reports), tracker.close()):
        for members, features, runs in zip(ready.in_rounds, ready.features, ready.runs, strict=True):
            rows = members[:, TICKET].astype(int)
            context.features[rows], context.run[rows] = features, runs
    return context
