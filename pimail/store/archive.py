"""Writes messages to the archive: each new message, each new variant, and every location.

Every distinct byte sequence is stored, unless its message was purged or erased.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime

from msgspec import Struct, field
from psycopg.errors import UniqueViolation

from pimail.mail.dating import MessageDates, resolve_dates
from pimail.mail.identity import RECIPE
from pimail.mail.message import Scan
from pimail.store.database import Connection, columns, copy_rows, encode_records, scalar
from pimail.store.erasure import erase_due_copies
from pimail.store.forward_copies import link_copies
from pimail.store.identification import Identified, Incoming, Location, identify_messages
from pimail.store.queries import Queries
from pimail.store.standing_holds import evaluate_holds

__all__ = ["Incoming", "Location", "Stored", "sql", "store_locations", "store_messages"]

sql = Queries("archive")


class Stored(Struct, frozen=True):
    id: int
    new: bool


class _HeaderValues(Struct):
    """What a batch's copies of one known message add to its row."""

    id: int
    bcc: set[str] = field(default_factory=set)
    addresses: set[str] = field(default_factory=set)
    dates: set[datetime] = field(default_factory=set)
    is_confirmed: bool = False


def store_messages(db: Connection, mailbox: int, messages: Sequence[Incoming]) -> list[Stored]:
    """Archive what is new, with its attachments and its job, and record every location. Atomic."""
    if not messages:
        return []
    with db.transaction():
        archived_at = scalar(db, sql.lock_mailbox, [mailbox])
        identified = identify_messages(db, messages)
        new = [each for each in identified if each.new_identity]
        known = [each for each in identified if not each.new_identity]
        variants = [each for each in known if each.is_new_variant]

        _store_blobs(db, _collect_blobs(new, variants))
        if new:
            _insert_messages(db, mailbox, new, archived_at)
        _insert_variants(db, variants)
        _insert_skeletons(db, new + variants)
        _add_locations(db, mailbox, [_get_location_row(each) for each in identified])
        _seen_again(db, [each.message_id for each in known])
        _merge_headers(db, known, archived_at)
        erased_ids = _register_copies(db, mailbox, new)
        db.execute(sql.announce)
    return [
        Stored(each.message_id, new=bool(each.new_identity) and each.message_id not in erased_ids)
        for each in identified
    ]


def store_locations(db: Connection, mailbox: int, seen: Sequence[tuple[int, Location]]) -> None:
    """Record more locations of messages that were recognised without a download."""
    if seen:
        rows = [
            (at.folder, at.epoch, at.uid, id, at.size, at.arrived, at.gmail_id, at.sha256, False)
            for id, at in seen
        ]
        with db.transaction():
            db.execute(sql.lock_mailbox, [mailbox])
            _add_locations(db, mailbox, rows)
            _seen_again(db, [identity for identity, _ in seen])


def _insert_messages(
    db: Connection, mailbox: int, new: Sequence[Identified], archived_at: datetime
) -> None:
    identity_rows, message_rows = [], []
    for each in new:
        id, scan, identity = each.message_id, each.incoming.scan, each.new_identity
        assert identity
        arrived, dates = each.incoming.location.arrived, _get_dates(each.incoming, archived_at)
        identity_rows.append((id, mailbox, scan.code, RECIPE, identity.content_digest, arrived))
        message_rows.append((id, mailbox, identity.hdrcrc, *_describe(scan, dates)))

    copy_rows(db, sql.copy_identities, "int8 int4 text int2 bytea timestamptz", identity_rows)
    copy_rows(
        db,
        sql.copy_messages,
        "int8 int4 text bytea int8 text text text text[] text[] text[] text[] text[] text text"
        " timestamptz timestamptz timestamptz[] text",
        message_rows,
    )
    copy_rows(
        db,
        sql.copy_attachments,
        "int8 int4 text text int8 bytea text",
        [
            (each.message_id, position, a.name, a.content_type, a.size, a.blob, a.inside)
            for each in new
            for position, a in enumerate(each.incoming.scan.attachments, 1)
        ],
    )
    db.execute(sql.add_jobs, [[each.message_id for each in new], mailbox])


def _register_copies(db: Connection, mailbox: int, new: Sequence[Identified]) -> set[int]:
    """Link the copies of our forwards. Erase those of erased mail, and return their ids."""
    claims_by_id = {
        each.message_id: claims for each in new if (claims := each.incoming.scan.forward_claims)
    }
    if not link_copies(db, mailbox, claims_by_id):
        return set()
    evaluate_holds(db)
    return set(erase_due_copies(db))


