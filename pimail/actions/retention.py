"""The purge, as the user asks for it."""

from collections.abc import Callable

from pimail.settings import Retention
from pimail.store.database import Connection
from pimail.store.erasure import erase_due_copies
from pimail.store.retention import purge, resume_purge

PURGE_BATCH = 1000


def purge_all(db: Connection, retention: Retention, done: Callable[[int], None]) -> int:
    """In short transactions, so that a running daemon is not held up."""
    resume_purge(db)
    erase_due_copies(db)
    total = 0
    while purged := purge(db, retention, PURGE_BATCH):
        done(total := total + purged)
    return total
