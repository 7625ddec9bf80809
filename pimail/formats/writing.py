"""Writes an export. It overwrites nothing, and only its owner can read it.

The manifest takes its name last, so an export that has one is whole.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Literal

from msgspec.structs import replace

from pimail.errors import PimailError, UsageError
from pimail.formats import maildir, mbox
from pimail.formats.manifest import MANIFEST, Record
from pimail.private_files import open_private
from pimail.text import storable

Format = Literal["eml", "mbox", "maildir"]


class Export:
    """Takes messages for one file (mbox) or one folder (eml, Maildir)."""

    def __init__(self, destination: Path, kind: Format, files: ExitStack) -> None:
        self._kind = kind
        if kind == "mbox":
            self.path = destination / "mail.mbox" if destination.is_dir() else destination
            self.manifest = Path(f"{self.path}.{MANIFEST}")
            taken = self.path.exists() or self.manifest.exists()
        else:
            self.path, self.manifest = destination, destination / MANIFEST
            taken = self.path.exists() and (not self.path.is_dir() or any(self.path.iterdir()))
        if taken:
            raise UsageError(
                f"{self.path} is taken, and an export overwrites nothing. Name another."
            )
        self.manifest.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._records = files.enter_context(_finished_or_absent(self.manifest))
        if kind == "mbox":
            self._mbox = files.enter_context(_finished_or_absent(self.path))
        elif kind == "maildir":
            for name in maildir.SUBFOLDERS:
                (self.path / name).mkdir(mode=0o700)

    def add(self, record: Record, raw: bytes, variant_number: int = 0) -> None:
        """Write a message, and its record with the name of its file."""
        if self._kind == "mbox":
            name = self.path.name
            self._mbox.write(mbox.entry(raw, record.arrived))
        else:
            naming = maildir.file_name if self._kind == "maildir" else _eml_name
            # "_" sorts after ".", so an import reads the first variant first.
            suffix = f"_{variant_number}" if variant_number else ""
            name = naming(f"{record.id}{suffix}", record.arrived)
            with _create(self.path / name) as file:
                file.write(raw)
            os.utime(self.path / name, (record.arrived.timestamp(),) * 2)
        self._records.write(replace(record, file=storable(name)).line())


@contextmanager
def exporting(destination: Path, kind: Format) -> Iterator[Export]:
    try:
        with ExitStack() as files:
            yield Export(destination, kind, files)
    except OSError as error:
        where = error.filename or destination
        raise PimailError(f"{where}: {error.strerror}. The export is not complete.") from error


def _eml_name(unique_name: str, arrived: datetime) -> str:
    return f"{arrived.astimezone(UTC):%Y-%m-%d}-{unique_name}.eml"


def _create(path: Path) -> IO[bytes]:
    return open(path, "xb", opener=open_private)


@contextmanager
def _finished_or_absent(path: Path) -> Iterator[IO[bytes]]:
    partial = Path(f"{path}.partial")
    file = _create(partial)
    try:
        with file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.rename(path)
    finally:
        partial.unlink(missing_ok=True)
