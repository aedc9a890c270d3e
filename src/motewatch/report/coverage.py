"""Pictures of a plan, an audit and a schedule."""

import math
from typing import TYPE_CHECKING

import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from motewatch.core.arrays import Floats
from motewatch.report.figures import COLOURS, DANGER, new_figure

if TYPE_CHECKING:
    from motewatch.coverage.audit import Audit, Drawing
    from motewatch.coverage.random.planning import Plan
    from motewatch.coverage.schedule import Schedule

_MOST_DISCS = 5000
_MOST_STRIPS = 4
_STRIP_SHAPE = 5  # a longer field is drawn in strips, one above the other


def draw_plan(plan: "Plan") -> Figure:
    figure = new_figure(7, 4)
    axes = figure.subplots()
    values = [getattr(point, plan.solved_for) for point in plan.curve]
    axes.plot(values, [point.probability for point in plan.curve], "o-", color=COLOURS[0], markersize=4)
    answer = f"{plan.sensors:,} sensors" if plan.solved_for == "sensors" else f"a range of {plan.range:g} m"
    axes.axvline(getattr(plan, plan.solved_for), color=DANGER, linestyle="--", label=f"Plan: {answer}")
    axes.axhline(plan.confidence, color="grey", linestyle=":", label=f"Confidence {plan.confidence:g}")
    axes.set_xlabel("Sensors" if plan.solved_for == "sensors" else "Sensing range (m)")
    axes.set_ylabel(f"Probability of {plan.barriers} or more barriers")
    axes.set_title(f"Scattered: {answer}. Placed by hand: {plan.by_hand:,} sensors.")
    axes.legend(loc="lower right")
    return figure


def draw_schedule(schedule: "Schedule") -> Figure:
    figure = new_figure(7, min(8, 1.6 + 0.3 * schedule.available))
    axes = figure.subplots()
    duties = np.array([(duty.chain, duty.start, duty.end) for duty in schedule.duties])
    colours = [COLOURS[int(chain) % len(COLOURS)] for chain in duties[:, 0]]
    axes.barh(duties[:, 0] + 1, duties[:, 2] - duties[:, 1], left=duties[:, 1], color=colours)
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="Time (battery lives)", ylabel="Barrier awake")
    axes.set_title(f"{schedule.barriers} of {schedule.available} barriers up for {schedule.lifetime:.3g} battery lives")
    return figure


def draw_audit(audit: "Audit", *, new_from: int | None = None) -> Figure:
    """Sensors from position `new_from` on are marked as added. A very long field is shown about its crossing."""
    drawing = audit.drawing
    discs = drawing.layout.discs
    pad = min(float(np.median(discs[:, 2])), drawing.layout.region.diameter / 10) if len(discs) else 1.0
    west, south, east, north = np.add(drawing.layout.region.bounds, (-pad, -pad, pad, pad))
    height = north - south
    title = f"{audit.barriers} barriers" if audit.exact else f"{audit.barriers} to {audit.upper_bound} barriers"
    title += f"; the weakest crossing is seen by {audit.sensing_barriers}"
    if east - west > (longest := 2 * _MOST_STRIPS * _STRIP_SHAPE * height):
        west = min(max(west, drawing.crossing[:, 0].mean() - longest / 2), east - longest)
        east, title = west + longest, f"{title} (only the stretch about it is shown)"
    strips = min(_MOST_STRIPS, math.ceil((east - west) / height / _STRIP_SHAPE))
    span = (east - west) / strips
    figure = new_figure(10, min(9, strips * (9.3 * height / span + 0.35) + 1.2))
    for strip, axes in enumerate(figure.subplots(strips, squeeze=False)[:, 0]):
        axes.set(xlim=(west + strip * span, west + (strip + 1) * span), ylim=(south, north), aspect="equal")
        _draw_field(axes, drawing, new_from)
        axes.set_ylabel("y (m)" if drawing.layout.coordinates.local else "North (m)")
    axes.set_xlabel("x (m)" if drawing.layout.coordinates.local else "East (m)")
    legend = [
        Line2D([], [], color=COLOURS[0], marker="o", markersize=3, label="Barrier (one colour each)"),
        Line2D([], [], color="grey", marker=".", linestyle="", label="Spare sensor"),
        Line2D([], [], color=DANGER, linestyle="--", linewidth=2, label="Weakest crossing"),
        Line2D([], [], color=DANGER, marker="X", linestyle="", label="Sees the crossing"),
    ]
    if new_from is not None:
        legend.append(Line2D([], [], color="black", marker="*", markersize=10, linestyle="", label="Added"))
    figure.suptitle(title)
    figure.legend(handles=legend, loc="outside lower center", ncols=len(legend), frameon=False)
    return figure


def _draw_field(axes: Axes, drawing: "Drawing", new_from: int | None) -> None:
    discs, region = drawing.layout.discs, drawing.layout.region
    west, east = axes.get_xlim()
    visible = (discs[:, 0] + 3 * discs[:, 2] >= west) & (discs[:, 0] - 3 * discs[:, 2] <= east)
    crowded = bool(visible.sum() > _MOST_DISCS)
    for ring in shapely.get_rings(region.outline()[0]):
        axes.plot(*shapely.get_coordinates(ring).T, color="black", linewidth=1)
    axes.plot(*discs[visible, :2].T, "," if crowded else ".", color="grey", markersize=3, rasterized=crowded)
    if not crowded:
        _draw_discs(axes, discs[visible], "grey", 0.06)
    for number, chain in enumerate(drawing.chains):
        colour = COLOURS[number % len(COLOURS)]
        line = discs[np.append(chain, chain[0]) if region.closed else chain, :2]
        axes.plot(*line.T, "-" if crowded else "o-", color=colour, markersize=3, linewidth=0.4 if crowded else 1.2)
        if not crowded:
            _draw_discs(axes, discs[chain[visible[chain]]], colour, 0.3 / max(2, len(drawing.chains)))
    axes.plot(*drawing.crossing.T, "--", color=DANGER, linewidth=2)
    axes.plot(*discs[drawing.cut, :2].T, "X", color=DANGER, markersize=7)
    if new_from is not None:
        axes.plot(*discs[new_from:, :2].T, "*", color="black", markersize=10)


def _draw_discs(axes: Axes, discs: Floats, colour: str, alpha: float) -> None:
    sizes = 2 * discs[:, 2]
    axes.add_collection(
        EllipseCollection(
            sizes,
            sizes,
            0,
            units="xy",
            offsets=discs[:, :2],
            offset_transform=axes.transData,
            color=colour,
            alpha=alpha,
        ),
        autolim=False,
    )
