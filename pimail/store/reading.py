"""What has been read: the Archiver's answers to a Reader, and the commit of its batches.

A batch settles only its own UIDs, in the transaction that archives them. Whatever is lost on the
way stays a gap, and is read again.
"""

from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct

from pimail.store.archive import Incoming, Location, Stored, store_locations, store_messages
from pimail.store.database import Connection, columns, fetch, scalar
from pimail.store.jobs import set_aside
from pimail.store.lease import assert_owner
from pimail.store.queries import Queries
from pimail.store.refusals import Refusals
from pimail.store.skipped_uids import SkippedUids, add_skipped_uids, reopen_uids
from pimail.text import storable
from pimail.uids import Spans, format_multirange, spans_of

sql = Queries("reading")


class Unread(Struct, frozen=True):
    folder: int
    uid: int
    size: int
    reason: str
    oversized: bool = False
    failures: int = 0


class Landmark(Struct, frozen=True):
    """What a UID held when it was read, to tell whether it still does."""

    uid: int
    code: str
    recipe: int
    size: int
    arrived: datetime


class Sighting(Struct, frozen=True):
    """A place in a folder where a header code was seen, in this epoch or an earlier one."""

    code: str
    identity: int
    epoch: int
    uid: int
    size: int
    arrived: datetime
    sha256: bytes | None = None


class GmailLocation(Struct, frozen=True):
    """What is stored for a message with a given X-GM-MSGID."""

    identity: int
    size: int
    sha256: bytes | None


class Recognised(Struct, frozen=True):
    """A known message that needed no download."""

    identity: int
    location: Location
    replaces: tuple[int, int] | None = None  # its epoch and UID before the folder was renumbered


class Batch(Struct, frozen=True):
    """One file of the read queue: news of one folder."""

    mailbox: int
    folder: int
    epoch: int
    settled: Spans = ()
    messages: tuple[Incoming, ...] = ()
    recognised: tuple[Recognised, ...] = ()
    unread: tuple[Unread, ...] = ()
    poison: str | None = None  # why its one message is to be set aside
    skipped: SkippedUids = SkippedUids()  # a subset of the synchronized UIDs
    reopened: Spans = ()  # synchronized before, and to be read again
    unchanged_bytes: int = 0  # downloaded again, and found equal to the archive's


class FolderReport(Struct, frozen=True):
    folder: int
    error: str | None
    uids: int  # unsettled
    messages: int  # on the server


def load_unread(db: Connection, mailbox: int) -> list[Unread]:
    return fetch(db, Unread, sql.unread, [mailbox])


def allowance(db: Connection, mailbox: int) -> int | None:
    """The bytes that a backlog may still download today, where the provider sets a limit."""
    left: int | None = scalar(db, sql.allowance, [mailbox])
    return left


def landmark(db: Connection, folder: int, epoch: int, uid: int) -> Landmark | None:
    return next(iter(fetch(db, Landmark, sql.landmark, [folder, epoch, uid])), None)


def known_codes(db: Connection, codes: Sequence[str]) -> set[str]:
    return {code for (code,) in db.execute(sql.known_codes, [list(codes)]).fetchall()}


def sightings(db: Connection, folder: int, codes: Sequence[str]) -> list[Sighting]:
    return fetch(db, Sighting, sql.sightings, [list(codes), folder])


def load_gmail_locations(
    db: Connection, mailbox_id: int, folder_id: int, epoch: int, gmail_ids: Sequence[int]
) -> dict[int, GmailLocation]:
    parameters = {"mailbox": mailbox_id, "folder": folder_id, "epoch": epoch}
    rows = db.execute(sql.list_gmail_locations, parameters | {"gmail_ids": list(gmail_ids)})
    return {int(gmail_id): GmailLocation(*values) for gmail_id, *values in rows}


def commit_batch(db: Connection, daemon: int, batch: Batch) -> list[Stored]:
    with db.transaction():
        assert_owner(db, batch.mailbox, daemon)
        stored = store_messages(db, batch.mailbox, batch.messages)
        if batch.poison:
            set_aside(db, stored[0].id, batch.poison)
        store_locations(db, batch.mailbox, [(r.identity, r.location) for r in batch.recognised])
        if replaced := [r.replaces for r in batch.recognised if r.replaces]:
            db.execute(sql.forget_locations, [*columns(replaced), batch.folder])
        if batch.messages or batch.unchanged_bytes:
            size = batch.unchanged_bytes + sum(message.scan.size for message in batch.messages)
            db.execute(sql.count_download, [batch.mailbox, len(batch.messages), size])
        _settle(db, batch)
    return stored


def _settle(db: Connection, batch: Batch) -> None:
    uids = format_multirange(batch.settled)
    if db.execute(sql.settle, [uids, batch.folder, batch.epoch]).rowcount:
        db.execute(sql.forget_unread, [batch.folder, uids])
        add_skipped_uids(db, batch.folder, batch.epoch, batch.skipped)
        reopen_uids(db, batch.folder, batch.epoch, batch.reopened)
        # A synchronized UID can fail when it is downloaded again for --after.
        reopen_uids(db, batch.folder, batch.epoch, spans_of(each.uid for each in batch.unread))
        for u in batch.unread:
            facts = {"folder": u.folder, "uid": u.uid, "size": u.size, "oversized": u.oversized}
            db.execute(sql.remember_unread, facts | {"reason": storable(u.reason)})


def report(
    db: Connection,
    mailbox: int,
    error: str | None,
    folders: Sequence[FolderReport],
    good: bool,
    refusals: Refusals,
) -> None:
    """Record a Reader's health. `good` means that every watched folder could be read."""
    with db.transaction():
        for f in folders:
            facts = {"folder": f.folder, "uids": f.uids, "messages": f.messages}
            db.execute(sql.report_folder, facts | {"error": f.error and storable(f.error)})
        health = {"mailbox": mailbox, "good": good, "error": error and storable(error)}
        db.execute(
            sql.report_mailbox, health | {"refusals": refusals.in_a_row, "wait": refusals.wait}
        )
