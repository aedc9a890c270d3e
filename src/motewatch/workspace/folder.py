"""The folder of saved sites. Each change is written before it is answered, and is made to one known revision."""

import hashlib
import re
import secrets
import threading
from collections import OrderedDict, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import orjson

from motewatch.core.errors import MotewatchError
from motewatch.core.outputs import write_file
from motewatch.coverage.site.saved import MEMBER
from motewatch.workspace.document import Document
from motewatch.workspace.errors import ConflictError, MissingError
from motewatch.workspace.view import View

MAX_SITES = 1000

_UNDO_STEPS = 100
_KEPT_OPEN = 16


@dataclass(frozen=True)
class Listed:
    """A saved site.

    Attributes:
        id: What the routes call it.
        name: What its user calls it.
        sensors: How many it has.
        changed: When it was last saved, in seconds since 1970.
    """

    id: str
    name: str
    sensors: int
    changed: float


@dataclass(frozen=True)
class Version:
    revision: str  # a hash of the file
    view: View
    can_undo: bool
    can_redo: bool


class SavedSite:
    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()
        self._past, self._future = deque[Document](maxlen=_UNDO_STEPS), list[Document]()
        self._stamp: tuple[int, ...] = ()

    def current(self) -> Version:
        with self._lock:
            return self._at(None)

    def at(self, revision: str | None) -> Version:
        with self._lock:
            return self._at(revision)

    def change(self, revision: str, change: Callable[[Document], Document]) -> tuple[Version, Version]:
        """The versions before and after."""
        before = self.at(revision)
        document = change(before.view.document)
        with self._lock:
            self._at(revision)
            if self._save(document):
                self._past.append(before.view.document)
                self._future.clear()
            return before, self._at(None)

    def step(self, revision: str, *, back: bool) -> tuple[Version, Version]:
        """Undo or redo. An id stays used."""
        with self._lock:
            before = self._at(revision)
            source, target = (self._past, self._future) if back else (self._future, self._past)
            if source:
                self._save(source[-1].changed(last_number=before.view.document.settings.last_number))
                source.pop()
                target.append(before.view.document)
            return before, self._at(None)

    def _at(self, revision: str | None) -> Version:
        try:
            if self._stamp != (stamp := self._file_stamp()):  # another program wrote it
                content = self._path.read_bytes()
                self._view, self._revision = View(Document.from_bytes(content, self._path.name)), _hash(content)
                self._stamp = stamp
                self._past.clear()
                self._future.clear()
        except FileNotFoundError:
            raise MissingError("There is no such site. It may have been deleted.") from None
        if revision not in (None, self._revision):
            raise ConflictError("This site was changed elsewhere, perhaps in another tab.", "revision")
        return Version(self._revision, self._view, bool(self._past), bool(self._future))

    def _save(self, document: Document) -> bool:
        content = document.to_bytes()
        if (revision := _hash(content)) == self._revision:
            return False
        write_file(self._path, content)
        self._view, self._revision, self._stamp = View(document, self._view), revision, self._file_stamp()
        return True

    def _file_stamp(self) -> tuple[int, ...]:
        found = self._path.stat()
        return found.st_ino, found.st_mtime_ns, found.st_size


class Folder:
    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()
        self._open = OrderedDict[str, SavedSite]()

    def listing(self) -> list[Listed]:
        """The latest first. A damaged file is listed, so that opening it can say what is wrong."""
        sites = []
        for path in self._files():
            with suppress(FileNotFoundError):
                name, sensors, changed = f"{path.name} (damaged)", 0, path.stat().st_mtime
                with suppress(orjson.JSONDecodeError, LookupError, TypeError):
                    file = orjson.loads(path.read_bytes())
                    sensors = sum(each["properties"]["role"] == "sensor" for each in file["features"])
                    name = str(file[MEMBER]["name"])
                sites.append(Listed(path.stem, name, sensors, changed))
        return sorted(sites, key=lambda site: -site.changed)

    def create(self, document: Document) -> str:
        if len(self._files()) >= MAX_SITES:
            raise MotewatchError(f"This server keeps {MAX_SITES:,} sites. Delete some.")
        write_file(self._file(name := secrets.token_hex(6)), document.to_bytes())
        return name

    def delete(self, name: str) -> None:
        self._file(name).unlink(missing_ok=True)

    def __getitem__(self, name: str) -> SavedSite:
        if not (path := self._file(name)).is_file():
            raise MissingError("There is no such site. It may have been deleted.")
        with self._lock:
            self._open[name] = site = self._open.pop(name, None) or SavedSite(path)
            if len(self._open) > _KEPT_OPEN:
                self._open.popitem(last=False)
            return site

    def _files(self) -> list[Path]:
        return list(self._path.glob(f"{'[0-9a-f]' * 12}.geojson"))

    def _file(self, name: str) -> Path:
        if not re.fullmatch("[0-9a-f]{12}", name):
            raise MissingError("There is no such site.")
        return self._path / f"{name}.geojson"


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
