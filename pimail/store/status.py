"""What the database knows about the flow of mail. It reads no secret, and not the archive."""

from datetime import datetime, timedelta

from msgspec import Struct

from pimail.store.database import Connection, fetch
from pimail.store.queries import Queries

sql = Queries("status")

COUNTED_EXACTLY = 10_000
PATIENCE = timedelta(hours=1)  # with a deferred forward: greylisting ends well within it
MEMORY = timedelta(days=7)  # for what happened once and needs no mending


class Overview(Struct, frozen=True):
    now: datetime  # the database's clock, by which all the other times were written
    read_only: bool
    size: int
    messages: int
    messages_exact: bool
    last_backup: datetime | None
    last_run_once: bool


class Daemon(Struct, frozen=True):
    host: str
    pid: int
    once: bool
    started: datetime
    seen: datetime
    read_queue: int  # bytes
    redirected_queue: int


class MailboxState(Struct, frozen=True):
    id: int
    address: str
    has_account: bool
    checked: datetime | None  # the last try, good or not
    last_read: datetime | None  # the last time that every folder could be read
    error: str | None
    failing_since: datetime | None
    backlog: int  # messages still on the server
    pending: int  # archived, and next in line for the Redactor
    waiting: int  # for a certificate, a scanner or the user
    held: int
    queued: int  # forwards in the outbox that are not given up
    retrying: int  # those of them that failed before
    queued_since: datetime | None
    last_sent: datetime | None
    has_relay: bool
    stopped: str | None  # why sending waits for `pimail queue resume`
    relay_error: str | None
    relay_failing_since: datetime | None
    relay_paused_until: datetime | None
    suppressed: int  # messages in the last 24 hours, other than those that predate a mapping
    last_suppressed_id: int | None
    backlog_ends: datetime | None = None  # an estimate


class Pace(Struct, frozen=True):
    """What a mailbox downloaded in the last day, and in the last hours."""

    mailbox: int
    allowance: int | None  # the bytes that a backlog may take in a day
    messages: int
    bytes: int
    recent_messages: int
    recent_since: datetime | None


class Snag(Struct, frozen=True):
    """A mailbox's messages that left the ordinary course in the same way, or one of its folders."""

    kind: str
    mailbox: str
    item: str  # the folder or the recipient, for the kinds that have one
    count: int
    since: datetime | None
    reason: str
    message: int | None  # the latest of them, whose reason that is


def load_overview(db: Connection) -> Overview:
    return fetch(db, Overview, sql.overview, {"exact": COUNTED_EXACTLY})[0]


def live_daemons(db: Connection) -> list[Daemon]:
    return fetch(db, Daemon, sql.daemons)


def mailbox_states(db: Connection) -> list[MailboxState]:
    return fetch(db, MailboxState, sql.mailboxes)


def load_paces(db: Connection, mailboxes: list[int]) -> dict[int, Pace]:
    paces = fetch(db, Pace, sql.paces, [mailboxes]) if mailboxes else []
    return {pace.mailbox: pace for pace in paces}


def load_snags(db: Connection) -> list[Snag]:
    return fetch(db, Snag, sql.snags, {"patience": PATIENCE, "memory": MEMORY})
