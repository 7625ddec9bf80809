"""Finds the messages in whatever files and folders the user names.

A file is known by its content, except that a .eml or a Maildir's file is always one message,
byte for byte. No file stops the others: each is read, or reported with the reason.
"""

import gzip
import lzma
import re
import shutil
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from io import BytesIO
from pathlib import Path, PurePosixPath
from tempfile import NamedTemporaryFile, TemporaryDirectory
from typing import IO, cast
from zipfile import BadZipFile, ZipFile

from pimail.formats import maildir, pst
from pimail.formats.files import File, Listed, in_zip, on_disk
from pimail.formats.found import (
    Finding,
    Found,
    Skipped,
    Unreadable,
    has_mail_fields,
    too_large,
    without_preamble,
)
from pimail.formats.manifest import MANIFEST, Manifests, is_manifest
from pimail.formats.mbox import has_several_messages, is_mbox, read_mbox
from pimail.mail.headers import BOM

HEAD = 64 * 1024
MAX_DEPTH = 4  # of zips within zips
DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    NotImplementedError,
    BadZipFile,
    zlib.error,
    lzma.LZMAError,
)

MAILBOX_SUFFIXES = (".mbox", ".mbx", ".pst", ".ost", ".zip", ".gz", ".tgz", ".sbd")
MAIL_SUFFIXES = (*MAILBOX_SUFFIXES, ".eml")
# What mail programs and file managers keep beside the mail.
_COMPANION = re.compile(
    r".*\.msf|dovecot[.-].*|\._.*|\.DS_Store|Thumbs\.db|desktop\.ini|maildirfolder|maildirsize"
    r"|subscriptions|\.uidvalidity|\.mbsyncstate|courierimap\w+|table_of_contents"
    r"|msgFilterRules\.dat|popstate\.dat|filterlog\.html"
)
_DOCUMENT_MARKS = {"[Content_Types].xml", "mimetype"}  # Office and OpenDocument files are zips
_MBOX_NAMED_EML = (
    "it has the name of one message and the content of an mbox with several. Rename it to .mbox, "
    "or delete its first line to import it as one message"
)
_OTHER_FORMATS = {
    ".msg": "Outlook's .msg is not read. Export the mail as a .pst, or save it as .eml",
    ".emlx": "Apple Mail's .emlx is not read. Use Mailbox > Export Mailbox",
    ".olm": "Outlook for Mac's .olm is not read. Drag its folders out as .mbox files",
    **dict.fromkeys((".tar", ".7z", ".rar", ".xz", ".bz2", ".zst"), "unpack it first"),
}


