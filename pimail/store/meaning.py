"""The vectors of search by meaning, and pgvector's index on them."""

from collections.abc import Sequence

import psycopg
from msgspec import Struct
from psycopg.sql import SQL

from pimail.errors import UsageError
from pimail.mail.query_tree import AllOf, Query
from pimail.store.conditions import condition, fill
from pimail.store.database import Connection, copy_rows, fetch, scalar
from pimail.store.queries import Queries
from pimail.store.search import Passage, searching

sql = Queries("meaning")

PASSAGES = 400  # the nearest that a search considers

NO_EXTENSION = (
    "Search by meaning needs the pgvector extension, which this PostgreSQL server lacks.\n"
    "Install postgresql-VERSION-pgvector (Debian 13, apt.postgresql.org), or conda-forge's "
    "postgresql and pgvector. docs/search.md has the steps."
)


class Model(Struct, frozen=True):
    name: str
    dimensions: int
    last_piece: int


class Text(Struct, frozen=True):
    piece: int
    subject: str
    text: str


def require_extension(db: Connection) -> None:
    if db.execute(sql.extension).fetchone() is None:
        raise UsageError(NO_EXTENSION)


def current_model(db: Connection) -> Model | None:
    return next(iter(fetch(db, Model, sql.model)), None)


def adopt_model(db: Connection, name: str, dimensions: int) -> None:
    try:
        db.execute(sql.create_extension)
    except psycopg.errors.InsufficientPrivilege:
        raise UsageError(
            "Search by meaning needs a superuser to run this once in pimail's database: "
            "CREATE EXTENSION vector"
        ) from None
    with db.transaction():
        db.execute(fill(sql.adopt_model, name=name, dimensions=dimensions, schema=_schema(db)))


def count_pending(db: Connection) -> int:
    return int(scalar(db, sql.count_pending))


def pending(db: Connection, model: str, limit: int) -> list[Text]:
    return fetch(db, Text, sql.pending, [model, limit])


def store_vectors(
    db: Connection, rows: Sequence[tuple[int, str, list[float]]], last_piece: int
) -> None:
    """Each row is a piece's id, the opening of one of its passages, and that passage's vector."""
    with db.transaction():
        kept = {id for (id,) in db.execute(sql.keep_pieces, [[row[0] for row in rows]])}
        copy_rows(db, sql.copy_vectors, "int8 text float4[]", [r for r in rows if r[0] in kept])
        db.execute(sql.advance, [last_piece])


def nearest(db: Connection, vector: list[float], within: Query, wanted: int) -> dict[int, Passage]:
    """The nearest messages that match `within`, nearest first, each with its nearest passage."""
    distance = fill(sql.distance, schema=_schema(db), dimensions=len(vector), vector=vector)
    values = {"distance": distance, "passages": PASSAGES, "condition": condition(db, within)}
    found: dict[int, Passage] = {}
    with searching(db):
        db.execute(fill(sql.tune, passages=PASSAGES))
        for statement in (sql.nearest, sql.nearest_among):
            found = {}
            for id, file, inside, opening in db.execute(fill(statement, **values)):
                found.setdefault(id, Passage(file, inside, 0, opening))
            if len(found) >= wanted or within == AllOf(()):
                break
    return found


def _schema(db: Connection) -> SQL:
    """Where the extension is installed, quoted by the server."""
    return SQL(db.execute(sql.extension).fetchall()[0][1])
