"""Mappings: who gets a mailbox's mail, from which folders, and since when.

The schema's triggers wake the messages that a change covers, and cancel what it no longer owes.
"""

from collections.abc import Collection
from datetime import datetime

from msgspec import Struct
from msgspec.structs import asdict

from pimail.store.database import Connection, fetch, scalar
from pimail.store.queries import Queries

sql = Queries("mappings")


class Mapping(Struct, frozen=True):
    id: int  # 0 until it is saved
    mailbox: str
    name: str
    to: list[str]
    cc: list[str]
    bcc: list[str]
    folders: list[str]
    by_rule: bool
    encrypt: bool
    since: datetime | None  # None: all mail

    @property
    def recipients(self) -> list[str]:
        return self.to + self.cc + self.bcc


class Position(Struct, frozen=True):
    """Where a mapping's cover of a folder begins."""

    start: datetime | None  # None: the mapping's start
    by_date: bool  # lower UIDs are covered too, if they arrived at or after the start
    epoch: int | None = None
    uidnext: int | None = None  # new mail has this UID or a higher one


class Volume(Struct, frozen=True):
    messages: int = 0
    size: int = 0


def load_mappings(db: Connection, mailbox: int | None = None) -> list[Mapping]:
    return fetch(db, Mapping, sql.load, [mailbox])


def database_time(db: Connection) -> datetime:
    """The clock that a mapping's start is compared with."""
    now: datetime = scalar(db, sql.now)
    return now


def save_mapping(db: Connection, mailbox: int, mapping: Mapping) -> int:
    values = asdict(mapping) | {"owner": mailbox}
    if not mapping.id:
        return int(scalar(db, sql.insert, values))
    db.execute(sql.update, values)
    return mapping.id


def delete_mapping(db: Connection, mapping: int) -> None:
    db.execute(sql.delete, [mapping])


def put_folders(db: Connection, mapping: int, positions: dict[int, Position]) -> None:
    """positions is keyed by folder id."""
    common = {"mapping": mapping, "generation": scalar(db, sql.allocate_generation)}
    for folder, position in positions.items():
        db.execute(sql.put_folder, asdict(position) | common | {"folder": folder})


def keep_folders(db: Connection, mapping: int, folders: Collection[int]) -> None:
    db.execute(sql.keep_folders, [mapping, list(folders)])


def count_unsent(db: Connection, mapping: int, recipients: Collection[str]) -> int:
    return int(scalar(db, sql.unsent, [mapping, list(recipients)]))


def archived_since(db: Connection, mapping: Mapping, folders: Collection[int]) -> Volume:
    """The archived mail that this mapping's start reaches and that it has not dealt with."""
    values = {"since": mapping.since, "mapping": mapping.id, "folders": list(folders)}
    return fetch(db, Volume, sql.archived_since, values)[0]


def without_certificate(db: Connection, addresses: list[str]) -> list[str]:
    return fetch(db, str, sql.without_certificate, [addresses])
