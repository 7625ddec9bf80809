"""How far the search index has come. `pimail status` asks, so this stays light."""

from msgspec import Struct

from pimail.store.database import Connection, fetch
from pimail.store.queries import Queries

sql = Queries("index")


class IndexHealth(Struct, frozen=True):
    waiting: int = 0  # messages
    waiting_attachments: int = 0
    failed: int = 0  # messages and attachments that could not be read in full; they are retried
    skipped: int = 0  # attachments that wait for Tesseract
    unsupported: int = 0  # messages and attachments that are encrypted, or have no reader


class Failure(Struct, frozen=True):
    message: int
    attachment: str | None
    skipped: bool
    tries: int
    reason: str


def index_health(db: Connection) -> IndexHealth:
    return fetch(db, IndexHealth, sql.health)[0]


def index_failures(db: Connection) -> list[Failure]:
    """What was not read in full. A file that many messages carry is listed with one of them."""
    return fetch(db, Failure, sql.failures)
