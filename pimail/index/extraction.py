"""The sandbox's two jobs: read a batch of messages, and read one file with all the files in it.

What cannot be read is reported as a gap, and the rest is still read.
"""

from collections.abc import Iterator
from fnmatch import fnmatch

from msgspec import Struct

from pimail.index.formats import (
    Found,
    Member,
    Source,
    Unreadable,
    UnsupportedContentError,
    reader_for,
)
from pimail.index.messages import entry, is_signed_entity
from pimail.index.ocr import NoTesseract, read_picture
from pimail.index.unsupported import find_unsupported_reason
from pimail.mail.message import Packed
from pimail.mail.pieces import Entry, Piece, cut
from pimail.mail.tnef import TNEF_SIGNATURE
from pimail.text import size

MAX_DEPTH = 5
MAX_MEMBERS = 10_000
MAX_UNPACKED = 500_000_000  # bytes
MAX_TEXT = 20_000_000  # characters


class Gap(Struct, frozen=True):
    reason: str
    needs_tesseract: bool = False
    is_unsupported: bool = False  # a retry cannot succeed


class _LimitError(Exception):
    """Ends the whole file, where other errors end one member."""


def extract(source: Source, languages: tuple[str, ...]) -> Iterator[Piece | Gap]:
    """Gives each piece as soon as it is read, so that a time limit keeps what came before."""
    try:
        yield from _Extraction(languages).file(source, "", 0)
    except _LimitError as limit:
        yield Gap(str(limit))


def entries(messages: dict[int, Packed]) -> Iterator[tuple[int, Entry | Gap]]:
    for id, packed in messages.items():
        try:
            yield id, entry(id, packed)
        except Exception as error:
            yield id, Gap(_explain(error))


def find_format_gap(source: Source, path: str = "") -> Gap | None:
    """Return the gap that source's format leaves in the index. path is its path in a container."""
    has_reader = reader_for(source) is not None
    is_unpacked = not path and (
        source.data.startswith(TNEF_SIGNATURE)
        or is_signed_entity(source.name, source.content_type)
        or fnmatch(source.name.lower(), "*.*.p7m")  # a signed document
    )
    reason = find_unsupported_reason(source.data, has_reader=has_reader, is_unpacked=is_unpacked)
    return Gap(": ".join(filter(None, [path, reason])), is_unsupported=True) if reason else None


def _explain(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "reading it takes more than the memory_mb setting allows"
    if isinstance(error, Unreadable | NoTesseract):
        return str(error)
    return f"it is damaged, or of a form that cannot be read ({error!s:.200})"


class _Extraction:
    def __init__(self, languages: tuple[str, ...]) -> None:
        self._languages = languages
        self._members = self._unpacked = self._text = 0

    def file(self, source: Source, path: str, depth: int) -> Iterator[Piece | Gap]:
        if read := reader_for(source):
            yield from _guarded(self._contents(read(source), path, depth), path)

    def _contents(self, contents: Iterator[Found], path: str, depth: int) -> Iterator[Piece | Gap]:
        for found in contents:
            if isinstance(found, str):
                yield from self._pieces(found, path)
            elif isinstance(found, Member):
                inner = "/".join(filter(None, [path, found.name[:500]]))
                yield from _guarded(self._member(found, inner, depth + 1), inner)
            elif self._languages:
                yield from self._pieces(read_picture(found, self._languages), path)
            else:
                yield Gap("OCR is off: ocr_languages is empty", is_unsupported=True)

    def _member(self, member: Member, path: str, depth: int) -> Iterator[Piece | Gap]:
        self._members += 1
        if self._members > MAX_MEMBERS:
            raise _LimitError(f"it holds more than {MAX_MEMBERS:,} files")
        yield from self._pieces(member.name, path)
        if depth > MAX_DEPTH:
            raise Unreadable(f"it is nested more than {MAX_DEPTH} deep")
        if self._unpacked + member.size > MAX_UNPACKED:
            raise Unreadable(f"unpacking it would pass the limit of {size(MAX_UNPACKED)}")
        self._unpacked += member.size
        source = Source(member.name, member.content_type, member.charset, member.load())
        if not member.is_illustration and (gap := find_format_gap(source, path or "(no name)")):
            yield gap
        yield from self.file(source, path, depth)

    def _pieces(self, text: str, path: str) -> Iterator[Piece]:
        yield from cut(text[: MAX_TEXT - self._text], inside=path)
        self._text += len(text)
        if self._text > MAX_TEXT:
            raise _LimitError(f"only its first {MAX_TEXT:,} characters are indexed")


def _guarded(reading: Iterator[Piece | Gap], path: str) -> Iterator[Piece | Gap]:
    try:
        yield from reading
    except _LimitError:
        raise
    except Exception as error:
        reason = ": ".join(filter(None, [path, _explain(error)]))
        yield Gap(
            reason, isinstance(error, NoTesseract), isinstance(error, UnsupportedContentError)
        )
