"""What makes two headers the same column."""

import re
import unicodedata
from functools import lru_cache

_UNIT = re.compile(
    r"(?<=\S)\s*[(\[]([^()\[\]]*)[)\]]\s*$|(?<=\S)[\s_/]+(m|m2|metres|meters|km|ft|deg|degrees)\s*$", re.IGNORECASE
)
_SPELLINGS = {"metres": "m", "meters": "m", "metre": "m", "meter": "m", "sq m": "m2", "degrees": "deg", "°": "deg"}
_LENGTHS_AND_AREAS = {"m", "km", "cm", "mm", "ft", "feet", "mi", "yd", "deg", "m2", "km2", "ft2", "ha", "acres"}


def units_clash(first: str, second: str) -> bool:
    """Whether two headers name different units of length or area."""
    units = {_unit(first), _unit(second)}
    return len(units) == 2 and units <= _LENGTHS_AND_AREAS


def _unit(name: str) -> str:
    """The unit that ends a header such as `Area (m2)` or `range_m`, if any."""
    found = _UNIT.search(unicodedata.normalize("NFKC", name))
    unit = (found[1] or found[2] or "").strip().casefold().replace("^", "") if found else ""
    return _SPELLINGS.get(unit, unit)


@lru_cache(maxsize=4096)
def column_key(name: str, *, keep_unit: bool = False) -> str:
    """A header without its letter case, spacing, punctuation and unit."""
    plain = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\W_]+", "", plain if keep_unit else _UNIT.sub("", plain)) or plain.strip()
