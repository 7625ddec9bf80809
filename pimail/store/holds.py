"""Legal holds. A message stays in the archive until the last hold on it is released."""

from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct

from pimail.store.database import Connection, fetch
from pimail.store.queries import Queries
from pimail.text import storable

sql = Queries("holds")


class Hold(Struct, frozen=True):
    name: str
    since: datetime
    ids: list[int]
    undecided_ids: list[int]  # protected, since a standing query may match text that is not indexed


def place_hold(db: Connection, name: str, ids: Sequence[int]) -> int:
    """Returns how many messages were not under this hold before."""
    return db.execute(sql.place, {"name": storable(name), "ids": list(ids)}).rowcount


def list_holds(db: Connection) -> list[Hold]:
    return fetch(db, Hold, sql.holds)


def release_messages(db: Connection, name: str, message_ids: Sequence[int], exclude: bool) -> None:
    """With `exclude`, the hold's standing queries do not hold message_ids again."""
    parameters = {"name": name, "ids": list(message_ids)}
    with db.transaction():
        db.execute(sql.lock_standing_holds, [name])
        if exclude:
            db.execute(sql.exclude, parameters)
        db.execute(sql.release, parameters)
