"""mbox, read as a stream in any dialect and written as mboxrd (RFC 4155).

Memory holds one message and one chunk. What `entry` writes, `read_mbox` gives back byte for
byte, whatever its line ends.
"""

import csv
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import count, islice
from typing import IO

from pimail.formats.found import (
    FIELD,
    MAIL_FIELD,
    Finding,
    Found,
    Skipped,
    Unreadable,
    body_start,
    headers_of,
    too_large,
    without_preamble,
)
from pimail.mail.dates import parse_date

CHUNK = 1 << 20
LOOKAHEAD = 4096  # enough for a From line and the name of the field after it

# The envelope sender marks pimail's own entries. The second says that the message did not end
# with a line feed, which mbox has no other way to tell.
OURS, OURS_UNTERMINATED = b"pimail", b"pimail-unterminated"

_FROM_LINE = re.compile(rb"From (([^\s]*)[^\n]{0,1000})(?:\n|\Z)")
_ASCTIME = re.compile(rb" [A-Z][a-z]{2} +[A-Z][a-z]{2} +\d\d? +\d\d?:\d\d.*")
# A separator with a header after it, but neither at the start of a line nor quoted.
_MISPLACED_SEPARATOR = re.compile(
    rb"From (?<=[^\n>]From )\S{0,300} +[A-Z][a-z]{2} [A-Z][a-z]{2} +\d\d? [\d:]{4,8} [^\n]{4,20}\n"
    rb"(?=[\w-]{1,70}:)"
)
_LATE_ZONE = re.compile(rb"( \d{4})( [+-]\d{4})")
_QUOTABLE = re.compile(rb"^(?=>*From )", re.MULTILINE)
_QUOTE = re.compile(rb"^>(?=>*From )", re.MULTILINE)
_LINE_ENDS = re.compile(rb"(?:\r?\n){0,2}")
_THUNDERBIRD_DELETED = re.compile(rb"[0-9a-f]{3}[89a-f]")  # the bit 0x0008, Expunged
_READ_STATES = ("", "Opened", "Unread")  # Google Takeout lists them among the labels


def entry(raw: bytes, arrived: datetime) -> bytes:
    sender, gap = (OURS, b"\n") if raw.endswith(b"\n") else (OURS_UNTERMINATED, b"\n\n")
    quoted = _QUOTABLE.sub(b">", raw) if b"From " in raw else raw
    return b"From %b %b\n%b%b" % (sender, arrived.astimezone(UTC).ctime().encode(), quoted, gap)


def is_mbox(head: bytes) -> bool:
    return _starts_message(
        b"\n\n" + without_preamble(head).replace(b"\r", b"\n", _lone_crs(head)), 2
    )


def read_mbox(stream: IO[bytes], origin: str, folder: str, limit: int) -> Iterator[Finding]:
    """The messages of a stream whose start `is_mbox`."""
    splitter = _Splitter(stream, limit)
    for number in count(1):
        line = splitter.from_line()
        if line is None:
            return
        envelope, sender = line
        ours = sender in (OURS, OURS_UNTERMINATED)
        where = f"{origin}, message {number}"
        # Anyone can send a Content-Length, and pimail's own entries never need one.
        text = splitter.message(by_length=not ours)
        if text is None:
            yield too_large(where)
        elif ours:
            raw = text.removesuffix(b"\n" if sender == OURS else b"\n\n")
            yield Found(where, _unquoted(raw), (folder,), _arrival(envelope))
        else:
            yield _foreign(where, text, envelope, folder)
            # Not split there: a sender can write such a line to forge a second message.
            if separator := _MISPLACED_SEPARATOR.search(text):
                yield Unreadable(
                    f"what may be a further message in {where}",
                    f"{separator[0].decode('latin-1').strip()!r} does not start a line, so it was "
                    "archived within that message. Insert a line break before it, and import again",
                )


def has_several_messages(stream: IO[bytes], limit: int) -> bool:
    """For a stream whose start `is_mbox`."""
    return len(list(islice(read_mbox(stream, "", "", limit), 2))) > 1


