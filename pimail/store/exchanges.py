"""Loads the history from which pimail.mail.exchanges detects loops."""

from collections.abc import Collection

from pimail.mail.routing import MessageSummary, RecentForward
from pimail.store.database import Connection
from pimail.store.queries import Queries

sql = Queries("exchanges")

MAX_RECENT_FORWARDS = 1000


def load_summaries(db: Connection, message_ids: Collection[int]) -> dict[int, MessageSummary]:
    rows = db.execute(sql.list_summaries, [list(message_ids)], binary=True)
    return {message_id: MessageSummary(*fields) for message_id, *fields in rows}


def list_recent_forwards(db: Connection, mailbox_id: int) -> tuple[RecentForward, ...]:
    """One for each message, newest first."""
    rows = db.execute(sql.list_recent_forwards, [mailbox_id, MAX_RECENT_FORWARDS], binary=True)
    creation_times = dict(rows.fetchall())
    summaries = load_summaries(db, creation_times)
    return tuple(RecentForward(summaries[id], at) for id, at in creation_times.items())
