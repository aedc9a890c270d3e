"""Writing files all or not at all."""

import os
import secrets
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from motewatch.core.errors import MotewatchError, describe
from motewatch.core.files import PathLike

_under_way: set[Path] = set()


def check_output(path: PathLike, *inputs: object) -> Path:
    """Refuse, before any work, an output that cannot be written or that would replace an input."""
    target = Path(path)
    if target.is_dir():
        raise MotewatchError(f"{target} is a folder. Name a file to write.")
    if target.exists() and not target.is_file():
        raise MotewatchError(f"{target} is not an ordinary file. Name a file to write.")
    for source in inputs:
        both_exist = isinstance(source, str | os.PathLike) and target.exists() and os.path.exists(source)  # noqa: PTH110
        if both_exist and target.samefile(source):  # type: ignore[arg-type]
            raise MotewatchError(f"{target} is also an input. Write to another file, so that it is not lost.")
    if target.exists() and not os.access(target, os.W_OK):
        raise MotewatchError(f"Cannot write {target}: it is read-only.")
    folder = next(parent for parent in target.resolve().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise MotewatchError(f"Cannot write {target}: {folder} is not a writable folder.")
    return target


def write_files(contents: Mapping[Path, bytes]) -> None:
    """None is put in place until all are complete, so a full disk never leaves new ones among old ones."""
    drafts = {path: path.resolve().with_name(f".{secrets.token_hex(6)}.part") for path in contents}
    _under_way.update(drafts.values())
    try:
        for path, draft in drafts.items():
            draft.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("xb") as stream:
                if path.exists():
                    draft.chmod(path.stat().st_mode)
                stream.write(contents[path])
                stream.flush()
                os.fsync(stream.fileno())
        for path, draft in drafts.items():
            draft.replace(path.resolve())
    except OSError as error:
        raise MotewatchError(f"Cannot write {path}: {describe(error)}.") from error
    finally:
        discard_drafts(drafts.values())


def write_file(path: PathLike, content: bytes) -> None:
    write_files({Path(path): content})


def discard_drafts(drafts: Iterable[Path] = _under_way) -> None:
    """By default all of them, for a process that is about to end abruptly."""
    for draft in list(drafts):
        with suppress(OSError):
            draft.unlink()
        _under_way.discard(draft)
