"""The purge. Its rule is in SQL (pimail.purge), so that pg_cron applies the very same one."""

from datetime import datetime

from msgspec import Struct

from pimail.settings import Retention
from pimail.store.database import Connection, fetch, scalar
from pimail.store.queries import Queries

sql = Queries("retention")

MAX_WEEKS = 100_000  # longer is for ever too, and would leave PostgreSQL's calendar


class Expired(Struct, frozen=True):
    """The messages of one mailbox whose time is up, and that share one fate."""

    mailbox: str
    validated: bool
    spared: str | None  # why a purge leaves them
    messages: int
    size: int
    oldest: datetime
    newest: datetime
    ids: list[int]


def purge(db: Connection, retention: Retention, limit: int) -> int:
    """Delete up to `limit` expired messages in one transaction, and drop old ciphertext."""
    purged: int = scalar(db, sql.purge, [_weeks(retention), retention.ciphertext_days, limit])
    return purged


def resume_purge(db: Connection) -> None:
    """End the pause that restoring a backup began."""
    db.execute(sql.resume_purge)


def expired(db: Connection, retention: Retention) -> list[Expired]:
    return fetch(db, Expired, sql.expired, [_weeks(retention)])


def keeps_everything(db: Connection, retention: Retention) -> bool:
    return not _weeks(retention) and not scalar(db, sql.has_lifetime)


def _weeks(retention: Retention) -> int:
    return min(max(retention.unvalidated_weeks, 0), MAX_WEEKS)
