"""The empty schema of release 0.1.0, for tests of one migration."""

from pimail.resources import SQL
from pimail.store import migrations


def create_schema_7(db):
    """Opens no savepoint, so that its rows have the xmin of the caller's transaction."""
    db.execute(migrations.sql.prepare)
    for version, path in enumerate(sorted(SQL.glob("migrations/00[1-7]*.sql")), 1):
        db.execute(path.read_bytes())
        db.execute(migrations.sql.record, [version])
