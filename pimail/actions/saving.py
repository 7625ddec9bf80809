"""Hands a message over as files: the original, and each attachment under a harmless name."""

import re
from collections.abc import Sequence
from itertools import count
from pathlib import Path, PurePosixPath

from pimail.errors import UsageError
from pimail.private_files import open_private, replace_file
from pimail.store.database import Connection
from pimail.store.messages import load_blobs, load_raw
from pimail.store.story import File
from pimail.text import sanitize_output

_FORBIDDEN = re.compile(r'[<>:"/\\|?*]')  # on Windows too, where such files often go next
MAX_STEM_BYTES, MAX_SUFFIX_BYTES = 200, 30


def save_message(db: Connection, id: int, files: Sequence[File], folder: Path) -> list[Path]:
    """Nothing that is in the folder is overwritten."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        saved = [_write(folder, f"{id}.eml", load_raw(db, id))]
        for file in files:
            for content in load_blobs(db, [bytes.fromhex(file.sha256)]).values():
                saved.append(_write(folder, file.name, content))
    except OSError as error:
        raise UsageError(f"Cannot write in {folder}: {error.strerror}.") from error
    return saved


def save_original_as(db: Connection, id: int, path: Path) -> Path:
    return _overwrite(path, load_raw(db, id))


def save_attachment_as(db: Connection, file: File, path: Path) -> Path:
    for content in load_blobs(db, [bytes.fromhex(file.sha256)]).values():
        return _overwrite(path, content)
    raise UsageError(f"{file.name} is no longer in the archive.")


def harmless_name(wanted: str) -> str:
    name = PurePosixPath(_FORBIDDEN.sub("_", sanitize_output(wanted)).strip(". -") or "attachment")
    return _cut(name.stem, MAX_STEM_BYTES) + _cut(name.suffix, MAX_SUFFIX_BYTES)


def _overwrite(path: Path, content: bytes) -> Path:
    try:
        replace_file(path, content)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from error
    return path


def _write(folder: Path, wanted: str, content: bytes) -> Path:
    name = PurePosixPath(harmless_name(wanted))
    stem, suffix = name.stem, name.suffix
    for number in count(1):
        path = folder / (f"{stem} ({number}){suffix}" if number > 1 else stem + suffix)
        try:
            with open(path, "xb", opener=open_private) as file:
                file.write(content)
        except FileExistsError:
            continue
        break
    return path


def _cut(text: str, octets: int) -> str:
    return text.encode()[:octets].decode(errors="ignore")
