"""Brings a database to this version's schema, which sql/migrations alone defines."""

from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import psycopg

from pimail.errors import TemporaryError, UsageError
from pimail.resources import SQL
from pimail.store.queries import Queries

sql = Queries("migrations")

# What a migration needs from the mail parser: functions of a connection, imported only when due.
# They are today's code, so they run after the last migration, in the same transaction.
BACKFILLS = {
    8: "pimail.store.backfill:backfill_dates_and_addresses",
    11: "pimail.store.forward_copies:backfill_forward_copies",
}


def list_migrations() -> dict[int, Path]:
    """This release's migration files, by schema version."""
    return {int(path.name[:3]): path for path in (SQL / "migrations").glob("*.sql")}


def migrate(db: psycopg.Connection[Any]) -> int:
    """Apply the missing migrations, all or none, and return their number."""
    known = list_migrations()
    if _applied(db) == known.keys():
        return 0
    with db.transaction():
        db.execute(sql.prepare)
        applied = _applied(db)
        if newer := applied - known.keys():
            raise UsageError(
                f"The database has schema version {max(newer)}, and this pimail knows only "
                f"up to {max(known)}. Upgrade pimail."
            )
        missing = sorted(known.keys() - applied)
        if applied and missing:
            _require_no_daemon(db)
        for version in missing:
            db.execute(known[version].read_bytes())
            db.execute(sql.record, [version])
        for version in missing:
            if applied and version in BACKFILLS:
                resolve_name(BACKFILLS[version])(db)
    return len(missing)


def _require_no_daemon(db: psycopg.Connection[Any]) -> None:
    """An older daemon would go on deleting and suppressing mail by its own rules."""
    if daemon := db.execute(sql.find_live_daemon).fetchone():
        host, process_id = daemon
        raise TemporaryError(
            f"The database needs a schema upgrade, but an older pimail is running on {host} "
            f"(process {process_id}). Stop every daemon that uses it, then try again."
        )


def _applied(db: psycopg.Connection[Any]) -> set[int]:
    if db.execute(sql.is_prepared).fetchone() == (False,):
        return set()
    return {version for (version,) in db.execute(sql.applied)}