def _foreign(where: str, text: bytes, envelope: bytes, folder: str) -> Finding:
    if not text.strip():
        return Skipped(where, "it is empty")
    headers = headers_of(text)
    if envelope.split()[:1] in ([], [b"-"]) and _THUNDERBIRD_DELETED.fullmatch(
        headers.raw("X-Mozilla-Status") or b""
    ):
        return Skipped(where, "it was deleted or moved in Thunderbird")
    if text.endswith(b"\n\r\n"):
        text = text[:-2]
    elif text.endswith(b"\n\n"):
        text = text[:-1]
    labels = next(csv.reader([" ".join(headers.text("X-Gmail-Labels")[:10_000].split())]))
    folders = tuple(name for label in labels if (name := label.strip()) not in _READ_STATES)
    return Found(where, _unquoted(text), folders or (folder,), _arrival(envelope))


def _unquoted(text: bytes) -> bytes:
    # A writer that left one "From " unquoted has quoted none.
    return _QUOTE.sub(b"", text) if b">From " in text and b"\nFrom " not in text else text


def _arrival(envelope: bytes) -> datetime | None:
    date = _ASCTIME.search(envelope)
    arrived = parse_date(_LATE_ZONE.sub(rb"\2\1", date[0])) if date else None
    # Writers that do not know the date put the epoch, or as Thunderbird does, 1965.
    return arrived if arrived and arrived.year > 1970 else None


def _lone_crs(head: bytes) -> int:
    """How many CRs to read as line feeds: all in a classic Mac OS file, else none."""
    return 0 if b"\n" in head else -1


def _starts_message(data: bytes | bytearray, at: int) -> bool:
    """Whether a separator stands here, and not a sentence that its writer left unquoted."""
    line = _FROM_LINE.match(data, at)
    if not line:
        return False
    dated = _ASCTIME.search(line[0]) is not None
    if FIELD.match(data, line.end()):
        return dated or len(line[1].split()) < 2 or MAIL_FIELD.match(data, line.end()) is not None
    return dated and data.endswith((b"\n\n", b"\n\r\n"), 0, at)


class _Splitter:
    """Gives a From line, then the text up to the next one, and so on."""

    def __init__(self, stream: IO[bytes], limit: int) -> None:
        self._stream = stream
        self._limit = limit
        head = stream.read(max(CHUNK, LOOKAHEAD))
        self._crs = _lone_crs(head)
        self._data = bytearray(without_preamble(head).replace(b"\r", b"\n", self._crs))

    def from_line(self) -> tuple[bytes, bytes] | None:
        """What follows "From ", and its first word. The line feed stays, for an empty message."""
        self._fill(LOOKAHEAD)
        line = _FROM_LINE.match(bytes(self._data[:LOOKAHEAD]))
        if not line:
            return None
        del self._data[: line.end(1)]
        return line[1], line[2]

    def message(self, by_length: bool) -> bytes | None:
        """None when it is over the limit."""
        end, whole = self._next_separator()
        text = self._copy(end)
        if whole and by_length and (stated := self._stated_end(text)) > end:
            end, text = stated, self._copy(stated)
        del self._data[:end]
        return text if whole and len(text) <= self._limit else None

    def _next_separator(self) -> tuple[int, bool]:
        data, start, whole = self._data, 0, True
        while True:
            if start > self._limit + LOOKAHEAD:
                del data[: start - LOOKAHEAD]
                start, whole = LOOKAHEAD, False
            if (at := data.find(b"\nFrom ", start)) >= 0:
                start = at + 1
                self._fill(start + LOOKAHEAD)
                if _starts_message(data, start):
                    return start, whole
            else:
                start = max(start, len(data) - len(b"From "))
                if not self._fill(len(data) + 1):
                    return len(data), whole

    def _stated_end(self, text: bytes) -> int:
        """Where Content-Length ends the message, if a separator or the file's end is just there."""
        stated = headers_of(text).raw("Content-Length") or b""
        if not stated.isdigit() or len(stated) > 10 or int(stated) > self._limit:
            return 0
        end = 1 + body_start(text) + int(stated)
        self._fill(end + LOOKAHEAD)
        if end > len(self._data) or not (gap := _LINE_ENDS.match(self._data, end)):
            return 0
        end = gap.end()
        return end if end == len(self._data) or _starts_message(self._data, end) else 0

    def _copy(self, end: int) -> bytes:
        with memoryview(self._data) as view:
            return view[1:end].tobytes()

    def _fill(self, size: int) -> bool:
        while len(self._data) < size:
            if not (chunk := self._stream.read(CHUNK)):
                return False
            self._data += chunk.replace(b"\r", b"\n", self._crs)
        return True
