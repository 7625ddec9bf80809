"""The names in a Maildir, with Maildir++'s subfolders."""

import re
from datetime import UTC, datetime

SUBFOLDERS = ("cur", "new", "tmp")

# Seconds since 1970 have had 9 or 10 digits since 1973. A shorter number is a year or a counter.
_DELIVERED = re.compile(r"(\d{9,10})\.\w")
_EARLIEST_DELIVERY = datetime(1990, 1, 1, tzinfo=UTC).timestamp()  # a zip's default is 1980
_FLAGS = re.compile(r"[:;!]2,[A-Za-z]*$")  # some systems cannot have a colon in a name


def file_name(unique_name: str, arrived: datetime) -> str:
    """Marked as seen, since it is old mail."""
    return f"cur/{max(int(arrived.timestamp()), 0)}.M{unique_name}.pimail:2,S"


def holds(parts: tuple[str, ...]) -> bool:
    """Whether this path is that of a message in a Maildir."""
    if len(parts) < 2 or parts[-2] not in SUBFOLDERS:
        return False
    name = parts[-1]
    return bool(_FLAGS.search(name) or (_DELIVERED.match(name) and name.count(".") > 1))


def folder_parts(parts: tuple[str, ...]) -> tuple[str, ...]:
    """The folder of the message at this path: `.Clients.2024/cur/...` is in Clients/2024."""
    from imapclient.imap_utf7 import decode

    names = tuple(name for name in parts[:-2] if name != "Maildir")
    if not names or not names[-1].startswith("."):
        return names or ("INBOX",)
    try:
        return (*names[:-1], *decode(names[-1][1:].encode("ascii")).split("."))
    except UnicodeError:
        return (*names[:-1], *names[-1][1:].split("."))


def arrival(name: str, modified: float | None) -> datetime | None:
    """The earlier of the times in the name and on the file: copying renews one or the other."""
    if not (delivered := _DELIVERED.match(name)):
        return None  # the file's time alone may be that of a copy
    times = [time for time in (int(delivered[1]), modified) if time and time >= _EARLIEST_DELIVERY]
    return datetime.fromtimestamp(int(min(times)), UTC) if times else None
