"""A paper's tables and figures, from the results of its protocol."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from motewatch.core.arrays import Floats
from motewatch.core.seeds import generator
from motewatch.core.tables import column_key
from motewatch.coverage.published import COLUMNS, formula_grid
from motewatch.detection.labels import attack_key
from motewatch.learning.explanation import explain, impurity_importance
from motewatch.learning.metrics import regression_metrics
from motewatch.learning.predictor import Predictor
from motewatch.learning.uncertainty import Neighbourhood
from motewatch.report import charts, sections
from motewatch.report.document import Block, Heading, Picture, Tabular
from motewatch.studies.data import StudyData
from motewatch.studies.protocol import DEFAULT, Entry, Paper
from motewatch.studies.runner import Result, fit_and_test

NAMES = {"rmse": "RMSE", "mae": "MAE", "mse": "MSE", "r2": "R²", "r": "R", "f1": "F1", "macro_f1": "macro-F1"}
_QUANTITY = "barriers"


@dataclass(frozen=True)
class Row:
    """One method on one table.

    Attributes:
        data: The table's name.
        method: The method's name in the paper, or "Motewatch's default".
        runs: How many times it was run.
        published: The paper's scores for it; none unless the table is the paper's own.
        reproduced: Our scores on held-out rows, as means over the runs.
    """

    data: str
    method: str
    runs: int
    published: dict[str, float]
    reproduced: dict[str, float]


@dataclass(frozen=True)
class Study:
    paper: Paper
    data: StudyData
    results: dict[str, list[Result]]
    seed: int
    exact_means: Callable[[], Floats]

    def rows(self) -> list[Row]:
        return [
            Row(
                self.data.name,
                entry.label,
                len(self.results[entry.label]),
                dict(entry.published) if self.data.comparable else {},
                {
                    name: float(np.mean([each.score(name) for each in self.results[entry.label]]))
                    for name in self.paper.metrics
                },
            )
            for entry in self.paper.entries
            if entry.group != "varied"
        ]

    def group(self, name: str = "main") -> list[tuple[Entry, list[Result]]]:
        return [(entry, self.results[entry.label]) for entry in self.paper.entries if entry.group == name]

    def shown(self, results: list[Result]) -> tuple[Result, Predictor]:
        """The run to draw: on one split, the best by validation; otherwise the first. Never chosen by test rows."""
        best = min(results, key=lambda each: each.search.scores["loss"] if each.search and self.paper.one_split else 0)
        assert best.predictor is not None
        return best, best.predictor

    def side_by_side(self, title: str) -> Tabular:
        rows = self.rows()
        columns: dict[str, list[object]] = {"method": [row.method for row in rows], "runs": [row.runs for row in rows]}
        for name in self.paper.metrics:
            if any(name in row.published for row in rows):
                columns[f"{NAMES.get(name, name)}, published"] = [row.published.get(name) for row in rows]
            columns[f"{NAMES.get(name, name)}, ours"] = [row.reproduced[name] for row in rows]
        caption = "Ours are means over the runs, on held-out rows."
        if "seconds" in self.paper.metrics:
            caption += " Our seconds are those of the last fit and its predictions, without the search."
        return Tabular(title, list(columns), list(zip(*columns.values(), strict=True)), caption)

    def exhibits(self) -> Iterator[Block]:
        for title, kind in self.paper.exhibits:
            yield from _EXHIBITS[kind](self, title)


def context(paper: Paper) -> Iterator[Block]:
    yield Heading("Why the figures differ")
    yield from paper.differences
    yield Heading("Settings that are ours, because the paper does not give them")
    yield from paper.ours
    yield f"Unavailable: {paper.unavailable}"
    if paper.quoted:
        rows = [(name, *(scores.get(metric) for metric in paper.metrics)) for name, scores in paper.quoted.items()]
        header = ("method", *(NAMES.get(name, name) for name in paper.metrics))
        yield Tabular(
            "Quoted methods", header, rows, "Other authors' results, as the paper quotes them. They were not rerun."
        )


def _columns(study: Study) -> dict[str, Floats]:
    return dict(zip(study.data.labels, study.data.samples.inputs.T, strict=True))


def _statistics(study: Study, title: str) -> Iterator[Block]:
    columns = _columns(study) | {study.data.schema.target: study.data.samples.targets}
    rows = [(name, each.min(), each.max(), each.mean(), len(np.unique(each))) for name, each in columns.items()]
    yield Tabular(title, ("column", "least", "most", "mean", "distinct values"), rows)


def _parameters(study: Study, title: str) -> Iterator[Block]:
    rows = []
    for entry, results in study.group():
        chosen = study.shown(results)[1].parameters
        for name, dimension in (entry.space or {}).items():
            options = getattr(dimension, "options", None)
            if options is None or len(options) > 1:
                span = ", ".join(map(str, options)) if options else "{low:g} to {high:g}".format(**vars(dimension))
                rows.append((entry.label, name, span, entry.parameters.get(name), chosen[name]))
    yield Tabular(title, ("method", "parameter", "range", "published", "ours"), rows)


def _r2(study: Study) -> dict[str, list[float]]:
    return {entry.label: [each.score("r2") for each in results] for entry, results in study.group()}


def _spread(study: Study, title: str) -> Iterator[Block]:
    rows = []
    for name, values in _r2(study).items():
        ours = (float(np.mean(values)), float(np.std(values, ddof=1)) if len(values) > 1 else None, max(values))
        rows.append(
            (name, *(value for pair in zip(study.paper.tables["spread"][name], ours, strict=True) for value in pair))
        )
    header = (
        "method",
        *(f"{name}, {side}" for name in ("mean", "deviation", "best") for side in ("published", "ours")),
    )
    yield Tabular(title, header, rows, "The best is picked by test rows, as in the paper, so it flatters.")


def _convergence(study: Study, title: str) -> Iterator[Block]:
    curves, quantity = {}, ""
    for entry, results in study.group():
        each = [sections.best_so_far(result.search) for result in results if result.search]
        shortest, quantity = min(len(values) for values, _ in each), each[0][1]
        curves[entry.label] = np.mean([values[:shortest] for values, _ in each], axis=0)
    yield Picture(title, charts.convergence(curves, quantity, quantity == "RMSE"), "The mean over the runs.")


def _complexity(study: Study, title: str) -> Iterator[Block]:
    rows = [
        ("DT", "O(n m log n)", "O(log n)", "O(n m)"),
        ("RF", "O(n m log n x trees)", "O(trees x log n)", "O(n m x trees)"),
        ("LightGBM, XGBoost", "O(n m log M x rounds)", "O(leaves)", "O(n m)"),
        ("CatBoost", "O(n m log M x rounds)", "O(leaves)", "O(n m + k x categories)"),
    ]
    yield Tabular(
        title,
        ("method", "training", "prediction", "space"),
        rows,
        "As the paper states it, for n rows and m inputs; not a measurement.",
    )


def _times(study: Study, title: str) -> Iterator[Block]:
    rows = []
    for entry, results in study.group():
        fit, predict = 1000 * np.median([(each.fit_seconds, each.predict_seconds) for each in results], axis=0)
        published = study.paper.tables["times"][entry.label]
        rows.append((entry.label, *published[:2], fit, *published[2:], predict))
    header = (
        "method",
        *(f"{step} (ms), {where}" for step in ("fit", "predict") for where in ("paper's D1", "paper's D2", "here")),
    )
    yield Tabular(title, header, rows)


def _impurity(study: Study, title: str) -> Iterator[Block]:
    names = study.data.labels
    shares = {entry.label: impurity_importance(study.shown(results)[1]) for entry, results in study.group()}
    caption = "Inputs that move together, as three do in the published table, cannot be told apart."
    yield Picture(
        title, charts.importances(names, {name: each for name, each in shares.items() if each is not None}), caption
    )


def _varied(study: Study, title: str) -> Iterator[Block]:
    errors = {entry.label: [each.score("rmse") for each in results] for entry, results in study.group("varied")}
    rows = [(name, len(values), *np.quantile(values, [0, 0.5, 1]).tolist()) for name, values in errors.items()]
    yield Tabular(
        title,
        ("method", "splits", "least RMSE", "median", "most"),
        rows,
        "The published parameters, fitted afresh on each split.",
    )
    yield Picture(f"{title}, drawn", charts.scores(errors, "RMSE"))


def _overstatement(study: Study, title: str) -> Iterator[Block]:
    grid = {name: np.array(values, float) for name, values in formula_grid().items()}
    columns = {column_key(name): values for name, values in _columns(study).items()}
    if study.data.comparable and all(
        np.array_equal(columns.get(column_key(name), ()), grid[name]) for name in COLUMNS[:2]
    ):
        labels, exact = study.data.samples.targets, study.exact_means()
        caption = (
            f"{(labels == grid[COLUMNS[-1]]).sum()} of {len(labels)} labels equal the formula. "
            f"They are {(labels / exact).min():.1f} to {(labels / exact).max():.1f} times the mean number of barriers."
        )
        yield Picture(title, charts.overstatement(labels, grid[COLUMNS[-1]], exact), caption)


def _dependence(study: Study, title: str) -> Iterator[Block]:
    result, predictor = study.shown(study.group()[0][1])
    samples, random = study.data.samples, generator(study.seed)
    support = Neighbourhood.learn(result.learn.inputs, random)
    insight = explain(
        predictor, samples.inputs, samples.targets, study.data.labels, random, unsupported=support.outside
    )
    yield from sections.dependence(insight, _QUANTITY, title.split("|"))


def _training(study: Study, title: str) -> Iterator[Block]:
    rows = []
    for number, result in enumerate(study.group()[0][1]):
        assert result.predictor is not None
        fitted = regression_metrics(result.learn.targets, result.predictor.predict(result.learn.inputs))
        scores = (value for name in ("r", "rmse", "bias") for value in (getattr(fitted, name), result.score(name)))
        rows.append((study.seed + number, result.predictor.parameters["model"], *scores))
    yield Tabular(
        title,
        ("seed", "chosen", *(f"{name}, {side}" for name in ("R", "RMSE", "bias") for side in ("training", "test"))),
        rows,
    )


def _families(study: Study, title: str) -> Iterator[Block]:
    by_family: dict[str, list[list[float]]] = {}
    for number, result in enumerate(study.group()[0][1]):
        assert result.search is not None
        trials = sorted(
            (trial for trial in result.search.trials if trial.error is None), key=lambda trial: -trial.scores["loss"]
        )
        for name, trial in {trial.parameters["model"]: trial for trial in trials}.items():
            again = fit_and_test(trial.parameters, result.learn, result.test, (), study.seed + number)
            by_family.setdefault(name, []).append([trial.scores["rmse"], *map(again.score, ("rmse", "r", "bias"))])
    rows = sorted(
        ((name, *np.mean(scores, axis=0).tolist()) for name, scores in by_family.items()), key=lambda row: row[1]
    )
    yield Tabular(title, ("family", "validation RMSE", "test RMSE", "R", "bias"), rows, "Means over the runs.")


def _classes(study: Study, title: str) -> Iterator[Block]:
    result = study.group()[0][1][0]
    published = {attack_key(name): counts for name, counts in study.paper.tables["classes"].items()}
    rows = []
    for index, name in enumerate(study.data.schema.classes):
        ours = (int((result.learn.targets == index).sum()), int((result.test.targets == index).sum()))
        rows.append(
            (
                name,
                *(
                    value
                    for pair in zip(published.get(attack_key(name), (None, None)), ours, strict=True)
                    for value in pair
                ),
            )
        )
    yield Tabular(title, ("class", "training, published", "training, ours", "test, published", "test, ours"), rows)


def _detection(study: Study, title: str) -> Iterator[Block]:
    tables, ours, default = study.paper.tables, study.group()[0][1][0], study.results[DEFAULT][0]
    # The published tables, in the order of our classes, so that the two can be read side by side.
    keys = [attack_key(name) for name in study.data.schema.classes]

    def in_our_order(names: Iterable[str]) -> list[str]:
        return sorted(names, key=lambda name: keys.index(attack_key(name)) if attack_key(name) in keys else len(keys))

    rates = [(name, *tables["Table 4"][name]) for name in in_our_order(tables["Table 4"])]
    yield Tabular("Table 4, published", ("class", *sections.CLASS_SCORES), rates)
    yield sections.by_class("Table 4, ours", ours.metrics)
    confusion = {name: dict(zip(tables["Table 5"], row, strict=True)) for name, row in tables["Table 5"].items()}
    names = in_our_order(confusion)
    counts = [(truth, *(confusion[truth][guess] for guess in names)) for truth in names]
    yield Tabular("Table 5, published", ("true class", *names), counts)
    for name, result in (("ours", ours), (DEFAULT, default)):
        figure = charts.confusion_and_roc(result.metrics.confusion, result.answers, study.data.schema.classes)  # type: ignore[union-attr]
        yield Picture(f"Table 5, {name}", figure)
    rows = [
        (NAMES.get(name, name), value, ours.score(name), default.score(name))
        for name, (value,) in tables["Table 6"].items()
    ]
    yield Tabular("Table 6", ("score", "published", "ours", DEFAULT), rows, "MAE and RMSE are of the probabilities.")


def _picture(draw: Callable[[Study], object], caption: str = "") -> Callable[[Study, str], Iterator[Block]]:
    return lambda study, title: iter([Picture(title, draw(study), caption)])  # type: ignore[arg-type]


_BOXES = "The line is the median, and the triangle the mean."
_EXHIBITS: dict[str, Callable[[Study, str], Iterator[Block]]] = {
    "statistics": _statistics,
    "histograms": _picture(lambda study: charts.histograms(_columns(study))),
    "box plots": _picture(lambda study: charts.box_plots(_columns(study)), _BOXES),
    "parameters": _parameters,
    "spread": _spread,
    "spread plot": _picture(lambda study: charts.box_plots(_r2(study), "Test R²"), _BOXES),
    "convergence": _convergence,
    "agreement": _picture(
        lambda study: charts.agreement(
            {entry.label: study.shown(runs)[0].answers for entry, runs in study.group()}, _QUANTITY
        )
    ),
    "errors": _picture(lambda study: charts.errors(study.shown(study.group()[0][1])[0].answers, _QUANTITY)),
    "complexity": _complexity,
    "times": _times,
    "impurity": _impurity,
    "varied": _varied,
    "overstatement": _overstatement,
    "dependence": _dependence,
    "training": _training,
    "families": _families,
    "classes": _classes,
    "detection": _detection,
}
