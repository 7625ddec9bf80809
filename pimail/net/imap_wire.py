"""UID sets, and the responses to imap_bulk's commands as imaplib delivers them. Pure.

The responses that come by the thousand are matched in their usual shape. Any other shape goes
through imapclient's parser, which reads them all and is several times slower.
"""

import re
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import islice
from operator import lt
from typing import Any

from imapclient.exceptions import ProtocolError
from imapclient.response_parser import parse_response
from msgspec import Struct

from pimail.net.imap_folders import Namespace, Status

MAX_UID = 2**32 - 1
MAX_MESSAGES = 50_000_000  # in a folder
MAX_RANGES = 350  # RFC 7162 §4: keeps a command line within 8,192 bytes
MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
PLAUSIBLE_YEARS = range(1971, 2100)  # 1970 is a clock that was never set
# What imapclient's parsers raise on a response that they did not foresee.
GARBLED = (
    ProtocolError,
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    RecursionError,
    OverflowError,
)

_MONTH_NUMBERS = {name.lower().encode(): b"%02d" % n for n, name in enumerate(MONTHS, start=1)}
_UID_RUN = re.compile(rb"(\d{1,20})(?::(\d{1,20}))?")
_SEARCH = re.compile(rb"(?:.*?\bALL )?([\d:, ]+)", re.I)
_DATE = re.compile(rb" ?(\d\d?)-(\w{3})-(\d{4}) (\d\d:\d\d:\d\d) ([+-]\d{4})")
_USUAL_CONTENT = re.compile(rb"\d+ \(UID (\d{1,10}) BODY\[[^\]]*\] \{\d+\}")
_USUAL_ENTRY = re.compile(
    rb"\d+ \((?:(?:UID (\d{1,10})|RFC822\.SIZE (\d{1,18})"
    rb'|INTERNALDATE "([^"]*)"|X-GM-MSGID (\d{1,20})) ?)+\)'
)


Response = list[Any]  # each line that ends in a literal, paired with it; then the last line


class Entry(Struct, frozen=True, gc=False):
    uid: int
    size: int  # the server's estimate; 0 if it gave none
    arrived: datetime
    gmail_id: int | None = None
    dated: bool = True  # False: the server gave no usable date, and `arrived` is the time of asking


class UidSet:
    """UIDs as ascending, disjoint ranges."""

    def __init__(self, ranges: Iterable[range]) -> None:
        self._starts: list[int] = []
        self._stops: list[int] = []
        for start, stop in sorted((max(r.start, 1), min(r.stop, MAX_UID + 1)) for r in ranges):
            if start >= stop:
                continue
            if self._stops and start <= self._stops[-1]:
                self._stops[-1] = max(self._stops[-1], stop)
            else:
                self._starts.append(start)
                self._stops.append(stop)

    @classmethod
    def of(cls, uids: Iterable[int]) -> "UidSet":
        return cls(range(uid, uid + 1) for uid in uids)

    def __contains__(self, uid: int) -> bool:
        index = bisect_right(self._starts, uid)
        return index > 0 and uid < self._stops[index - 1]

    def __bool__(self) -> bool:
        return bool(self._starts)

    def __bytes__(self) -> bytes:
        runs = zip(self._starts, self._stops, strict=True)
        return b",".join(b"%d" % a if z == a + 1 else b"%d:%d" % (a, z - 1) for a, z in runs)

    def parts(self) -> Iterator["UidSet"]:
        """The set, cut so that each part fits in a command."""
        for first in range(0, len(self._starts), MAX_RANGES):
            part = slice(first, first + MAX_RANGES)
            yield UidSet(map(range, self._starts[part], self._stops[part]))

    def below(self, limit: int) -> "UidSet":
        return UidSet(map(range, self._starts, (min(stop, limit) for stop in self._stops)))

    def exclude_range(self, first: int, last: int) -> "UidSet":
        above = map(range, (max(start, last + 1) for start in self._starts), self._stops)
        below = map(range, self._starts, (min(stop, first) for stop in self._stops))
        return UidSet([*below, *above])

    def among(self, ascending: Sequence[int]) -> Sequence[int]:
        """Those of these UIDs that are in the set."""
        common = array("I")
        for start, stop in zip(self._starts, self._stops, strict=True):
            common.extend(ascending[bisect_left(ascending, start) : bisect_left(ascending, stop)])
        return common


def found(responses: Iterable[Response]) -> Sequence[int]:
    """The UIDs in SEARCH and ESEARCH (RFC 4731) responses: ascending, at four bytes each.

    Raises ValueError for numbers that no folder can have.
    """
    uids = array("I")
    for response in responses:
        if search := _SEARCH.match(response[0]):
            for run in _UID_RUN.finditer(response[0], *search.span(1)):
                low, high = sorted((int(run[1]), int(run[2] or run[1])))
                if high > MAX_UID or len(uids) + high - low > MAX_MESSAGES:
                    raise ValueError("more messages than any folder has")
                uids.extend(range(low, high + 1))
    return ascending(uids)


