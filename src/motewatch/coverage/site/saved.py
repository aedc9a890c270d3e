"""A saved site: one GeoJSON file that holds a site, its sensors, and the options with which they are counted."""

import base64
import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from motewatch.core.errors import MotewatchError
from motewatch.core.outputs import write_file

MEMBER = "motewatch"  # of the FeatureCollection; other programs pass over it
FORMAT = 1

_GEOTIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def saved_settings(document: Any, source: str) -> Mapping[str, Any]:
    """Empty for any other GeoJSON."""
    if not isinstance(document, Mapping) or MEMBER not in document:
        return {}
    settings = document[MEMBER]
    if not isinstance(settings, Mapping) or not isinstance(settings.get("format"), int):
        raise MotewatchError(f"{source}: its member {MEMBER!r} is damaged.")
    if settings["format"] > FORMAT:
        raise MotewatchError(f"{source} is a saved site of format {settings['format']}. Upgrade Motewatch to open it.")
    return settings


def saved_terrain(encoded: Any) -> Path:
    """As a file in the user's cache. It must be a GeoTIFF, since other rasters can name further files."""
    from motewatch.core.cache import cache_folder

    try:
        content = base64.b64decode(encoded, validate=True)
    except (TypeError, ValueError):
        content = b""
    if not content.startswith(_GEOTIFF):
        raise MotewatchError("The terrain of a saved site must be a GeoTIFF.", "terrain")
    path = cache_folder() / "terrain" / f"{hashlib.sha256(content).hexdigest()[:20]}.tif"
    if not path.exists():
        write_file(path, content)
    return path
