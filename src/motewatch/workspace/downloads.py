"""The files that are made of a saved site."""

from typing import Literal

import motewatch
from motewatch.core.errors import MotewatchError
from motewatch.report.figures import figure_bytes, label
from motewatch.workspace.jobs import on_disk
from motewatch.workspace.view import View

Download = Literal[
    "site.geojson", "layout.csv", "layout.xlsx", "report.html", "picture.png", "picture.svg", "map.kml", "map.gpkg"
]


def download(view: View, name: Download) -> bytes:
    site, (kind, _, ending) = view.document, name.partition(".")
    if kind == "site":
        return site.to_bytes()
    if kind == "picture":
        from motewatch.report.coverage import draw_audit

        figure = draw_audit(view.audit())
        figure.suptitle(f"{label(site.settings.name, 90)}\n{figure.get_suptitle()}")
        return figure_bytes(figure, ending)
    with on_disk(site) as (layout, region):
        output = region.with_name(name)
        if kind != "layout":
            motewatch.audit(layout, region, barriers=site.settings.barriers, output=output)
        elif site.sensors:
            site.survey(site.coordinates).write(output)
        else:
            raise MotewatchError("This site has no sensors.")
        return output.read_bytes()