def _get_dates(message: Incoming, archived_at: datetime) -> MessageDates:
    summary, arrivals = message.scan.summary, [message.location.arrived]
    return resolve_dates(summary.sent_at, summary.received_at, arrivals, archived_at)


def _describe(scan: Scan, dates: MessageDates) -> tuple[object, ...]:
    summary = scan.summary
    return (
        scan.sha256,
        scan.size,
        summary.subject,
        summary.sender and summary.sender.address,
        summary.sender and summary.sender.name,
        list(summary.coauthors),
        [recipient.address for recipient in summary.to],
        [recipient.address for recipient in summary.cc],
        list(summary.bcc),
        list(summary.addresses),
        summary.message_id,
        summary.references[0] if summary.references else summary.message_id,
        summary.sent_at,
        dates.date,
        list(dates.sources),
        scan.problem,
    )


def _insert_variants(db: Connection, variants: Sequence[Identified]) -> None:
    rows = [
        (each.message_id, each.variant_number, each.incoming.scan.sha256, each.incoming.scan.size)
        for each in variants
    ]
    copy_rows(db, sql.copy_variants, "int8 int4 bytea int8", rows)


def _insert_skeletons(db: Connection, variants: Sequence[Identified]) -> None:
    packed = {(v.message_id, v.variant_number): v.incoming.scan.packed for v in variants}
    skeleton_rows = [(*key, each.skeleton) for key, each in packed.items()]
    cut_rows = [
        (*key, position, cut.offset, cut.blob, cut.width, cut.newline)
        for key, each in packed.items()
        for position, cut in enumerate(each.cuts, 1)
    ]
    copy_rows(db, sql.copy_skeletons, "int8 int4 bytea", skeleton_rows)
    copy_rows(db, sql.copy_cuts, "int8 int4 int4 int4 bytea int4 bytea", cut_rows)


def _collect_blobs(new: Sequence[Identified], variants: Sequence[Identified]) -> dict[bytes, bytes]:
    """A variant has no attachment rows, so it stores only the blobs that rebuild its bytes."""
    blobs = {sha: blob for each in new for sha, blob in each.incoming.scan.packed.blobs.items()}
    for each in variants:
        packed = each.incoming.scan.packed
        blobs |= {cut.blob: packed.blobs[cut.blob] for cut in packed.cuts}
    return blobs


def _store_blobs(db: Connection, blobs: Mapping[bytes, bytes]) -> None:
    while blobs:
        present = {sha for (sha,) in db.execute(sql.lock_blobs, [list(blobs)], binary=True)}
        # In order, so that two writers with the same new blobs cannot deadlock.
        missing = [(sha, blobs[sha]) for sha in sorted(blobs.keys() - present)]
        try:
            with db.transaction():
                copy_rows(db, sql.copy_blobs, "bytea bytea", missing)
            return
        except UniqueViolation:
            continue  # another writer has just committed one of them


def _get_location_row(message: Identified) -> tuple[object, ...]:
    at, id, sha256 = message.incoming.location, message.message_id, message.incoming.scan.sha256
    is_downloaded = at.uid is not None
    epoch, uid = (at.epoch, at.uid) if is_downloaded else (message.variant_number or 0, id)
    return at.folder, epoch, uid, id, at.size, at.arrived, at.gmail_id, sha256, is_downloaded


def _add_locations(db: Connection, mailbox: int, rows: Sequence[tuple[object, ...]]) -> None:
    rows_by_key = {row[:3]: row for row in rows}
    db.execute(sql.add_locations, [mailbox, *columns(rows_by_key.values())])


def _seen_again(db: Connection, identities: list[int]) -> None:
    if identities:
        db.execute(sql.note_arrivals, [identities])
        db.execute(sql.wake_covered, [identities])


def _merge_headers(db: Connection, known: Sequence[Identified], archived_at: datetime) -> None:
    """Add the addresses and dates of further copies to their messages."""
    values_by_id: dict[int, _HeaderValues] = {}
    for each in known:
        summary, dates = each.incoming.scan.summary, _get_dates(each.incoming, archived_at)
        values = values_by_id.setdefault(each.message_id, _HeaderValues(each.message_id))
        values.bcc.update(summary.bcc)
        values.addresses.update(summary.addresses)
        values.dates.update(date for date in dates.sources if date != archived_at)
        values.is_confirmed |= dates.is_confirmed
    if values_by_id:
        db.execute(sql.merge_headers, [encode_records(list(values_by_id.values()))])
