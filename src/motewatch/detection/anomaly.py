"""Test and refit a detector that learns from ordinary traffic alone."""

from dataclasses import dataclass, replace

import numpy as np

from motewatch.core.arrays import Ints
from motewatch.core.errors import MotewatchError
from motewatch.core.results import to_json
from motewatch.core.seeds import generator
from motewatch.detection.dataset import SPLITS, LabelledReports
from motewatch.detection.detector import ROW, SUSPECTS, Detector
from motewatch.detection.guards import GuardTraining, least_threshold, too_few
from motewatch.detection.training import bare_detector, score_rows
from motewatch.learning.schema import Schema
from motewatch.learning.selection import FOLDS, TEST_SPLIT
from motewatch.learning.training import TestedModel

FALSE_ALARMS = 0.01


@dataclass(frozen=True)
class AnomalyTraining:
    """Labels, if there are any, say which reports to learn from and to score. Without them, all count as ordinary."""

    data: LabelledReports
    schema: Schema
    normal: str | None  # what the labels call the honest class; None if there are none
    max_false_alarms: float | None

    def train(self, test_share: float, way: str | None) -> TestedModel:
        everything = np.arange(len(self.data.labels))
        (learn, test), way = self.data.split(everything, test_share, generator(self.data.seed, TEST_SPLIT), way)
        trial, data, _ = self.fit(learn)
        metrics, answers = score_rows(data, trial, test)
        final, _, ordinary = self.fit(everything)
        count, role = int(data.profile.suspects(data.reports[ordinary]).sum()), data.profile.roles[1]
        share = self._share
        notes = [
            f"The threshold flags about {share:.3%} of the held-out reports of ordinary {role}s.".replace(".000", "")
        ]
        if least_threshold(np.zeros(count), share) is None:
            if self.max_false_alarms is not None:
                raise too_few(share, count, role)
            notes = [
                f"{count:,} reports are too few to promise {share:.0%} false alarms. The threshold is above them all."
            ]
        if left := len(everything) - len(ordinary):
            why = "are labelled as attacks" if self.normal else "come from nodes that were far out for a time"
            notes.append(f"Not learned from: {left:,} reports that {why}.")
        if self.normal is None:
            notes.append("There are no labels, so every alarm on the held-out rows counts as a false one.")
        return TestedModel(replace(final, metrics=to_json(metrics)), metrics, answers, None, SPLITS[way], tuple(notes))

    def fit(self, rows: Ints) -> tuple[Detector, LabelledReports, Ints]:
        """A detector, the reports with its features, and the rows that it took to be ordinary."""
        data, random = self.data, generator(self.data.seed, FOLDS)
        rows = rows[data.labels[rows] == data.honest]
        if self.normal is None:
            rows = rows[~GuardTraining(data, random).hostile(rows)]
        data = data.adapted(rows)
        guards = GuardTraining(data, random).guards(rows, self._share, far=False)
        if ROW not in guards or not all(SUSPECTS in each for each in guards.values()):
            raise MotewatchError(f"This table has too few reports of ordinary {data.profile.roles[1]}s to learn from.")
        return replace(bare_detector(data, self.schema, rows), guards=guards, normal=self.normal), data, rows

    @property
    def _share(self) -> float:
        return FALSE_ALARMS if self.max_false_alarms is None else self.max_false_alarms
