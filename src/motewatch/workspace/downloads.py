"""The files that are made of a saved site."""

import copy
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Literal

from motewatch.api.deliverables import deliver
from motewatch.core.errors import MotewatchError
from motewatch.coverage.audit import Audit, audit
from motewatch.report.client import ClientReport
from motewatch.report.figures import figure_bytes, label
from motewatch.workspace.view import View

Download = Literal["site.geojson", "layout.csv", "report.html", "picture.png", "picture.svg", "map.kml", "map.gpkg"]


def download(view: View, name: Download) -> bytes:
    site, (kind, _, ending) = view.document, name.partition(".")
    if kind == "site":
        return site.to_bytes()
    if kind == "picture":
        from motewatch.report.coverage import draw_audit

        figure = draw_audit(view.audit())
        figure.suptitle(f"{label(site.settings.name, 90)}\n{figure.get_suptitle()}")
        return figure_bytes(figure, ending)
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, name)
        if kind != "layout":
            deliver([output], ClientReport(_named_audit(view), design=view.design))
        elif site.sensors:
            site.survey(site.coordinates).write(output)
        else:
            raise MotewatchError("This site has no sensors.")
        return output.read_bytes()


def _named_audit(view: View) -> Audit:
    """In which the region goes by the site's name."""
    layout, settings = view.audit().drawing.layout, view.document.settings
    region = copy.copy(layout.region)
    region.name = settings.name
    return audit(replace(layout, site=replace(layout.site, region=region)), settings.barriers)
