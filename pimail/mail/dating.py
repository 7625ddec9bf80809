"""The date of a message, from sources that may conflict.

The sender writes the Date header, the last server writes the topmost Received header, and an IMAP
server or a file gives the arrival. Any of them can be wrong. So a message has one date, for lists
and searches, and also keeps every source: a legal hold matches any of them, and a purge or an
erasure needs all of them.
"""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from msgspec import Struct

from pimail.mail.dates import parse_date
from pimail.mail.headers import Headers

MAX_TRANSIT_TIME = timedelta(days=7)  # RFC 5321 §4.5.4.1: relays retry for about five days
MAX_CLOCK_SKEW = timedelta(days=1)  # covers any wrong time zone
EARLIEST_VALID_DATE = datetime(1971, 1, 1, tzinfo=UTC)  # an unset clock starts at the Unix epoch

MAX_DATE_CANDIDATES = 3
MAX_DAY_LENGTH = 32  # characters before the time of day, as in "Wednesday, 30 September 2026 "
_TIME_OF_DAY = re.compile(rb"\s\d\d?:\d\d(?::\d\d)?\b")


class MessageDates(Struct, frozen=True):
    date: datetime
    sources: tuple[datetime, ...]  # sorted and distinct; `date` is among them
    is_confirmed: bool  # `date` is the Date header, and another source agrees with it


def get_received_at(headers: Headers) -> datetime | None:
    """The date of the last hop, which ends the topmost Received field (RFC 5321 §4.4)."""
    value = headers.raw("received") or b""
    # Some servers omit the semicolon before the date, and some add a comment that has another.
    for time in reversed(list(_TIME_OF_DAY.finditer(value))[-MAX_DATE_CANDIDATES:]):
        start = max(value.rfind(b";", 0, time.start()) + 1, time.start() - MAX_DAY_LENGTH)
        if date := parse_date(value[start:]):
            return date
    _, semicolon, last_clause = value.rpartition(b";")
    return parse_date(last_clause) if semicolon else None


def is_valid_date(date: datetime) -> bool:
    return date >= EARLIEST_VALID_DATE


def resolve_dates(
    sent_at: datetime | None,
    received_at: datetime | None,
    arrivals: Iterable[datetime],
    archived_at: datetime,
) -> MessageDates:
    """Choose sent_at if a server's date confirms it, else received_at, else the first arrival."""
    server_dates = [d for d in (received_at, *sorted(arrivals)) if d and is_valid_date(d)]
    # A Date header later than every clock is false, and must not postpone a purge.
    latest_possible = max([archived_at, *server_dates]) + MAX_CLOCK_SKEW
    if sent_at and not EARLIEST_VALID_DATE <= sent_at <= latest_possible:
        sent_at = None

    references = server_dates if received_at else [*server_dates, archived_at]
    is_confirmed = sent_at is not None and any(
        -MAX_CLOCK_SKEW <= reference - sent_at <= MAX_TRANSIT_TIME for reference in references
    )
    past_dates = [d for d in server_dates if d <= archived_at + MAX_CLOCK_SKEW]
    # A Date header that nothing contradicts is better than the time of archiving.
    chosen = sent_at if is_confirmed or not past_dates else past_dates[0]
    date = min(chosen or archived_at, archived_at)
    sources = {date, *server_dates, *([sent_at] if sent_at else [])}
    return MessageDates(date, tuple(sorted(sources)), is_confirmed)