class MailFiles:
    """The findings in some paths. `done` of `total` bytes are read; opening a zip adds to both."""

    def __init__(self, paths: Sequence[Path], limit: int) -> None:
        self._limit = limit
        self._manifests = Manifests()
        self._listings = [(path, list(_listing(path))) for path in _manifests_first(paths)]
        self.total = sum(_size(files) for _, files in self._listings)
        self.done = 0
        self._top = ""  # the folder of messages that lie directly in the path being read

    def __iter__(self) -> Iterator[Finding]:
        for path, files in self._listings:
            is_one = path.is_file() and path.suffix.lower() not in MAILBOX_SUFFIXES
            self._top = "Imported" if is_one else _bare(path.resolve().name)
            yield from self._read_all(files, depth=0)
        yield from self._manifests.missing()

    def _read_all(self, files: Iterable[Listed], depth: int) -> Iterator[Finding]:
        for file in sorted(files, key=lambda file: not file.origin.endswith(MANIFEST)):
            if not isinstance(file, File):
                yield file
                continue
            done, total = self.done, self.total
            try:
                with file.open() as stream:
                    yield from self._read(file, stream, depth)
            except DAMAGE as error:
                yield Unreadable(file.origin, getattr(error, "strerror", None) or str(error))
            self.done = done + file.size + self.total - total

    def _read(self, file: File, stream: IO[bytes], depth: int) -> Iterator[Finding]:
        head = stream.read(HEAD)
        stream.seek(0)
        if maildir.holds(file.parts) or file.suffix == ".eml":
            yield self._message(file, stream, head)
        elif _COMPANION.fullmatch(file.name) and not (file.named or _is_mail(head)):
            return
        elif is_manifest(file.name, head):
            self._manifests.load(stream)
        elif file.suffix in _OTHER_FORMATS and not has_mail_fields(head[:1000], 2):
            yield Unreadable(file.origin, _OTHER_FORMATS[file.suffix])
        elif head.startswith((b"PK\3\4", b"PK\5\6", b"\x1f\x8b", b"!BDN")):
            yield from self._container(file, stream, head, depth + 1)
        elif head[257:262] == b"ustar":
            yield Unreadable(file.origin, _OTHER_FORMATS[".tar"])
        elif is_mbox(head):
            yield from self._mbox(file, stream)
        elif has_mail_fields(head, 1 if file.named else 2):
            yield self._message(file, stream, head)
        elif head:  # an empty file is an empty mbox
            yield _not_mail(file, head)

    def _message(self, file: File, stream: IO[bytes], head: bytes) -> Finding:
        in_maildir = maildir.holds(file.parts)
        if in_maildir and file.parts[-2] == "tmp":
            return Skipped(file.origin, "its delivery was never finished")
        raw = head if len(head) < HEAD else stream.read(self._limit + 1)
        if len(raw) > self._limit:
            return too_large(file.origin)
        if not self._manifests.lists(raw):
            if not has_mail_fields(head, 1):
                return _not_mail(file, head)
            if not in_maildir and is_mbox(head) and has_several_messages(BytesIO(raw), self._limit):
                return Unreadable(file.origin, _MBOX_NAMED_EML)
            if raw.removeprefix(BOM)[:1].isspace():  # an empty line would end the header
                raw = without_preamble(raw)
        folder = self._folder(maildir.folder_parts(file.parts) if in_maildir else file.parts[:-1])
        arrived = maildir.arrival(file.name, file.modified) if in_maildir else None
        return self._manifests.complete(Found(file.origin, raw, (folder,), arrived))

    def _mbox(self, file: File, stream: IO[bytes]) -> Iterator[Finding]:
        # Apple Mail exports a folder as NAME.mbox/mbox.
        folder = self._folder(file.parts[:-1] if file.name == "mbox" else file.parts)
        start = self.done
        for finding in read_mbox(stream, file.origin, folder, self._limit):
            self.done = start + min(stream.tell(), file.size)
            yield self._manifests.complete(finding) if isinstance(finding, Found) else finding

    def _container(
        self, file: File, stream: IO[bytes], head: bytes, depth: int
    ) -> Iterator[Finding]:
        parts = () if file.named else file.parts
        if depth > MAX_DEPTH:
            yield Unreadable(file.origin, f"it is packed more than {MAX_DEPTH} deep")
        elif head.startswith(b"\x1f\x8b"):
            inner = (*file.parts[:-1], file.name.removesuffix(".gz"))
            with gzip.open(stream) as unzipped:
                plain = replace(file, parts=inner, path=None)
                yield from self._read(plain, cast(IO[bytes], unzipped), depth)
        elif head.startswith(b"PK"):
            with _seekable(file, stream) as path, ZipFile(path) as archive:
                if _DOCUMENT_MARKS.isdisjoint(archive.namelist()):
                    yield from self._unpacked(list(in_zip(archive, file.origin, parts)), depth)
                else:
                    yield _not_mail(file, head)
        else:
            with _seekable(file, stream) as path, TemporaryDirectory(prefix="pimail-") as scratch:
                yield from pst.extract_messages(path, Path(scratch), file.origin)
                # readpst's top folders bear the store's name, such as "Personal Folders".
                for top in sorted(Path(scratch).iterdir()):
                    yield from self._unpacked(list(on_disk(top, file.origin, parts, set())), depth)

    def _unpacked(self, files: list[Listed], depth: int) -> Iterator[Finding]:
        self.total += _size(files)
        return self._read_all(files, depth)

    def _folder(self, parts: tuple[str, ...]) -> str:
        return "/".join(map(_bare, parts)) or self._top


def _manifests_first(paths: Sequence[Path]) -> list[Path]:
    """Each path once, after the manifests that are among them or beside an mbox."""
    beside = filter(Path.is_file, (Path(f"{path}.{MANIFEST}") for path in paths if path.is_file()))
    named = (path for path in paths if path.name.endswith(MANIFEST))
    return list(dict.fromkeys([*beside, *named, *paths]))


def _listing(path: Path) -> Iterator[Listed]:
    # Half a Maildir is still known by its name.
    parts = (path.name,) if path.name in maildir.SUBFOLDERS[:2] and path.is_dir() else ()
    return on_disk(path, str(path), parts, set())


def _is_mail(head: bytes) -> bool:
    return is_mbox(head) or has_mail_fields(head, 2)


def _size(files: Iterable[Listed]) -> int:
    return sum(file.size for file in files if isinstance(file, File))


def _bare(name: str) -> str:
    path = PurePosixPath(name)
    return _bare(path.stem) if path.suffix.lower() in MAILBOX_SUFFIXES else name


def _not_mail(file: File, head: bytes) -> Unreadable | Skipped:
    if head.startswith((b"\xff\xfe", b"\xfe\xff")) and has_mail_fields(
        head.decode("utf-16", "replace").encode(), 2
    ):
        return Unreadable(file.origin, "it was saved as UTF-16, which mail never is. Save it again")
    if file.name.startswith("._"):
        return Skipped(file.origin, "it holds only macOS's file attributes")
    if file.named or file.suffix in MAIL_SUFFIXES or maildir.holds(file.parts):
        reason = "it does not start as a message or a mailbox does" if head else "it is empty"
        return Unreadable(file.origin, reason)
    return Skipped(file.origin, "it is not mail")


@contextmanager
def _seekable(file: File, stream: IO[bytes]) -> Iterator[Path]:
    """The file on disk, or a temporary copy when it is inside another."""
    if file.path:
        yield file.path
        return
    with NamedTemporaryFile(prefix="pimail-") as copy:
        shutil.copyfileobj(stream, copy)
        copy.flush()
        yield Path(copy.name)
