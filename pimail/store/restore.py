"""Marks messages as put back on a server, so that reading them there forwards nothing."""

from collections.abc import Sequence
from datetime import datetime

from pimail.mail.message import Scan
from pimail.store import archive
from pimail.store.archive import Incoming, Location, store_messages
from pimail.store.database import Connection, fetch, scalar
from pimail.store.folders import imported_folder
from pimail.store.inventory import Identity, identities
from pimail.store.queries import Queries

sql = Queries("restore")


def mailboxes_of(db: Connection, ids: Sequence[int]) -> list[str]:
    return fetch(db, str, sql.mailboxes, [list(ids)])


def identity_of(db: Connection, scan: Scan, arrived: datetime) -> Identity | None:
    twins = [twin for twin in identities(db, [scan.code])[scan.code] if twin.is_of(scan, arrived)]
    # One that is identified by these exact bytes comes before one that only has their content.
    return min(twins, key=lambda twin: twin.content == scan.content, default=None)


def forward_is_owed(db: Connection, id: int) -> bool:
    return bool(scalar(db, sql.owed, [id]))


def mark_restored(db: Connection, mailbox: int, folder: str, scan: Scan, arrived: datetime) -> bool:
    """False, with nothing changed, when the mark would cancel a forward that is owed.

    A message that is new to this mailbox is archived for it first, as if imported.
    """
    with db.transaction():
        db.execute(archive.sql.lock_mailbox, [mailbox])
        if known := identity_of(db, scan, arrived):
            if forward_is_owed(db, known.id):
                return False
            id = known.id
        else:
            location = Location(imported_folder(db, mailbox, folder), scan.size, arrived)
            id = store_messages(db, mailbox, [Incoming(scan, location)])[0].id
        db.execute(sql.mark, [id])
    return True
