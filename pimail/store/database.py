"""Connections to the database: one for a command, or the daemon's shared pool.

Connections are in autocommit mode: what must be atomic says `with db.transaction()`.
Any failure leaves as one of the errors below, so that nothing outside the store knows psycopg.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from io import SEEK_END, BytesIO
from typing import Any, Literal, TypeVar

import msgspec
import psycopg
from psycopg.abc import Params
from psycopg.rows import args_row

from pimail.errors import PimailError, TemporaryError
from pimail.home import Home
from pimail.store.location import database_url
from pimail.store.migrations import migrate
from pimail.store.queries import Queries

Connection = psycopg.Connection[Any]
Topic = Literal["sources", "check", "jobs", "outbox", "daemons", "activity"]

T = TypeVar("T")

sql = Queries("database")

SLICE_BYTES = 1 << 20

# A server that vanishes without closing its socket is noticed within about a minute.
OPTIONS: dict[str, Any] = {
    "autocommit": True,
    "application_name": "pimail",
    "client_encoding": "UTF8",
    "connect_timeout": 10,
    "keepalives_idle": 30,
    "keepalives_interval": 10,
    "keepalives_count": 3,
    "tcp_user_timeout": 60_000,
}


class DatabaseUnavailable(TemporaryError):
    """The server is down, full, read-only or busy. No message is to blame."""


class DatabaseRefused(PimailError):
    """The server refused this statement or its data, and would do so again."""


class NotOwner(TemporaryError):
    """Another daemon has taken the mailbox over."""


@contextmanager
def translated_errors() -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        state = error.sqlstate
        cause = error.diag.message_primary or " ".join(str(error).split())
        if state == "PM001":
            raise NotOwner(cause) from error
        # Classes 08 to 58: connection, transaction state, login, missing database, deadlock,
        # resources, lock, shutdown, input/output.
        outage = ("08", "25", "28", "3D", "40", "53", "55", "57", "58")
        if state.startswith(outage) if state else isinstance(error, psycopg.OperationalError):
            raise DatabaseUnavailable(f"The database is unavailable: {cause}") from error
        raise DatabaseRefused(f"The database refused a request: {cause}") from error


def open_connection(home: Home) -> Connection:
    """Connect, starting the private cluster and migrating where needed. The caller closes it."""
    with translated_errors():
        db = psycopg.connect(database_url(home), **OPTIONS)
        try:
            migrate(db)
        except BaseException:
            db.close()
            raise
        return db


@contextmanager
def connect(home: Home) -> Iterator[Connection]:
    with translated_errors(), open_connection(home) as db:
        yield db


@contextmanager
def connect_without_migrating(url: str) -> Iterator[Connection]:
    """For a database whose schema may be absent, older or newer, and must stay as it is."""
    with translated_errors(), psycopg.connect(url, **OPTIONS) as db:
        yield db


def fetch(db: Connection, kind: type[T], query: str, params: Params | None = None) -> list[T]:
    """Each row of a query as `kind(*columns)`."""
    return db.cursor(row_factory=args_row(kind), binary=True).execute(query, params).fetchall()


def scalar(db: Connection, query: str, params: Params | None = None) -> Any:
    """The first column of a query's first row, or None."""
    row = db.execute(query, params).fetchone()
    return row and row[0]


def read_rest(db: Connection, query: str, key: object, start: bytes, size: int) -> bytes | None:
    """A value of this size, of which the start has been read. None if it has gone meanwhile.

    It comes in slices, because libpq would hold two more copies of it, and keep one for good.
    """
    whole = BytesIO(start)
    while (done := whole.seek(0, SEEK_END)) < size:
        row = db.execute(query, [done + 1, SLICE_BYTES, key], binary=True).fetchone()
        if not row or not row[0]:
            return None
        whole.write(row[0])
    return whole.getvalue()


def copy_rows(db: Connection, statement: str, types: str, rows: Sequence[Sequence[object]]) -> None:
    """Run a binary COPY, which needs the exact type of each column."""
    if not rows:
        return
    with db.cursor().copy(statement.encode()) as copy:
        copy.set_types(types.split())
        for row in rows:
            copy.write_row(row)


def columns(rows: Iterable[Sequence[object]]) -> list[list[Any]]:
    """Rows turned into the parallel arrays that unnest() takes."""
    return [list(column) for column in zip(*rows, strict=True)]


def encode_records(records: Sequence[object]) -> str:
    """Rows as JSON for jsonb_to_recordset(), which unlike unnest() allows array columns."""
    return msgspec.json.encode(records).decode()


def configure(db: Connection, **settings: object) -> None:
    for name, value in settings.items():
        db.execute(sql.set, [name, str(value)])


def notify(db: Connection, topic: Topic) -> None:
    db.execute(sql.notify, [topic])


def listen(db: Connection) -> None:
    db.execute(sql.listen)


def notifications(db: Connection, timeout: float = 0) -> set[str]:
    """The topics announced since the last call, waiting up to `timeout` for the first."""
    return {note.payload for note in db.notifies(timeout=timeout, stop_after=1)}
