"""The indexer's two queues, of messages and of documents, and its writes.

A try is counted before the work, so that what kills the indexer sinks to the back. Work leaves its
queue only in the transaction that stores its words. No transaction is open while a file is read.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Literal

import psycopg
from msgspec import Struct

from pimail.mail.pieces import Entry, Piece
from pimail.store.database import Connection, columns, configure, fetch, scalar
from pimail.store.index import sql
from pimail.text import storable

BATCH_MESSAGES = 1000
BATCH_BYTES = 16_000_000

State = Literal["done", "failed", "skipped", "ignored", "unsupported"]


class Document(Struct, frozen=True):
    id: int
    name: str
    content_type: str
    charset: str
    data: bytes


def tune(db: Connection) -> None:
    """A lost commit only leaves its work in the queue. GIN merges a long list faster."""
    configure(db, synchronous_commit="off", gin_pending_list_limit="16MB", work_mem="128MB")


@contextmanager
def turn(db: Connection) -> Iterator[None]:
    """Indexers take turns, so that none mistakes another's work in hand for a failure."""
    db.execute(sql.lock)
    try:
        yield
    finally:
        with suppress(psycopg.OperationalError):  # a lost connection has released it
            db.execute(sql.unlock)


def has_work(db: Connection) -> bool:
    return bool(scalar(db, sql.has_work))


def claim_new_messages(db: Connection) -> list[int]:
    limits = {"messages": BATCH_MESSAGES, "bytes": BATCH_BYTES}
    return [id for (id,) in db.execute(sql.claim_new_messages, limits)]


def claim_failed_message(db: Connection) -> list[int]:
    return [id for (id,) in db.execute(sql.claim_failed_message)]


def store_entries(db: Connection, entries: Sequence[Entry]) -> None:
    with db.transaction():
        kept = {id for (id,) in db.execute(sql.keep_messages, [[entry.id for entry in entries]])}
        entries = [entry for entry in entries if entry.id in kept]
        db.execute(sql.forget_messages, {"ids": list(kept)})
        _copy_pieces(db, [(entry.id, None, piece) for entry in entries for piece in entry.pieces])
        if people := [(e.id, p.address, p.cc, p.name) for e in entries for p in e.addressees]:
            db.execute(sql.add_addressees, columns(people))
        if files := [(entry.id, file) for entry in entries for file in entry.files]:
            db.execute(
                sql.add_documents, columns((f.blob, f.content_type, f.charset) for _, f in files)
            )
            db.execute(sql.add_files, columns({(id, f.blob, f.name) for id, f in files}))
        if unsupported_ids := [entry.id for entry in entries if entry.has_unsupported_part]:
            db.execute(sql.add_unsupported_messages, [unsupported_ids])
        db.execute(sql.messages_done, [list(kept)])


def message_failed(db: Connection, id: int, reason: str) -> None:
    db.execute(sql.message_failed, [storable(reason), id])


def claim_document(db: Connection, state: Literal["waiting", "failed"]) -> Document | None:
    return next(iter(fetch(db, Document, sql.claim_document, [state])), None)


def store_document(
    db: Connection, id: int, pieces: Sequence[Piece], state: State, reason: str | None = None
) -> None:
    with db.transaction():
        if scalar(db, sql.keep_document, [id]):
            if pieces:  # a try that gave nothing keeps what an earlier one gave
                db.execute(sql.forget_document, [id])
                _copy_pieces(db, [(None, id, piece) for piece in pieces])
            outcome = {"id": id, "state": state, "error": reason and storable(reason)}
            db.execute(sql.settle_document, outcome)


def resume_skipped(db: Connection) -> None:
    db.execute(sql.resume_skipped)


def retry_failed(db: Connection) -> None:
    db.execute(sql.retry_failed)


def requeue_all(db: Connection) -> None:
    """Queue everything again. Search keeps the old words until the new ones replace them."""
    last = 0
    while last is not None:
        last = scalar(db, sql.requeue_messages, [last])


def tidy(db: Connection, *, analyze: bool) -> None:
    db.execute(sql.merge_pending)
    if analyze:
        db.execute(sql.analyze)


def _copy_pieces(db: Connection, rows: Sequence[tuple[int | None, int | None, Piece]]) -> None:
    with db.cursor().copy(sql.copy_pieces.encode()) as copy:
        for message, document, piece in rows:
            copy.write_row((message, document, piece.inside, piece.text, piece.words))
