"""Decides for each incoming message whether it is new, a new variant, or already stored.

The caller holds the mailbox's lock, so the decision stands until its transaction ends. It is made
against the archive and the earlier messages of the batch, for IMAP and for import alike.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from msgspec import Struct

from pimail.mail.identity import get_exact_digest, twin_code
from pimail.mail.message import Scan
from pimail.store.database import Connection, columns
from pimail.store.queries import Queries

sql = Queries("identification")

_IdentityKey = tuple[str, bytes, datetime | None]  # header code, content digest, arrival


class Location(Struct, frozen=True):
    """Where a message was seen. In an imported folder it has no UID."""

    folder: int
    size: int
    arrived: datetime
    epoch: int = 0
    uid: int | None = None
    gmail_id: int | None = None
    sha256: bytes | None = None  # of the bytes believed to be there, if they were not downloaded


class Incoming(Struct, frozen=True):
    scan: Scan
    location: Location


class NewIdentity(Struct, frozen=True):
    hdrcrc: str
    content_digest: bytes


class Identified(Struct, frozen=True):
    incoming: Incoming
    message_id: int
    variant_number: int | None  # None: the message was purged or erased, so no bytes are stored
    new_identity: NewIdentity | None = None
    is_new_variant: bool = False  # of a message that is not new


@dataclass
class _KnownMessage:
    id: int
    variant_numbers: dict[bytes, int] = field(default_factory=dict)  # by SHA-256; empty if purged
    locations: list[Location] = field(default_factory=list)  # only if it has no Message-ID


def identify_messages(db: Connection, messages: Sequence[Incoming]) -> list[Identified]:
    keys = [_get_keys(message) for message in messages]
    lookups = [
        (*key, exact_key and exact_key[1], message.scan.sha256)
        for message, (key, exact_key) in zip(messages, keys, strict=True)
    ]
    rows = db.execute(sql.find_identities, columns(lookups)).fetchall()
    stored = _load_known_messages(db, messages, [row[0] for row in rows])

    added: dict[_IdentityKey | None, _KnownMessage] = {}
    added_codes: set[str] = set()
    results = []
    for message, (key, exact_key), row in zip(messages, keys, rows, strict=True):
        stored_id, is_code_used, unused_id = row
        known = added.get(exact_key) or stored.get(stored_id) or added.get(key)
        if known and exact_key and _is_another_message(known, message):
            known, key = None, exact_key
        if known:
            results.append(_identify_variant(known, message))
        else:
            code, content_digest, _ = key
            hdrcrc = twin_code(*key) if is_code_used or code in added_codes else code
            added_codes.add(code)
            known = added[key] = _KnownMessage(unused_id, {message.scan.sha256: 0})
            results.append(Identified(message, unused_id, 0, NewIdentity(hdrcrc, content_digest)))
        if exact_key:
            known.locations.append(message.location)
    return results


def _get_keys(message: Incoming) -> tuple[_IdentityKey, _IdentityKey | None]:
    """The usual key and, for a message with no Message-ID, the key of its exact bytes."""
    scan = message.scan
    # With neither Message-ID nor Date, only the arrival distinguishes repeated notifications.
    arrived = message.location.arrived if scan.anonymous else None
    exact_key = None if scan.summary.message_id else (scan.code, get_exact_digest(scan), arrived)
    return (scan.code, scan.content, arrived), exact_key


def _load_known_messages(
    db: Connection, messages: Sequence[Incoming], message_ids: Sequence[int | None]
) -> dict[int, _KnownMessage]:
    known = {id: _KnownMessage(id) for id in message_ids if id}
    if not known:
        return known
    db.execute(sql.lock_messages, [list(known)])
    for id, number, sha256 in db.execute(sql.list_variants, [list(known)], binary=True):
        known[id].variant_numbers[sha256] = number
    pairs = zip(message_ids, messages, strict=True)
    if unnamed_ids := {id for id, message in pairs if id and not message.scan.summary.message_id}:
        for id, *location in db.execute(sql.list_locations, [list(unnamed_ids)], binary=True):
            known[id].locations.append(Location(*location))
    return known


def _is_another_message(known: _KnownMessage, message: Incoming) -> bool:
    """With no Message-ID, two UIDs of one folder that have different bytes are two messages."""
    sha256, location = message.scan.sha256, message.location
    if sha256 in known.variant_numbers or any(old.sha256 == sha256 for old in known.locations):
        return False
    return any(
        old.folder == location.folder
        and not _may_be_same_item(old, location)
        and bool(old.sha256 or known.variant_numbers)  # else the other bytes are unknown
        for old in known.locations
    )


def _may_be_same_item(old: Location, new: Location) -> bool:
    """Whether the server has regenerated the item, under its UID or in a renumbering."""
    if new.uid is None:
        return False
    return old.uid == new.uid if old.epoch == new.epoch else old.arrived == new.arrived


def _identify_variant(known: _KnownMessage, message: Incoming) -> Identified:
    numbers, sha256 = known.variant_numbers, message.scan.sha256
    if is_new_variant := bool(numbers) and sha256 not in numbers:
        numbers[sha256] = len(numbers)
    return Identified(message, known.id, numbers.get(sha256), is_new_variant=is_new_variant)
