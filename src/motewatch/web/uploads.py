"""Files that a client sends."""

import gzip
import re
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from motewatch.core.errors import MotewatchError
from motewatch.core.files import UNPACK_ERRORS
from motewatch.coverage.site.gis import GIS_SUFFIXES
from motewatch.web import limits
from motewatch.web.requests import File
from motewatch.workspace.background import DRIVERS, WORLD_FILES

_TABLES = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods", ".jsonl", ".ndjson", ".parquet")
_CAPTURES = (".pcap", ".pcapng")
_COMPANIONS = (".shx", ".dbf", ".prj", ".cpg", *WORLD_FILES)
_ENDINGS = (*_TABLES, *GIS_SUFFIXES, *DRIVERS, *_CAPTURES)
_NAME = re.compile(r"(.*?)((?:\.(?:csv|tsv|txt|jsonl?))?\.(?:gz|zip)|\.\w+)", re.DOTALL)


@contextmanager
def uploaded(*files: File) -> Iterator[Path]:
    """A scratch file, beside those that go with it, such as a Shapefile's parts. Errors give the client's name back.

    Of that name, only a known ending and some plain letters are used: a layer's name may be its role.
    """
    named = {found[2]: (found[1], file) for file in files if (found := _NAME.fullmatch(file.name.lower()))}
    main = [ending for ending in named if Path(f"file{ending.removesuffix('.gz')}").suffix in _ENDINGS]
    if len(main) != 1 or len(named) < len(files):
        names = ", ".join(repr(file.name) for file in files)
        raise MotewatchError(f"Give one file that ends in one of {', '.join(_ENDINGS)}; got {names}.", "name")
    stem, file = named[main[0]]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, (re.sub("[^a-z0-9]+", "-", stem).strip("-")[:60] or "file") + main[0])
        path.write_bytes(file.content)
        for ending in named.keys() & _COMPANIONS:
            path.with_suffix(ending).write_bytes(named[ending][1].content)
        try:
            if _unpacked_size(path) > limits.UNPACKED_BYTES:
                raise MotewatchError(f"{path} unpacks to more than the limit of {limits.UNPACKED_BYTES // 2**20} MiB.")
            yield path
        except MotewatchError as error:
            raise MotewatchError(str(error).replace(str(path), file.name), error.parameter or "content") from None


def _unpacked_size(path: Path) -> int:
    """Nothing, for a file that is not packed or is damaged: its reader says what is wrong with it."""
    with suppress(*UNPACK_ERRORS):
        if path.suffix == ".gz":
            with gzip.open(path) as stream:
                return stream.seek(limits.UNPACKED_BYTES + 1)
        with zipfile.ZipFile(path) as archive:
            return sum(each.file_size for each in archive.infolist())
    return 0
