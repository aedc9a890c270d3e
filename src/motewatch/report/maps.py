"""The maps of a client's report, each of a size to fit a printed page."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from motewatch.core.arrays import Floats, Ints
from motewatch.report.coverage import draw_gap, draw_site
from motewatch.report.figures import label, new_figure

if TYPE_CHECKING:
    from motewatch.coverage.audit import Drawing

_WIDTH, _HEIGHT = 7.5, 7.0  # inches
_MOST_LABELS, _MOST_SHEETS = 45, 16
_MOST_GAPS, _GAPS_A_FIGURE = 24, 6
_BACKING = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 0.8}


def sheets(drawing: "Drawing") -> list[Floats]:
    """Windows that each hold few enough places to label. None if the whole site does, or if too many are needed."""
    windows, groups = [], [np.unique(drawing.layout.discs[:, :2], axis=0)]
    if not _MOST_LABELS < len(groups[0]) <= _MOST_LABELS * _MOST_SHEETS:
        return []
    while groups:
        points = groups.pop()
        if len(points) > _MOST_LABELS:
            groups += np.array_split(points[np.argsort(points[:, np.ptp(points, axis=0).argmax()])], 2)[::-1]
        else:
            windows.append(_window(points, _reach(drawing)))
    return windows


def draw_overview(drawing: "Drawing", windows: list[Floats], new_from: int | None) -> Figure:
    region = drawing.layout.region
    pad = float(np.clip(_reach(drawing) / 2, region.diameter / 30, region.diameter / 10))
    figure = draw_sheet(drawing, _window(np.reshape(region.bounds, (2, 2)), pad), new_from)
    for number, (low, high) in enumerate(windows, 1):
        figure.axes[0].add_patch(Rectangle(low, *high - low, fill=False, color="grey", linewidth=0.6, linestyle="--"))
        middle = tuple((low + high) / 2)
        figure.axes[0].annotate(f"Sheet {number}", middle, ha="center", size=8, zorder=7, bbox=_BACKING)
    return figure


def draw_sheet(drawing: "Drawing", window: Floats, new_from: int | None) -> Figure:
    width, height = window[1] - window[0]
    figure = new_figure(_WIDTH, min(_HEIGHT, (_WIDTH - 0.8) * height / width + 1.1))
    axes = figure.subplots()
    axes.set(xlim=window[:, 0], ylim=window[:, 1])
    axes.tick_params(labelsize=8)
    draw_site(axes, drawing, new_from or None)
    points = drawing.layout.discs[:, :2]
    _label_sensors(axes, drawing, np.flatnonzero(((points >= window[0]) & (points <= window[1])).all(axis=1)))
    figure.legend(loc="outside lower center", ncols=4, frameon=False, fontsize=8)
    return figure


def draw_gaps(drawing: "Drawing", new_from: int | None) -> Iterator[Figure]:
    """Of the worst gaps."""
    gaps = [
        each for each in enumerate(drawing.gaps[:_MOST_GAPS], 1) if each[1].width < drawing.layout.region.diameter / 2
    ]
    for start in range(0, len(gaps), _GAPS_A_FIGURE):
        shown = gaps[start : start + _GAPS_A_FIGURE]
        rows = (len(shown) + 2) // 3
        figure = new_figure(_WIDTH, 2.6 * rows)
        grid = figure.add_gridspec(rows, 3)
        for place, (number, gap) in enumerate(shown):
            draw_gap(axes := figure.add_subplot(grid[place]), drawing, gap, _reach(drawing), new_from or None)
            _label_sensors(axes, drawing, gap.between)
            axes.set_title(f"Gap {number}: {gap.width:,.1f} m", size=9)
        yield figure


def _label_sensors(axes: Axes, drawing: "Drawing", sensors: Ints) -> None:
    """One label for each place, in whichever corner is farthest from the other labels."""
    places, place_of = np.unique(drawing.layout.discs[sensors, :2], axis=0, return_inverse=True)
    if len(places) > 1.5 * _MOST_LABELS:
        return
    scale = np.array([np.ptp(axes.get_xlim()) / 12, np.ptp(axes.get_xlim()) / 45])  # about a label's size
    corners, taken = np.array([(1, 1), (1, -1), (-1, 1), (-1, -1)]), list(places / scale)
    for number, place in enumerate(places):
        centres = place / scale + corners * 0.6
        others = np.delete(np.array([*taken, (np.inf, np.inf)]), number, axis=0)
        best = np.minimum(np.abs(centres[:, None] - others).max(axis=2).min(axis=1), 1).argmax()
        taken.append(centres[best])
        across, up = corners[best]
        axes.annotate(
            label(", ".join(drawing.layout.names(sensors[place_of == number])), 24),
            tuple(place),
            (6 * across, 5 * up),
            textcoords="offset points",
            ha="left" if across > 0 else "right",
            va="bottom" if up > 0 else "top",
            size=7,
            zorder=7,
            bbox=_BACKING,
        ).set_in_layout(False)


def _reach(drawing: "Drawing") -> float:
    return float(np.median(drawing.layout.discs[:, 2])) if len(drawing.layout) else 0.0


def _window(points: Floats, pad: float) -> Floats:
    """The lowest and highest corners of a box round some points, which is never very thin."""
    low, high = points.min(axis=0) - pad - 1, points.max(axis=0) + pad + 1
    more = np.maximum((high - low).max() / 5 - (high - low), 0) / 2
    return np.array([low - more, high + more])