def ascending(numbers: Iterable[int]) -> Sequence[int]:
    uids = array("I", numbers)
    return uids if all(map(lt, uids, islice(uids, 1, None))) else array("I", sorted(set(uids)))


def entries(responses: Iterable[Response], now: datetime) -> Iterator[Entry]:
    unusual = []
    for response in responses:
        match = _USUAL_ENTRY.fullmatch(response[0]) if len(response) == 1 else None
        uid, size, date, gmail_id = match.groups() if match else (None,) * 4
        if uid and size and date:
            arrived = _arrival(date)
            gmail = int(gmail_id) if gmail_id else None
            yield Entry(int(uid), int(size), arrived or now, gmail, arrived is not None)
        else:
            unusual.append(response)
    for number, items in _fetched(unusual).items():
        if b"RFC822.SIZE" in items or b"INTERNALDATE" in items:  # else a flag changed meanwhile
            size, date = items.get(b"RFC822.SIZE"), items.get(b"INTERNALDATE")
            arrived = _arrival(date) if isinstance(date, bytes) else None
            gmail = _number(items.get(b"X-GM-MSGID"))
            yield Entry(number, _number(size) or 0, arrived or now, gmail, arrived is not None)


def contents(responses: Iterable[Response]) -> Iterator[tuple[int, bytes]]:
    """Each UID with its BODY[...] item, unless that is NIL."""
    unusual = []
    for response in responses:
        if len(response) == 2 and (match := _USUAL_CONTENT.fullmatch(response[0][0])):
            yield int(match[1]), response[0][1]
        else:
            unusual.append(response)
    for uid, items in _fetched(unusual).items():
        for name, value in items.items():
            if name.startswith(b"BODY[") and isinstance(value, bytes):
                yield uid, value


def parse_labels(responses: Iterable[Response]) -> Iterator[tuple[int, list[bytes]]]:
    """Each UID with its X-GM-LABELS, still in modified UTF-7."""
    for uid, items in _fetched(responses).items():
        if isinstance(labels := items.get(b"X-GM-LABELS"), tuple):
            yield uid, [_restore_atom(label) for label in labels]


def parse_namespaces(responses: Iterable[Response]) -> list[Namespace]:
    """RFC 2342 §5: the personal namespaces come first, then other users', then the shared."""
    replies: list[Any] = [parse_response(response) for response in responses]
    return [
        Namespace(_restore_atom(description[0]), is_personal=index == 0)
        for reply in replies
        for index, descriptions in enumerate(reply)
        for description in descriptions or ()
    ]


def _restore_atom(value: bytes | int | None) -> bytes:
    """imapclient converts the atoms 2024 and NIL, which are valid names, to int and None."""
    return value if isinstance(value, bytes) else b"NIL" if value is None else b"%d" % value


def statuses(responses: Iterable[Response]) -> Iterator[tuple[bytes, Status]]:
    """Each folder's name with its counts, unless those are incomplete."""
    for response in responses:
        try:
            name, items = parse_response(response)
            counts = _named(items)
            status = Status(*(int(counts[n]) for n in (b"UIDVALIDITY", b"UIDNEXT", b"MESSAGES")))
        except GARBLED:
            continue
        if isinstance(name, bytes) and status.uidnext:
            yield name, status


def _named(words: Any) -> dict[bytes, Any]:
    return {name.upper(): item for name, item in zip(words[::2], words[1::2], strict=True)}


def _fetched(responses: Iterable[Response]) -> dict[int, dict[bytes, Any]]:
    """The items of each UID. A response that cannot be read is left out, like its message."""
    messages: dict[int, dict[bytes, Any]] = {}
    for response in responses:
        try:
            items = _named(parse_response(response)[1])
        except GARBLED:
            continue
        if uid := _number(items.get(b"UID")):
            messages.setdefault(uid, {}).update(items)
    return messages


def _number(item: object) -> int | None:
    return item if isinstance(item, int) else None


def _arrival(date: bytes) -> datetime | None:
    if (match := _DATE.fullmatch(date)) is None:
        return None
    day, month, year, time, zone = match.groups()
    try:
        iso = b"%b-%b-%bT%b%b" % (year, _MONTH_NUMBERS[month.lower()], day.zfill(2), time, zone)
        moment = datetime.fromisoformat(iso.decode())
    except (KeyError, ValueError):
        return None
    return moment.astimezone(UTC) if moment.year in PLAUSIBLE_YEARS else None
