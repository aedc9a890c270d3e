"""A LEACH network under attack, round by round. Every counter is a count of the protocol's events."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.random import Generator as Random
from scipy.spatial import KDTree

from motewatch.core.arrays import Flags, Floats, Ints
from motewatch.core.progress import OnProgress, Progress
from motewatch.core.seeds import generator
from motewatch.detection.leach import columns as t

NORMAL = "Normal"
ATTACKS = ("Blackhole", "Grayhole", "Flooding", "TDMA", "Sinkhole", "Sybil")
_BLACKHOLE, _GRAYHOLE, _FLOODING, _TDMA, _SINKHOLE, _SYBIL = range(1, 7)
LIES = ("none", "member", "counters")

_NODE, _ROUND, _ATTACK = range(t.AT_BS + 1, t.AT_BS + 4)  # the columns that follow a report's own

MAX_NODES = 20_000
ROUND_SECONDS = 50
_EPOCH = 20  # rounds in which each node is head once, so one node in twenty is a head
_DATA_BITS, _CONTROL_BITS = 8 * (500 + 25), 8 * 25
_SLOTS = int(ROUND_SECONDS / (8 * _DATA_BITS / 1e6))  # at 1 Mbit/s, spread eightfold so that clusters do not clash
_ADVERT_RANGE = 100 * math.sqrt(2)
_ADVERT_SLOTS = 200  # adverts that pick the same one are lost
_MOST_ADVERTS = 50
MOST_IDENTITIES = 5  # that a Sybil attacker makes up
_LOSS = 0.01

# The first-order radio model, in joules a bit.
_ELECTRONICS, _FREE_SPACE, _MULTIPATH, _AGGREGATION = 50e-9, 10e-12, 0.0013e-12, 5e-9
_HEARING = _DATA_BITS * (_ELECTRONICS + _AGGREGATION)  # joules for a packet that a head takes in


@dataclass(frozen=True)
class Network:
    nodes: int
    rounds: int
    energy: float  # joules a node
    attacks: tuple[str, ...]  # shared out among the attackers
    attackers: float  # their share of the nodes
    intensity: float
    lie: str  # what an attacker reports in place of the truth
    base_counts: bool  # whether the table has the base station's counts


def _sending(bits: int, metres: Floats | float) -> Floats:
    return bits * (_ELECTRONICS + np.maximum(_FREE_SPACE * np.square(metres), _MULTIPATH * np.power(metres, 4)))


def _frames(joins: Ints, nodes: int) -> Ints:
    """In a round. A node on its own has no schedule, and keeps to one slot in a frame as long as the network's."""
    frames: Ints = np.maximum(1, _SLOTS // (np.where(joins > 0, joins, min(nodes, 100)) + 1))
    return frames


class _Run:
    def __init__(self, network: Network, random: Random) -> None:
        self.network, self.random = network, random
        self.lying, self.counting = random.spawn(2)  # streams of their own, so that they change nothing else
        side = 10 * math.sqrt(network.nodes)
        self.positions = random.uniform(0, side, (network.nodes, 2))
        self.attack = np.zeros(network.nodes, np.int64)
        if network.attacks:
            attackers = random.permutation(network.nodes)[: math.ceil(network.attackers * network.nodes)]
            self.attack[attackers] = np.resize([ATTACKS.index(name) + 1 for name in network.attacks], len(attackers))
        # A made-up identity is one more node in its maker's place, and has a share of its maker's battery.
        identities = max(1, round(network.intensity * MOST_IDENTITIES))
        owners = np.append(np.arange(network.nodes), np.repeat(np.flatnonzero(self.attack == _SYBIL), identities))
        self.positions, self.attack = self.positions[owners], self.attack[owners]
        self.battery = network.energy / np.bincount(owners)[owners]
        self.to_base = np.hypot(*(self.positions - (side / 2, side + 75)).T)
        self.has_served = np.zeros(len(owners), bool)

    def rounds(self) -> Iterator[Floats]:
        """Each round's reports. No node does more than its battery pays for, and a dead one sends no report."""
        for number in range(self.network.rounds):
            alive = np.flatnonzero(self.battery > 0)
            is_head = self._elect(alive, number)
            # A node that cannot pay for its part in forming the clusters is dead, and they form without it.
            while len(alive):
                reports, attack = np.zeros((len(alive), _ATTACK + 1)), self.attack[alive]
                attack *= is_head | (attack == _SYBIL)
                head, spent = self._form_clusters(alive, is_head, attack, reports)
                dead = spent > self.battery[alive]
                if not dead.any():
                    break
                if (dead & is_head).any():  # without their adverts, the others have less to pay
                    dead &= is_head
                self.battery[alive[dead]] = 0
                alive, is_head = alive[~dead], is_head[~dead]
            else:
                return
            self.battery[alive] -= spent
            reports[:, t.ENERGY] = spent + self._carry_data(alive, head, attack, reports)
            reports[:, t.IS_CH], reports[:, _NODE] = is_head, alive
            reports[:, _ROUND], reports[:, _ATTACK] = number, attack
            # The base station has the number after the last node's.
            reports[:, t.HEAD] = np.where(is_head, alive, np.where(head >= 0, alive[head], len(self.battery)))
            reports[:, t.AT_BS] = self.counting.binomial(reports[:, t.TO_BS].astype(int), 1 - _LOSS)
            if self.network.lie != "none":
                self._lie(reports, alive, head, is_head & (attack > 0))
            yield reports

    def _lie(self, reports: Floats, alive: Ints, head: Ints, liars: Flags) -> None:
        """Rewrite what attacking heads say of themselves. The base station's count is not theirs to change."""
        if self.network.lie == "member":
            members = np.flatnonzero((head >= 0) & (reports[:, _ATTACK] == 0))
            for liar in np.flatnonzero(liars) if len(members) else ():
                others = members[head[members] != liar]  # to name itself as its head would give it away
                reports[liar, : t.AT_BS] = reports[self.lying.choice(others if len(others) else members), : t.AT_BS]
            return
        told, joins = reports[liars], reports[liars, t.JOIN_R].astype(int)
        frames, to_base = _frames(joins, len(alive)), self.to_base[alive[liars]]
        received = self.lying.binomial(frames * joins, 1 - _LOSS)
        told[:, t.ENERGY] += (frames - told[:, t.TO_BS]) * _sending(_DATA_BITS, to_base)
        told[:, t.ENERGY] += (received - told[:, t.DATA_R]) * _HEARING
        told[:, t.ADV_S], told[:, t.SCH_S], told[:, t.DATA_R] = 1, joins > 0, received
        told[:, t.TO_BS], told[:, t.DIST_TO_BS] = frames, to_base
        reports[liars] = told

    def _elect(self, alive: Ints, number: int) -> Flags:
        """LEACH's rotating threshold. An attacker ignores its turn, and stands the more often the fiercer it is.
        A Sybil attacker never stands."""
        if number % _EPOCH == 0:
            self.has_served[:] = False
        fair = np.where(self.has_served[alive], 0, 1 / (_EPOCH - number % _EPOCH))
        chance = np.where(self.attack[alive] > 0, max(1 / _EPOCH, self.network.intensity / 2), fair)
        is_head: Flags = (self.random.random(len(alive)) < chance) & (self.attack[alive] != _SYBIL)
        self.has_served[alive[is_head]] = True
        return is_head

    def _form_clusters(self, alive: Ints, is_head: Flags, attack: Ints, reports: Floats) -> tuple[Ints, Floats]:
        """Adverts, joins and schedules. Returns each member's head (-1 for none), and the energy spent."""
        count, heads = len(alive), np.flatnonzero(is_head)
        floods = attack == _FLOODING
        most = max(2, round(self.network.intensity * _MOST_ADVERTS))
        adverts = np.where(floods, self.random.integers(max(2, most // 5), most + 1, count), is_head)
        loudness = np.where(floods | (attack == _SINKHOLE), 2.0, 1.0)
        points = self.positions[alive]
        pairs = KDTree(points).sparse_distance_matrix(KDTree(points[heads]), 2 * _ADVERT_RANGE, output_type="ndarray")
        order = np.argsort(pairs["i"] * count + pairs["j"])  # the tree's own order may differ between versions
        listener, sender, apart = pairs["i"][order], heads[pairs["j"][order]], pairs["v"][order]
        audible = (listener != sender) & (apart <= _ADVERT_RANGE * loudness[sender])
        on_air = np.bincount(listener, adverts[sender] * audible, count)
        clear = (1 - _LOSS) * (1 - 1 / _ADVERT_SLOTS) ** np.maximum(on_air - 1, 0)
        heard = self.random.binomial(adverts[sender] * audible, clear[listener])

        # A member joins the head that it heard loudest.
        options = np.flatnonzero((heard > 0) & ~is_head[listener])
        faintness, least = apart[options] / loudness[sender[options]], np.full(count, np.inf)
        np.minimum.at(least, listener[options], faintness)
        options = options[faintness == least[listener[options]]]
        members, firsts = np.unique(listener[options], return_index=True)
        head, distance = np.full(count, -1), np.zeros(count)
        head[members], distance[members] = sender[options[firsts]], apart[options[firsts]]
        reports[:, t.JOIN_S] = head >= 0
        head[self.random.random(count) < _LOSS] = -1  # the request was lost
        joined = head >= 0
        joins = np.bincount(head[joined], minlength=count)
        # A scheduling attacker tells each member its slot apart, so that none sees the clash.
        schedules = np.where(attack == _TDMA, joins, joins > 0)

        reports[:, t.ADV_S], reports[:, t.ADV_R] = adverts, np.bincount(listener, heard, count)
        reports[:, t.JOIN_R], reports[:, t.SCH_S], reports[:, t.SCH_R] = joins, schedules, joined
        reports[:, t.DIST_TO_CH] = distance * joined
        reports[:, t.SEND_CODE] = np.cumsum(is_head)[head] * joined
        received = reports[:, t.ADV_R] + joins + joined
        spent = (adverts + schedules) * _sending(_CONTROL_BITS, _ADVERT_RANGE * loudness)
        spent += reports[:, t.JOIN_S] * _sending(_CONTROL_BITS, distance) + received * _CONTROL_BITS * _ELECTRONICS
        return head, spent

    def _carry_data(self, alive: Ints, head: Ints, attack: Ints, reports: Floats) -> Floats:
        """The TDMA frames: a slot for each member, and one in which the head sends their digest to the base station.
        Returns the energy spent."""
        count, intensity = len(alive), self.network.intensity
        joins = reports[:, t.JOIN_R].astype(int)
        members = self.random.permutation(np.flatnonzero(head >= 0))
        members = members[np.argsort(head[members], kind="stable")]
        cluster = head[members]
        place = np.arange(len(members)) - np.searchsorted(cluster, cluster)
        sharing = np.where(attack == _TDMA, np.maximum(2, np.ceil(intensity**2 * joins)), 1).astype(int)[cluster]
        slot = place // sharing
        collides = np.minimum(joins[cluster] - slot * sharing, sharing) > 1
        frames = _frames(joins, count)

        packet = _sending(_DATA_BITS, reports[members, t.DIST_TO_CH])
        sent = (frames[cluster] * self._drain(alive[members], frames[cluster] * packet)).astype(int)
        arrived = self.random.binomial(sent * ~collides, 1 - _LOSS)
        received = np.bincount(cluster, arrived, count)
        # A head has a digest to send for every frame, unless its whole cluster was silenced.
        digests = frames * (head < 0) * ((joins == 0) | (received > 0))
        passed = np.select(
            [attack == _BLACKHOLE, np.isin(attack, (_GRAYHOLE, _SINKHOLE))], [0.0, 1 - 0.9 * intensity], 1.0
        )
        forwarded = self.random.binomial(digests, passed)
        forwarding = _sending(_DATA_BITS, self.to_base[alive])
        awake = self._drain(alive, received * _HEARING + forwarded * forwarding)
        received, forwarded = np.floor(received * awake), np.floor(forwarded * awake)

        reports[members, t.RANK], reports[members, t.DATA_S] = slot + 1, sent
        reports[:, t.DATA_R], reports[:, t.TO_BS] = received, forwarded
        reports[:, t.DIST_TO_BS] = self.to_base[alive] * (forwarded > 0)
        spent: Floats = received * _HEARING + forwarded * forwarding
        spent[members] += sent * packet
        return spent

    def _drain(self, nodes: Ints, joules: Floats) -> Floats:
        """Pay for a round's work from the batteries. Returns the share of it that each node does before it stops."""
        paid = np.minimum(joules, self.battery[nodes])
        self.battery[nodes] -= paid
        share: Floats = np.divide(paid, joules, out=np.ones(len(nodes)), where=joules > 0)
        return share


def simulate_runs(
    runs: int,
    nodes: int,
    rounds: int,
    energy: float,
    attacks: tuple[str, ...],
    attackers: float | None,
    intensity: float | None,
    lie: str,
    base_counts: bool,
    seed: int,
    progress: OnProgress,
) -> pl.DataFrame:
    """Runs take the attacks in turn, then all at once, then none. Each draws the settings that are None."""
    turns = [*((name,) for name in attacks), *[attacks] * (len(attacks) > 1), ()] if runs >= len(attacks) else [attacks]
    # One form of table for all runs, so allow for the most identities that any could have.
    packs_ids = nodes * (1 + MOST_IDENTITIES * ("Sybil" in attacks)) < t.PACKED_NODES
    frames = []
    for number in range(runs):
        random = generator(seed, number)
        share, force = float(random.choice([0.1, 0.3, 0.5])), random.uniform(0.2, 1)
        share = share if attackers is None else attackers
        network = Network(
            nodes, rounds, energy, turns[number % len(turns)], share, intensity or force, lie, base_counts
        )
        frames.append(_simulate_run(network, number, packs_ids, random))
        progress(Progress("Runs", number + 1, runs))
    return pl.concat(frames)


def _simulate_run(network: Network, number: int, packs_ids: bool, random: Random) -> pl.DataFrame:
    """In WSN-DS's columns; or, past the nodes that its ids can hold, with plain run, round, node and head."""
    values = np.vstack([np.empty((0, _ATTACK + 1)), *_Run(network, random).rounds()])
    whole = values.astype(np.int64)
    rounds, node, head = whole[:, _ROUND], whole[:, _NODE], whole[:, t.HEAD]
    real = (t.DIST_TO_CH, t.DIST_TO_BS, t.ENERGY)
    measured = {name: values[:, at].round(5) if at in real else whole[:, at] for at, name in enumerate(t.MEASUREMENTS)}
    measured |= {t.AT_BS_NAMES[0]: whole[:, t.AT_BS]} if network.base_counts else {}
    time = {"Time": (rounds + 1) * ROUND_SECONDS, "Is_CH": measured["Is_CH"]}
    if packs_ids:
        stamp = ((rounds // _EPOCH + 1) * 100 + rounds % _EPOCH + 1) * t.PACKED_NODES
        names = {"id": stamp + node, **time, "who CH": stamp + head}
    else:
        names = {"run": np.full(len(node), number + 1), "round": rounds + 1, "node": node, **time, "head": head}
    return pl.DataFrame(names | measured | {t.LABEL: pl.Series([NORMAL, *ATTACKS]).gather(whole[:, _ATTACK])})
