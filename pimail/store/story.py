"""The rows that tell what became of one message. It reads no secret."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from pimail.errors import UsageError
from pimail.store.database import Connection, fetch, scalar
from pimail.store.messages import NoSuchMessage
from pimail.store.queries import Queries

sql = Queries("story")

LONGEST_CONVERSATION = 200


class Message(Struct, frozen=True):
    id: int
    mailbox: str
    subject: str
    sender: str | None
    sender_name: str | None
    to: list[str]
    cc: list[str]
    bcc: list[str]  # of all variants
    message_id: str | None
    date: datetime  # the one that queries and retention use
    sent_at: datetime | None  # the Date field
    arrived_at: datetime
    archived_at: datetime
    size: int
    sha256: str
    validated: bool
    held: bool
    released: bool
    reason: str | None  # why it is held, or why a forward that was owed was not made
    problem: str | None  # why it is kept as one opaque part
    copy_of: int | None
    restored: bool
    locked: bool  # the Redactor has yet to finish with it
    set_aside: bool
    waits_for: str | None
    relay_fault: str | None
    legal_holds: list[str]


class Place(Struct, frozen=True):
    folder: str
    imported: bool
    uid: int | None  # None in an imported folder, or in one that was renumbered since


class File(Struct, frozen=True):
    name: str
    content_type: str
    size: int
    sha256: str
    inside: str | None


class Forward(Struct, frozen=True):
    """To one recipient."""

    recipient: str
    mapping: str | None
    by_hand: bool
    state: Literal["waiting", "queued", "refused", "sent", "bounced", "cancelled"]
    reason: str | None
    changed: datetime
    encrypted: bool
    notice: bool  # it was too large, and a notice stands in for it
    tries: int
    maybe_twice: bool
    given_up: bool
    next_try: datetime | None


class Coverage(Struct, frozen=True):
    """How one of the mailbox's mappings stands to the message."""

    mapping: str
    by_rule: bool
    in_its_folders: bool
    covered: bool


class MappingOutcome(Struct, frozen=True):
    """A row of v_outcome."""

    mapping: str
    outcome: Literal["pending", "forwarded", "held", "suppressed"]
    reason_code: str
    reason: str | None
    decided_at: datetime | None


class Event(Struct, frozen=True):
    at: datetime
    text: str


class Relative(Struct, frozen=True):
    id: int
    mailbox: str
    date: datetime
    sender: str | None
    subject: str


def load_message(db: Connection, id: int) -> Message:
    if found := fetch(db, Message, sql.message, [id]):
        return found[0]
    if scalar(db, sql.was_archived, [id]):
        raise UsageError(f"Message {id} was purged or erased. It is not read or sent again.")
    raise NoSuchMessage(id)


def load_places(db: Connection, id: int) -> list[Place]:
    return fetch(db, Place, sql.places, [id])


def load_files(db: Connection, id: int) -> list[File]:
    return fetch(db, File, sql.files, [id])


def load_forwards(db: Connection, id: int) -> list[Forward]:
    return fetch(db, Forward, sql.forwards, [id])


def load_coverage(db: Connection, id: int) -> list[Coverage]:
    return fetch(db, Coverage, sql.mappings, {"id": id})


def list_outcomes(db: Connection, message_id: int) -> list[MappingOutcome]:
    return fetch(db, MappingOutcome, sql.list_outcomes, [message_id])


def load_events(db: Connection, id: int) -> list[Event]:
    return fetch(db, Event, sql.events, [id])


def load_conversation(db: Connection, id: int) -> list[Relative]:
    return fetch(db, Relative, sql.conversation, {"id": id, "limit": LONGEST_CONVERSATION})
