"""Fills the date and address columns of messages that were archived before schema 8."""

from pimail.mail.dating import resolve_dates
from pimail.mail.message import Summary
from pimail.mail.scan import opaque
from pimail.store.database import Connection, encode_records, scalar
from pimail.store.queries import Queries

sql = Queries("backfill")

PAGE_SIZE = 2000
TYPICAL_HEADER_BYTES = 16_384
MAX_HEADER_BYTES = 8 << 20


def backfill_dates_and_addresses(db: Connection) -> None:
    last_id = 0
    while rows := db.execute(
        sql.list_headers, [TYPICAL_HEADER_BYTES, last_id, PAGE_SIZE], binary=True
    ).fetchall():
        updates = []
        for message_id, archived_at, sent_at, arrivals, prefix in rows:
            summary = _summarize_header(db, message_id, prefix)
            dates = resolve_dates(sent_at, summary.received_at, arrivals, archived_at)
            updates.append(
                {
                    "id": message_id,
                    "date": dates.date,
                    "dates": dates.sources,
                    "coauthors": summary.coauthors,
                    "bcc": summary.bcc,
                    "addresses": summary.addresses,
                }
            )
        db.execute(sql.update_messages, [encode_records(updates)])
        last_id = rows[-1][0]


def _summarize_header(db: Connection, message_id: int, prefix: bytes) -> Summary:
    if len(prefix) == TYPICAL_HEADER_BYTES and b"\n\r\n" not in prefix and b"\n\n" not in prefix:
        prefix = scalar(db, sql.get_prefix, [MAX_HEADER_BYTES, message_id])
    return opaque(prefix, mailbox="", problem="").summary
