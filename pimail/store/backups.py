"""The record of the backups that were written, and the database's side of a restore."""

import os
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from psycopg.sql import Identifier

from pimail.errors import UsageError
from pimail.store import server
from pimail.store.conditions import fill
from pimail.store.database import Connection, fetch, scalar
from pimail.store.dump import DumpReader, Progress
from pimail.store.migrations import migrate
from pimail.store.queries import Queries
from pimail.store.queue import RESTORED_PAUSE_REASON

sql = Queries("backup")

LEGACY_OWNER = ""  # see t_backup.c_owner


@dataclass(frozen=True)
class BackupRecord:
    id: int
    path: str
    size: int
    owner: str | None
    fingerprint: bytes | None


def record_backup(
    db: Connection, created_at: datetime, path: Path, owner: str, fingerprint: bytes
) -> int:
    """Return the id of the new record."""
    row = [created_at, format_path(path), path.stat().st_size, owner, fingerprint]
    return int(scalar(db, sql.record, row))


def format_path(path: Path) -> str:
    """Return path as t_backup stores it: a file name need not be valid UTF-8."""
    return os.fsencode(path).decode(errors="replace")


def list_backups(db: Connection) -> list[BackupRecord]:
    """Return the records in reverse order of creation."""
    return fetch(db, BackupRecord, sql.list_backups)


def restore_database(db: Connection, dump: DumpReader, progress: Progress) -> None:
    """Replace an absent or empty schema with dump, migrate it and pause every relay.

    The caller holds a transaction, so no daemon ever sees the restored relays running.
    """
    server.check_suitable(server.describe(db))
    _require_empty_schema(db)
    db.execute(sql.drop_schema)
    dump.load(db, progress)
    server.analyze(db)  # a migration's queries need statistics too
    migrate(db)
    db.execute(sql.record_restored_state)
    db.execute(sql.stop_relays, [RESTORED_PAUSE_REASON])


def _require_empty_schema(db: Connection) -> None:
    remedy = "Restore into a new home: pimail --home DIRECTORY backup restore FILE"
    in_use = f"The database {db.info.dbname} is in use, and a restore never overwrites one"
    if server.has_schema(db) and server.has_daemon(db):
        raise UsageError(f"{in_use}: `pimail run` is connected to it.\n{remedy}")
    tables = fetch(db, str, sql.list_data_tables)
    # The first pass takes no lock, so that a refused restore does not block a live archive.
    for lock in (False, True):
        for table in tables:
            if lock:
                db.execute(fill(sql.lock_table, table=Identifier(table)))
            if db.execute(fill(sql.has_rows, table=Identifier(table))).fetchone():
                raise UsageError(f"{in_use}: pimail.{table} is not empty.\n{remedy}")
    if dependents := fetch(db, str, sql.list_external_dependents):
        raise UsageError(f"{in_use}: it would drop {', '.join(dependents)}.\n{remedy}")
