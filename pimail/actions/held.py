"""Mail that the filter refused, and the user's word on whether it was right."""

from collections.abc import Sequence

from msgspec import Struct

from pimail.actions.queue import require_among
from pimail.store import queue as store
from pimail.store.database import Connection
from pimail.store.mailboxes import find_mailbox
from pimail.store.messages import add_event
from pimail.store.queue import Held
from pimail.text import storable


class ReleaseResult(Struct, frozen=True):
    released_ids: list[int]
    unroutable_ids: list[int]  # released, but no mapping forwards them


def list_held(
    db: Connection,
    mailbox: str | None = None,
    reason: str = "",
    limit: int | None = None,
    dismissed: bool = False,
) -> list[Held]:
    """The newest first. `reason` is a part of the reason, in any letter case."""
    owner = None if mailbox is None else find_mailbox(db, mailbox)
    return store.load_held(db, owner, storable(reason), dismissed, limit)


def release(db: Connection, ids: Sequence[int]) -> ReleaseResult:
    """Have the daemon validate and forward them: all of them, or none if one is not held."""
    with db.transaction():
        store.lock_jobs(db, ids)
        released = store.release(db, ids)
        require_among(db, ids, released, "is not held")
        add_event(db, released, "released by hand")
        return ReleaseResult(released, store.list_unroutable_ids(db, released))


def dismiss(db: Connection, ids: Sequence[int]) -> list[int]:
    """Leave them held, and ask for attention no more: all of them, or none if one is not held."""
    with db.transaction():
        dismissed = store.dismiss_held(db, ids)
        require_among(db, ids, dismissed, "is not held")
        add_event(db, dismissed, "left held by hand")
    return dismissed
