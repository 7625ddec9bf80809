"""UIDs that are synchronized without a message: absent on the server, or excluded by a label.

Either state can end, so both are stored apart and checked again by pimail.flow.rechecking.
"""

from msgspec import Struct

from pimail.store.database import Connection
from pimail.store.queries import Queries
from pimail.uids import Spans, format_multirange

sql = Queries("skipped_uids")


class SkippedUids(Struct, frozen=True):
    absent: Spans = ()
    excluded: Spans = ()


def load_skipped_uids(db: Connection, folder_id: int, epoch: int) -> SkippedUids:
    row = db.execute(sql.load, [folder_id, epoch]).fetchone() or ()
    return SkippedUids(*(tuple((span.lower, span.upper) for span in spans) for spans in row))


def add_skipped_uids(db: Connection, folder_id: int, epoch: int, skipped: SkippedUids) -> None:
    if skipped.absent or skipped.excluded:
        multiranges = map(format_multirange, (skipped.absent, skipped.excluded))
        db.execute(sql.add, [*multiranges, folder_id, epoch])


def reopen_uids(db: Connection, folder_id: int, epoch: int, uids: Spans) -> None:
    """Mark `uids` as not synchronized, so that they are read again."""
    if uids:
        db.execute(sql.reopen, [format_multirange(uids), folder_id, epoch])
