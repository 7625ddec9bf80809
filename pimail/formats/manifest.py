"""An export's manifest: one line of JSON for each message, with what its bytes do not tell."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from hashlib import sha256
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from pimail.formats.found import Found, Unreadable, without_preamble
from pimail.text import encode_json

MANIFEST = "manifest.jsonl"


class Record(Struct, frozen=True, gc=False):
    file: str
    id: int
    mailbox: str
    folders: tuple[str, ...]
    arrived: Annotated[datetime, Meta(tz=True)]
    size: int
    sha256: str

    def line(self) -> bytes:
        return encode_json(self) + b"\n"


class Manifests:
    """The records that still wait for their message.

    They are looked up by hash, since mail programs rename the files of a Maildir.
    """

    def __init__(self) -> None:
        self._waiting: defaultdict[str, list[Record]] = defaultdict(list)

    def load(self, lines: Iterable[bytes]) -> None:
        """Raises ValueError at a line that is no record."""
        for number, line in enumerate(lines, 1):
            try:
                if text := without_preamble(line):
                    record = msgspec.json.decode(text, type=Record)
                    self._waiting[record.sha256].append(record)
            except msgspec.DecodeError as error:
                raise ValueError(f"line {number} of this manifest is damaged: {error}") from error

    def lists(self, raw: bytes) -> bool:
        return bool(self._waiting) and sha256(raw).hexdigest() in self._waiting

    def complete(self, found: Found) -> Found:
        """The message with the folders and arrival that it had when it was exported."""
        if not self._waiting or not (records := self._waiting.get(sha256(found.raw).hexdigest())):
            return found
        record = records.pop(0)
        folders = record.folders or found.folders
        return Found(found.origin, found.raw, folders, record.arrived, is_from_manifest=True)

    def missing(self) -> Iterator[Unreadable]:
        for records in self._waiting.values():
            for record in records:
                yield Unreadable(
                    f"{record.file}, id {record.id}",
                    "the manifest lists it, but it is missing or has been changed",
                )


def is_manifest(name: str, head: bytes) -> bool:
    """Other programs give their files this name too."""
    keys = (b'"%b"' % key.encode() for key in Record.__struct_fields__)
    return name.endswith(MANIFEST) and (not head or all(key in head for key in keys))
