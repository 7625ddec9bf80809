"""The queue and held mail as the user sees and mends them.

Nothing here composes or sends: it changes what is owed, and wakes the daemon.
"""

from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import asdict

from pimail.mail.reasons import HELD_DELIVERY_REASON
from pimail.store.database import Connection, columns, fetch
from pimail.store.queries import Queries

sql = Queries("queue")

RESTORED_PAUSE_REASON = "restored from a backup: later mail may have been sent already"


class State(StrEnum):
    PENDING = "pending"  # next in line for the Redactor
    QUEUED = "queued"
    DEFERRED = "deferred"  # the relay said "later"
    WAITING = "waiting"  # for a scanner or the key
    NO_CERTIFICATE = "no-certificate"
    SET_ASIDE = "set-aside"
    GIVEN_UP = "given-up"
    BOUNCED = "bounced"


class Selection(Struct, frozen=True):
    """The entries that meet every condition that is given."""

    ids: list[int] | None = None
    states: tuple[State, ...] = tuple(State)
    mailbox: int | None = None
    recipient: str | None = None
    before: datetime | None = None
    deliveries: list[int] | None = None
    undecided_ids: list[int] | None = None  # with deliveries: the undecided entries to include


class Entry(Struct, frozen=True):
    """One message, with those of its recipients who stand alike."""

    id: int
    mailbox: str
    arrived: datetime
    sender: str
    subject: str
    state: State
    recipients: list[str]
    reason: str
    tries: int
    next_try: datetime | None
    deliveries: list[int]
    undecided: bool  # the Redactor has yet to say who gets it


class Held(Struct, frozen=True):
    id: int
    mailbox: str
    arrived: datetime
    sender: str
    subject: str
    reason: str


class Relay(Struct, frozen=True):
    mailbox: int
    address: str
    stopped: str | None
    error: str | None


def load_entries(db: Connection, selection: Selection, limit: int | None = None) -> list[Entry]:
    """The newest first."""
    values = asdict(selection) | {"states": list(map(str, selection.states)), "limit": limit}
    rows = db.execute(sql.entries, values, prepare=False)
    return [Entry(*row[:5], State(row[5]), *row[6:]) for row in rows]  # type: ignore[call-arg]


def lock_jobs(db: Connection, ids: Sequence[int]) -> None:
    db.execute(sql.lock_jobs, [list(ids)])


def try_again(db: Connection, entries: Sequence[Entry]) -> None:
    in_outbox = (State.QUEUED, State.DEFERRED, State.GIVEN_UP)
    db.execute(sql.reset_tries, [_deliveries([e for e in entries if e.state in in_outbox])])
    db.execute(sql.owe_again, [_deliveries(entries)])
    to_compose = [entry.id for entry in entries if entry.state not in in_outbox]
    db.execute(sql.reopen_jobs, [to_compose])
    db.execute(sql.wake, [to_compose])
    retried: list[tuple[int, int | None]] = [(e.id, None) for e in entries if e.undecided]
    _record_unsent(db, retried + [(e.id, delivery) for e in entries for delivery in e.deliveries])


def list_unsendable_deliveries(
    db: Connection, entries: Sequence[Entry], before: datetime
) -> set[int]:
    """Return the deliveries that, according to a restored backup, were not sent before `before`."""
    values = {
        "deliveries": _deliveries(entries),
        "before": before,
        "pause_reason": RESTORED_PAUSE_REASON,
    }
    return set(fetch(db, int, sql.list_unsendable_deliveries, values))


def list_sending_message_ids(db: Connection, entries: Sequence[Entry]) -> list[int]:
    """Return the messages among entries that have an SMTP transaction with no recorded result."""
    return fetch(db, int, sql.list_sending_message_ids, [_deliveries(entries)])


def list_last_unmapped_message_ids(db: Connection) -> list[int]:
    return fetch(db, int, sql.list_last_unmapped_message_ids)


def cancel(db: Connection, entries: Sequence[Entry]) -> None:
    db.execute(sql.dismiss, [_deliveries(entries)])
    db.execute(sql.withdraw, [_deliveries(entries)])
    db.execute(sql.decline, [[entry.id for entry in entries if entry.undecided]])
    unsent = [entry.id for entry in entries if entry.state is not State.BOUNCED]
    db.execute(sql.close_jobs, [unsent])
    db.execute(sql.wake, [unsent])


def load_relays(db: Connection) -> list[Relay]:
    return fetch(db, Relay, sql.relays)


def set_stopped(db: Connection, relays: Sequence[Relay], reason: str | None) -> None:
    db.execute(sql.stop, [reason, [relay.mailbox for relay in relays]])


def load_held(
    db: Connection, mailbox: int | None, reason: str, dismissed: bool, limit: int | None
) -> list[Held]:
    wanted = {"mailbox": mailbox, "reason": reason, "dismissed": dismissed, "limit": limit}
    return fetch(db, Held, sql.held, wanted)


def dismiss_held(db: Connection, ids: Sequence[int]) -> list[int]:
    """Those of them that are held."""
    return fetch(db, int, sql.dismiss_held, [list(ids)])


def release(db: Connection, ids: Sequence[int]) -> list[int]:
    """Those of them that were held."""
    released = fetch(db, int, sql.release, [list(ids)])
    db.execute(sql.restore_held_deliveries, [released, HELD_DELIVERY_REASON])
    db.execute(sql.wake, [released])
    _record_unsent(db, [(message_id, None) for message_id in released])
    return released


def list_unroutable_ids(db: Connection, message_ids: Sequence[int]) -> list[int]:
    """Those of message_ids that have no waiting delivery and no mapping that can forward them."""
    return fetch(db, int, sql.list_unroutable_ids, [list(message_ids)])


def owe(db: Connection, id: int, mapping: int, recipients: Sequence[str]) -> None:
    """Ask for one more forward, which gets a Message-ID of its own."""
    db.execute(sql.reopen_jobs, [[id]])
    db.execute(sql.wake, [[id]])
    values = {"id": id, "mapping": mapping, "recipients": list(recipients)}
    _record_unsent(db, [(id, delivery) for delivery in fetch(db, int, sql.owe, values)])


def _record_unsent(db: Connection, pairs: Sequence[tuple[int, int | None]]) -> None:
    """Exempt these (message id, delivery id) pairs from `queue cancel --before` after a restore."""
    if pairs:
        messages, deliveries = columns(pairs)
        values = {"messages": messages, "deliveries": deliveries}
        db.execute(sql.record_unsent, values | {"pause_reason": RESTORED_PAUSE_REASON})


def _deliveries(entries: Sequence[Entry]) -> list[int]:
    return [delivery for entry in entries for delivery in entry.deliveries]
