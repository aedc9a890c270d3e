"""GIS files and objects, as features: a shape and a row of properties each."""

from motewatch.coverage.site.gis._features import Features, Patterns, matching, picked
from motewatch.coverage.site.gis._read import GIS_SUFFIXES, is_gis, read_features
from motewatch.coverage.site.gis._write import geojson_head, is_gis_output, write_features

__all__ = [
    "GIS_SUFFIXES",
    "Features",
    "Patterns",
    "geojson_head",
    "is_gis",
    "is_gis_output",
    "matching",
    "picked",
    "read_features",
    "write_features",
]
