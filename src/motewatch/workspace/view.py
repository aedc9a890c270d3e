"""One version of a site, counted and ready to draw. Shapes are GeoJSON on the map, and a sensor is its row."""

import threading
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from itertools import chain, repeat
from typing import Any

import numpy as np
import orjson
import shapely

from motewatch.core.arrays import Array
from motewatch.core.errors import MotewatchError
from motewatch.coverage.audit import Audit, audit
from motewatch.coverage.design.result import Design
from motewatch.coverage.proofs import Proof, prove
from motewatch.coverage.site.coordinates import degrees
from motewatch.coverage.site.layout import Layout
from motewatch.coverage.site.model import Site
from motewatch.workspace import drawing
from motewatch.workspace.document import Document, Feature, shapes_of, stand_in
from motewatch.workspace.projection import Projection
from motewatch.workspace.recount import Recount

_AUDITED_AT_ONCE = 150  # sensors; with more, the count goes ahead of the gaps
_MEANINGS = ("id", "type", "range", "heading", "fov", "min_range", "height", "detection", "mount")


class View:
    """What is unchanged since the `earlier` view is not drawn again."""

    def __init__(self, document: Document, earlier: "View | None" = None) -> None:
        self.document, self.projection, self._lock = document, Projection(document.system), threading.RLock()
        self.problem: str | None = None  # why there is no count
        self.site: Site | None = None
        self.layout: Layout | None = None
        self.design: Design | None = None  # that which has just made this version
        try:
            self.site = document.site
        except MotewatchError as error:
            self.problem = str(error)
        try:
            self.layout = document.layout(self.site or stand_in(document.coordinates))
        except MotewatchError as error:
            self.problem = self.problem or str(error)
        same = earlier is not None and self.site is not None and earlier.site is self.site
        self._drawn: dict[tuple[Feature, bool], bytes] = earlier._drawn if earlier and same else {}
        if earlier and same:
            self.ground = earlier.ground
            self._reuse_footprints(earlier)

    @cached_property
    def proof(self) -> Proof | None:
        proof = None if self.layout is None else prove(self.layout)
        # Terrain is read about the sensors, so there the ground changes with them.
        return Recount(proof.layout) if type(proof) is Proof and self.document.settings.terrain is None else proof

    def _reuse_footprints(self, earlier: "View") -> None:
        now, before = self.proof, earlier.proof
        if (
            isinstance(now, Recount)
            and isinstance(before, Recount)
            and np.array_equal(now.layout.rows, before.layout.rows)
        ):
            new, old = self.document.sensors, earlier.document.sensors
            now.follow(before, np.flatnonzero([new[row] is not old[row] for row in now.layout.rows.tolist()]))

    def audit(self) -> Audit:
        if self.problem or self.layout is None:
            raise MotewatchError(self.problem or "")
        with self._lock:
            return self._audit

    def as_json(self, earlier: "View | None" = None) -> dict[str, Any]:
        """Of the ground and the sensors, only what differs from an `earlier` view."""
        settings, count = self.document.settings, self._count()
        background, known = settings.background, earlier.sensors if earlier else []
        pairs = enumerate(zip(self.sensors, chain(known, repeat(None)), strict=False))
        changed = [(row, orjson.Fragment(now)) for row, (now, before) in pairs if now != before]
        same_ground = earlier is not None and earlier.ground == self.ground
        return {
            "settings": settings.model_dump(include={"name", "barriers", "range", "radio_range", "catalogue"}),
            "background": background and background.model_dump(exclude={"image"}),
            "has_terrain": settings.terrain is not None,
            "frame": self._frame(),
            "ground": None if same_ground else orjson.Fragment(self.ground),
            "sensors": {"length": len(self.sensors), "changed": changed},
            "count": count,
            "problem": self.problem,
            "findings": self.findings() if count and len(self.sensors) <= _AUDITED_AT_ONCE else None,
        }

    def findings(self) -> dict[str, Any]:
        """The rest of the audit."""
        result = self.audit()
        layout, drawn = result.drawing.layout, result.drawing
        return {
            "upper_bound": result.upper_bound,
            "probability": result.detection_probability,
            "path": drawing.path(result.detection_path, layout),
            "critical": layout.rows[drawn.critical].tolist(),
            "gaps": None if result.gaps is None else [drawing.gap(each, layout) for each in result.gaps],
            "notes": result.reading.notes,
        }

    @cached_property
    def ground(self) -> bytes:
        """The features as they were given, and the region that was made of them."""
        features = self.document.ground
        shapes = drawing.encoded(self.projection.shapes(shapes_of(features)))
        drawn = [{"shape": shape, "properties": each.properties} for each, shape in zip(features, shapes, strict=True)]
        region = self.site and drawing.region(self.site, self.projection)
        return orjson.dumps({"features": drawn, "region": region}, default=str)

    @cached_property
    def sensors(self) -> list[bytes]:
        place = np.full(len(self.document.sensors), -1)  # in the layout, for those that count
        if self.layout is not None:
            place[self.layout.rows] = np.arange(len(self.layout))
        keys, known = list(zip(self.document.sensors, (place >= 0).tolist(), strict=True)), self._drawn
        rows = [row for row, key in enumerate(keys) if key not in known]
        new = dict(zip((keys[row] for row in rows), self._draw(rows, place[rows]), strict=True))
        self._drawn = {key: new.get(key) or known[key] for key in keys}
        return list(self._drawn.values())

    def _draw(self, rows: list[int], places: Array) -> Iterable[bytes]:
        sensors, sights = [self.document.sensors[row] for row in rows], dict[int, Any]()
        columns, counted = dict(zip(_MEANINGS, _MEANINGS, strict=True)), places[places >= 0]
        with suppress(MotewatchError):  # the count says what is wrong
            columns = {meaning: self.document.column(meaning) for meaning in _MEANINGS}
            if self.proof is not None and len(counted):
                sights = dict(zip(counted.tolist(), drawing.sights(self.proof, counted, self.projection), strict=True))
        shapes = drawing.encoded(self.projection.shapes(shapes_of(sensors)))
        for sensor, place, shape in zip(sensors, places.tolist(), shapes, strict=True):
            values = {meaning: sensor.properties.get(column) for meaning, column in columns.items()}
            other = {name: cell for name, cell in sensor.properties.items() if name not in columns.values()}
            yield orjson.dumps({"shape": shape, "values": values, "other": other, **sights.get(place, {})}, default=str)

    def _count(self) -> dict[str, Any] | None:
        if self.problem or self.layout is None or self.proof is None:
            return None
        try:
            with self._lock:
                chains = self.proof.chains
        except MotewatchError as error:
            self.problem = str(error)
            return None
        ids, left_out = self.layout.row_ids, self.layout.reading.left_out
        return {
            "barriers": len(chains),
            "sensors": len(self.layout),
            "chains": [self.layout.rows[each].tolist() for each in chains],
            "left_out": {reason: ids.is_in(names).arg_true().to_list() for reason, names in left_out.items()},
        }

    def _frame(self) -> dict[str, Any]:
        """The bounds of all that there is to see, and the map's scale there."""
        document, settings = self.document, self.document.settings
        shapes = np.concatenate([shapes_of(document.ground), document.table.shapes])
        corners = np.reshape(shapely.total_bounds(shapes), (2, 2)) if shapely.is_geometry(shapes).any() else None
        points = [] if corners is None else [self.projection.to_map(corners)]
        if self.site is not None:
            points.append(drawing.corners(self.site, self.projection))
        if not points and settings.background:
            points = [np.reshape(settings.background.bounds, (2, 2))]
        if not points:
            centre = Projection(degrees()).to_map(np.array([settings.centre])) if settings.centre else [(200, 100)]
            points = [np.add(centre, [(-200, -100), (200, 100)])]
        return drawing.frame(self.projection, points)

    @cached_property
    def _audit(self) -> Audit:
        assert self.layout is not None
        return audit(self.layout, self.document.settings.barriers)
