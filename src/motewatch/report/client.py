"""The report that an engineer hands to a client, of an audit, a repair or a design."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, fields
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np

from motewatch.core.arrays import Floats
from motewatch.coverage.audit import Audit
from motewatch.coverage.site.columns import Columns
from motewatch.coverage.site.layout import Layout
from motewatch.coverage.site.sensing import Binary
from motewatch.report.document import Amount, Block, Heading, Picture, Tabular, page
from motewatch.report.wording import counted, money, price_claim, sampling

if TYPE_CHECKING:
    from motewatch.coverage.design.result import Design
    from motewatch.coverage.repair import Repair

_MOST_ROWS = 3000


@dataclass(frozen=True)
class ClientReport:
    """`audit` is of the whole layout. Its last sensors are those that a `design` or a `repair` added."""

    audit: Audit
    design: "Design | None" = None
    repair: "Repair | None" = None

    @property
    def layout(self) -> Layout:
        return self.audit.drawing.layout

    @property
    def new_from(self) -> int | None:
        work = self.design or self.repair
        return None if work is None else len(self.layout) - len(work.sensors)

    def html(self) -> bytes:
        work = "design" if self.design else "repair" if self.repair else "audit"
        blocks = [*self._maps(), *self._weak_places(), *self._bill(), *self._installation()]
        blocks += [Heading("Assumptions"), *self.assumptions()]
        made = {"Program": f"Motewatch {version('motewatch')}", "Layout": self.layout.survey.table.source}
        if self.design and not self.new_from:
            del made["Layout"]
        return page(f"Perimeter {work}: {self.audit.region}", list(self.verdict()), blocks, made)

    def records(self) -> Iterator[dict[str, Any]]:
        """The report's words and bill, as rows for a GIS file."""
        yield from ({"kind": "verdict", "label": line} for line in self.verdict())
        for name, count, *prices in self._items():
            yield {"kind": "bill", "label": name, "quantity": count} | dict(
                zip(("each", "total"), prices, strict=False)
            )
        yield from ({"kind": "assumption", "label": line} for line in self.assumptions())

    def verdict(self) -> Iterator[str]:
        audit, wanted = self.audit, self.audit.wanted
        barriers = f"{'' if audit.exact else 'at least '}{counted(audit.barriers, 'barrier')}"
        if audit.barriers:
            enough = (
                f"meets the {wanted:,} required" if audit.barriers >= wanted else f"is short of the {wanted:,} required"
            )
            yield (
                f"The perimeter has {barriers}, which {enough}. Whatever way an intruder takes {audit.crossing}, it "
                f"passes through the view of at least {counted(audit.barriers, 'sensor')}."
            )
        elif audit.upper_bound:
            yield (
                f"The perimeter has no proved barrier. The weakest way found {audit.crossing} is seen by "
                f"{counted(audit.upper_bound, 'sensor')}, but no unbroken chain of linked sensors was found."
            )
        else:
            yield f"The perimeter is open. An intruder can go {audit.crossing} without entering any sensor's view."
        if audit.gaps:
            widest = max(gap.width for gap in audit.gaps)
            yield f"It has {counted(len(audit.gaps), 'gap')} to close; the widest is {widest:,.1f} m."
        if audit.critical:
            left = "opens a way" if audit.barriers == 1 else f"leaves {counted(audit.barriers - 1, 'barrier')}"
            yield (
                f"{len(audit.critical):,} of its {counted(audit.sensors, 'sensor')} are critical: the loss of any "
                f"one {left}."
            )
        if 0 < audit.detection_probability < 1:
            chance = math.floor(audit.detection_probability * 10_000) / 100
            yield f"An intruder who takes the best way is detected with a probability of {chance:g}%."
        if self.design:
            yield from price_claim(self.design)
        if repair := self.repair:
            yield (
                f"That is with {counted(repair.added, 'new sensor')} of range {repair.range:g} m, the fewest "
                f"{'possible' if repair.fewest else 'found'}. Before, there were "
                f"{counted(repair.barriers_before, 'barrier')}."
            )

    def assumptions(self) -> Iterator[str]:
        site, reading = self.layout.site, (self.design or self.repair or self.audit).reading
        yield f"The intruder goes {self.audit.crossing}, by any path, and knows where the sensors are."
        yield (
            "A barrier is an unbroken chain of sensors whose views overlap, and which every such path must cross. "
            f"No two barriers share a {'mount' if self.design else 'sensor'}."
        )
        if isinstance(site.sensing, Binary):
            yield (
                "A sensor sees all that is within its range and field of view, outside its dead zone, and in no shadow."
            )
        else:
            settings = ", ".join(f"{each.name} {getattr(site.sensing, each.name)}" for each in fields(site.sensing))  # type: ignore[arg-type]
            yield f"Detection falls with distance by the {type(site.sensing).__name__.lower()} model ({settings})."
        if np.isfinite(self.layout.detection).any():
            yield "Each sensor detects with its own stated probability, or for certain, independently of the others."
        yield "Weather, light, false alarms, tampering and the time to respond are not modelled."
        effects = {
            "building": ("building", "sight and passage"),
            "screen": ("screen", "sight alone"),
            "impassable": ("impassable place", "passage alone"),
        }
        for role, (noun, blocked) in effects.items():
            if shapes := site.shapes(role):
                yield f"The site has {counted(len(shapes), noun)}, blocking {blocked}."
        yield f"Nothing {'else ' * any(map(site.shapes, effects))}stands in the way of a sensor or the intruder."
        if site.terrain is None:
            yield "The ground is flat."
        if site.radio == math.inf:
            yield "Every sensor can report; no radio range was given."
        else:
            heard = ", and each sensor reaches a gateway by such hops" * bool(len(self.layout.gateways))
            yield (
                f"Neighbours in a barrier are within a radio range of {site.radio:.6g} m{heard}. Nothing blocks radio."
            )
        if self.design:
            yield from sampling(self.design)
            yield (
                "Prices are the catalogue's and the mounts', and include nothing else. Installed sensors cost nothing."
            )
        if self.repair:
            yield f"Each new sensor overlaps its neighbours by at least {self.repair.margin:g} m."
        yield from (note.replace("`", "") for note in reading.notes)
        for reason, ids in reading.left_out.items():
            yield f"Not counted as sensors ({reason}): {_listed(ids)}."
        if reading.unused_columns:
            yield f"These columns of the layout play no part in the count: {_listed(reading.unused_columns)}."

    def _maps(self) -> Iterator[Block]:
        from motewatch.report.maps import draw_overview, draw_sheet, sheets

        windows = sheets(self.audit.drawing)
        yield Heading("Map")
        up = "+y" if self.layout.coordinates.local else "North"
        caption = (
            f"{up} is up, and the axes are in metres. Shading is what the sensors see, in a colour for each barrier."
        )
        yield Picture("The site", draw_overview(self.audit.drawing, windows, self.new_from), caption)
        for number, window in enumerate(windows, 1):
            yield Picture(f"Sheet {number}", draw_sheet(self.audit.drawing, window, self.new_from))

    def _weak_places(self) -> Iterator[Block]:
        from motewatch.report.maps import draw_gaps

        audit, layout = self.audit, self.layout
        yield Heading("Gaps and critical sensors")
        if audit.gaps:
            rows = [
                (
                    str(number),
                    gap.barriers,
                    Amount(f"{gap.width:,.1f}"),
                    *self._position(gap.place),
                    " and ".join(gap.between),
                )
                for number, gap in enumerate(audit.gaps, 1)
            ]
            header = ("Gap", "Barriers", "Width (m)", *layout.coordinates.axes, "Beside")
            yield _table(
                "Gaps", header, rows, f"Stretches with fewer than {counted(audit.wanted, 'barrier')}, worst first."
            )
            yield from (Picture("Closer views", figure) for figure in draw_gaps(audit.drawing, self.new_from))
        elif audit.barriers >= audit.wanted:
            yield f"There is no gap: no stretch has fewer than {counted(audit.wanted, 'barrier')}."
        else:
            yield "No single gap was found that accounts for the shortfall."
        if len(audit.critical) == audit.sensors > 0:
            yield "Every sensor is critical: the loss of any one lowers the number of barriers."
        elif audit.critical:
            yield f"The loss of any one of these sensors lowers the number of barriers: {_listed(audit.critical)}."
        elif audit.barriers:
            yield "No sensor is critical: any one can fail, and the number of barriers stays the same."
        if (weakest := audit.weakest_mounts) and weakest.mounts:
            yield f"A way opens with the loss of {counted(len(weakest.mounts), 'mount')}: {_listed(weakest.mounts)}."

    def _bill(self) -> Iterator[Block]:
        yield Heading("Bill of materials")
        items = self._items()
        if not self.design:
            title = "To buy" if self.repair else "The sensors that count"
            yield _table(title, ("Item", "Quantity"), items, "No prices were given.") if items else "There is nothing."
            return
        rows: list[tuple[object, ...]]
        rows = [(name, count, Amount(money(price)), Amount(money(total))) for name, count, price, total in items]
        rows.append(("Total", "", "", Amount(money(self.design.cost))))
        yield _table("To buy", ("Item", "Quantity", "Each", "Total"), rows)
        if self.design.budget is not None:
            rows = [
                (str(each.barriers), Amount(money(each.cost)), Amount(money(each.lower_bound)))
                for each in self.design.curve
            ]
            yield _table("The price of each number of barriers", ("Barriers", "Cheapest found", "None is under"), rows)

    def _items(self) -> list[tuple[Any, ...]]:
        if self.design:
            return [(item.type, item.count, item.price, item.total) for item in self.design.bill]
        layout, names = self.layout, self._types()

        def described(sensor: int) -> str:
            reach, fov = layout.nominal[sensor], layout.fov[sensor]
            view = "beam" if not reach else f"range {reach:g} m, " + ("all round" if fov == 360 else f"{fov:g}° wide")
            return f"{names[sensor]} ({view})" if names[sensor] else view.capitalize()

        return list(Counter(map(described, range(self.new_from or 0, len(layout)))).items())

    def _installation(self) -> Iterator[Block]:
        layout, drawing, new_from = self.layout, self.audit.drawing, self.new_from
        if not len(layout):
            return
        order = np.roll(np.arange(len(layout)), -(new_from or 0))
        barrier = {sensor: str(number) for number, chain in enumerate(drawing.chains, 1) for sensor in chain.tolist()}
        heading = (layout.heading - layout.coordinates.north(layout.discs[:, :2])).round(3) % 360
        types, ids, axes = self._types(), layout.ids, layout.coordinates.axes

        def row(sensor: int) -> dict[str, str]:
            aimed, beam = layout.fov[sensor] < 360, layout.beam[sensor]
            end = self._position(layout.coordinates.from_metres(np.array(beam.coords))[-1]) if beam else ()
            return {
                "Sensor": ids[sensor],
                "Status": "" if not new_from else "new" if sensor >= new_from else "installed",
                "Type": types[sensor],
                "Mount": "" if layout.mount is None else layout.mount[sensor] or "",
                **dict(zip(axes, self._position(layout.survey.points[layout.rows[sensor]]), strict=True)),
                "Heading": Amount(f"{heading[sensor]:g}°" if aimed else ""),
                "View": Amount("beam" if beam else f"{layout.fov[sensor]:g}°"),
                "Range (m)": Amount("" if beam else f"{layout.nominal[sensor]:g}"),
                "Beam's end": ", ".join(end),
                "Height (m)": Amount(heights[sensor]),
                "Barrier": Amount(barrier.get(sensor, "")),
            }

        heights = self._cells(Columns(layout.survey.table, ()).first("height"))
        rows = list(map(row, order[:_MOST_ROWS].tolist()))
        header = [name for name in rows[0] if any(each[name] for each in rows)]
        north = "+y" if layout.coordinates.local else "true north"
        caption = f"Positions are in {layout.coordinates.name}. Headings are clockwise from {north}."
        if len(layout) > _MOST_ROWS:
            caption += f" These are the first {_MOST_ROWS:,} of {len(layout):,}; a GeoPackage holds them all."
        yield Heading("Installation")
        yield Tabular("Sensors", header, [[each[name] for name in header] for each in rows], caption)

    def _types(self) -> list[str]:
        return self._cells(self.layout.survey.table.find("type", "sensor type", "model"))

    def _cells(self, column: str | None) -> list[str]:
        """For each sensor, as the user wrote it."""
        if column is None:
            return [""] * len(self.layout)
        return self.layout.survey.table.frame[column].gather(self.layout.rows).cast(str).fill_null("").to_list()

    def _position(self, point: Floats | tuple[float, float]) -> tuple[str, ...]:
        return tuple(Amount(f"{value:.{self.layout.coordinates.decimals(0.01)}f}") for value in point)


def _table(title: str, header: tuple[str, ...], rows: list[Any], caption: str = "") -> Tabular:
    cut = f" These are the first {_MOST_ROWS:,} of {len(rows):,}." * (len(rows) > _MOST_ROWS)
    return Tabular(title, header, rows[:_MOST_ROWS], caption + cut)


def _listed(names: tuple[str, ...]) -> str:
    return ", ".join(names[:_MOST_ROWS]) + (f" and {len(names) - _MOST_ROWS:,} more" * (len(names) > _MOST_ROWS))
