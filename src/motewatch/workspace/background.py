"""Rasters that a site carries: a picture to draw on, and the terrain."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from motewatch.core.errors import MotewatchError, describe, require_extra
from motewatch.coverage.site.coordinates import LOCAL, NAME_THE_SYSTEM, parse_system
from motewatch.coverage.site.saved import saved_terrain
from motewatch.workspace.document import Background, Document
from motewatch.workspace.opening import Opened, Reading, in_system
from motewatch.workspace.projection import mercator

# The driver is named, since GDAL would otherwise take any format, and some can name other files.
DRIVERS = {".tif": "GTiff", ".tiff": "GTiff", ".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}
WORLD_FILES = (".tfw", ".pgw", ".jgw", ".wld")

_LONGEST_SIDE = 3000  # pixels that are kept
_MOST_PIXELS = 400_000_000
_MOST_TERRAIN_BYTES = 12 * 2**20


def open_background(site: Document, path: Path, how: Reading) -> Opened:
    """The picture is redrawn in the map's projection. One that states no system is in `crs`, or else the site's."""
    with _raster(path) as raster:
        from PIL import Image
        from rasterio.enums import ColorInterp, Resampling
        from rasterio.vrt import WarpedVRT

        if raster.transform.is_identity:
            raise MotewatchError(f"{path} does not say where it lies. Give a GeoTIFF, or choose its world file too.")
        system = parse_system(raster.crs.to_wkt()) if raster.crs else how.system or site.system
        site = site if site.ground else in_system(site.changed(background=None), system)
        if (system is LOCAL) != (site.system is LOCAL):
            raise MotewatchError(f"Only one of {path} and the site has a place on the earth. {NAME_THE_SYSTEM}", "crs")
        source, target = (mercator() if system is LOCAL else system).to_wkt(), mercator().to_wkt()
        has_alpha = ColorInterp.alpha in raster.colorinterp
        with WarpedVRT(raster, src_crs=source, crs=target, add_alpha=not has_alpha) as warped:
            shrink = max(1, max(warped.shape) / _LONGEST_SIDE)
            shape = tuple(max(1, round(side / shrink)) for side in warped.shape)
            indexed = raster.colorinterp[0] == ColorInterp.palette
            sampling = Resampling.nearest if indexed else Resampling.average
            bands = [1, 2, 3] if raster.count >= 3 else [1, 1, 1]
            pixels = np.dstack([warped.read(band, out_shape=shape, resampling=sampling) for band in bands])
            shown = warped.read(warped.colorinterp.index(ColorInterp.alpha) + 1, out_shape=shape) > 0
            bounds = tuple(warped.bounds)
        if indexed:
            pixels = np.array([colour[:3] for colour in raster.colormap(1).values()], np.uint8)[pixels[..., 0]]
    if pixels.dtype != np.uint8:
        pixels = np.nan_to_num(pixels.astype(np.float32))
        low, high = np.percentile(pixels[shown] if shown.any() else pixels, (1, 99))
        pixels = np.clip(255 * (pixels - low) / (high - low or 1), 0, 255).astype(np.uint8)
    Image.fromarray(np.dstack([pixels, shown.astype(np.uint8) * 255])).save(image := io.BytesIO(), "WEBP", method=0)
    background = Background(name=path.name, bounds=bounds, image=base64.b64encode(image.getvalue()).decode())
    return site.changed(background=background), []


def open_terrain(site: Document, path: Path, how: Reading) -> Opened:
    if path.stat().st_size > _MOST_TERRAIN_BYTES:
        raise MotewatchError(f"{path} is past the limit of {_MOST_TERRAIN_BYTES // 2**20} MiB. Cut it to the site.")
    saved_terrain(encoded := base64.b64encode(path.read_bytes()).decode())
    with _raster(path) as raster:
        if raster.count != 1:
            raise MotewatchError(f"{path} has {raster.count} bands, and terrain has one. Is it a background?")
    return site.changed(terrain=encoded), []


@contextmanager
def _raster(path: Path) -> Iterator[Any]:
    require_extra("terrain")
    import rasterio
    from rasterio._err import CPLE_BaseError

    if path.suffix not in DRIVERS:
        raise MotewatchError(f"{path} must be a picture that ends in one of {', '.join(DRIVERS)}.")
    try:
        with warnings.catch_warnings(action="ignore"), rasterio.open(path, driver=DRIVERS[path.suffix]) as raster:
            if raster.width * raster.height > _MOST_PIXELS:
                raise MotewatchError(f"{path} is past the limit of {_MOST_PIXELS:,} pixels.")
            yield raster
    except (rasterio.errors.RasterioError, rasterio.errors.CRSError, CPLE_BaseError) as error:
        raise MotewatchError(f"Cannot read {path}: {describe(error)}.") from None
